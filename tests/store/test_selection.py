"""The command line, the UI's filter box and Python read filters the same way."""

import pytest

import reflectrace as rt
from reflectrace.store.selection import build_selection
from reflectrace_tui.episodes.query import parse_filter
from tests.support.loops import loop


def test_a_list_of_verdicts_means_the_same_everywhere(cli):
    loop("a", [True], task="first")
    loop("ab", [False, True], task="second")
    loop("aa", [False, False], task="stuck")
    typed = "First_Try,stuck,"
    assert [row["task"] for row in cli("list", "--verdict", typed, "--json").json] == ["stuck", "first"]
    assert [episode.task for episode in rt.open_store().episodes(verdict=typed)] == ["stuck", "first"]
    assert parse_filter(f"verdict:{typed}") == build_selection(verdicts=["first_try", "stuck"])


@pytest.mark.parametrize("typed", ["", ",", " "])
def test_an_empty_verdict_is_refused_rather_than_selecting_everything(typed):
    with pytest.raises(rt.ReflectraceError, match="is not a verdict"):
        build_selection(verdicts=[typed])

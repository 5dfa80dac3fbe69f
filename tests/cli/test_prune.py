import os

import pytest

import reflectrace as rt
from tests.support.loops import loop, write


@pytest.fixture
def bulky(store_path):
    for number in range(20):
        with rt.episode(agent="odd" if number % 2 else "even", task=f"t{number}"):
            write(" ".join(os.urandom(20).hex() for _ in range(5000)))
    rt.open_store()
    return lambda: (store_path / "traces.duckdb").stat().st_size


def tasks():
    return [int(one.task[1:]) for one in reversed(rt.open_store().episodes())]


def test_prune_by_filter_gives_space_back_and_a_dry_run_does_not(bulky, cli):
    before = bulky()
    assert cli("prune", "--agent", "odd", "--dry-run").out == "Would delete 10 episodes and 20 steps.\n"
    assert (len(tasks()), bulky()) == (20, before)
    assert cli("prune", "--agent", "odd", "--json").json["episodes"] == 10
    assert tasks() == list(range(0, 20, 2))
    assert bulky() < 0.75 * before
    assert loop("aa", task="t20").span_count == 3


def test_prune_to_a_size_takes_the_oldest(bulky, cli):
    target = bulky() * 2 // 3
    assert cli("prune", "--max-size", f"{target // 1000}kB").code == 0
    kept = tasks()
    assert bulky() <= target
    assert kept == list(range(kept[0], 20))
    assert 5 < len(kept) < 15


def test_prune_by_age_keeps_what_is_newer_or_running(cli):
    loop("a", task="t0"), write("a step outside any episode")
    with rt.episode(task="t1"):
        newer = loop("a", task="t2")
        assert cli("prune", "--older-than", newer.started_at.isoformat(), "--json").json["spans"] == 3
    assert tasks() == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Say what to delete"),
        (["--search", ""], "matches every episode"),
        (["--verdict", "", "--task", "t0"], "is not a verdict"),
        (["--max-size", "lots"], "is not a size"),
        (["--older-than", "soon"], "is not a time"),
    ],
)
def test_prune_never_guesses(arguments, message, cli):
    loop("a", task="t0")
    refused = cli("prune", *arguments)
    assert (refused.code, refused.out) == (2, "")
    assert message in refused.err
    assert tasks() == [0]


def test_prune_takes_no_part_of_a_task_for_the_task(cli):
    loop("a", task="t0")
    pruned = cli("prune", "--task", "t", "--json")
    assert (pruned.code, pruned.json["episodes"]) == (0, 0)
    assert tasks() == [0]

from dataclasses import replace

import pytest

from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection
from reflectrace_tui.episodes import window
from reflectrace_tui.episodes.columns import fit_columns, needed_widths
from reflectrace_tui.episodes.query import TermSuggester, parse_filter
from tests.tui.stores import NOW, draft, episode, id_of, review, step, write


def tasks(app):
    return [one.task for one in app.screen.table.window.rows]


async def test_two_keys_typed_ahead_reach_the_diff_of_the_worst_loop(ui, filled):
    async with ui() as app:
        assert "Solaris" in app.cursor_line
        app.send("w", "d")
        await app.until("attempt 2 ✗ failed  →  attempt 3 ✗ failed")
        assert "Write median(xs)" in app.text
        assert "oscillating from attempt 3" in app.text


async def test_every_printable_key_can_be_typed_into_the_filter(ui, filled):
    typed = "".join(map(chr, range(32, 127)))
    async with ui() as app:
        app.send("/", *typed)
        await app.settle()
        assert app.app.filter_text == typed
        assert "⏎ done  esc clear  " in app.text
        assert "/ filter" not in app.text


@pytest.mark.parametrize(("task", "cells"), [(7, 31), (90, 187)])
def test_a_wide_list_gives_its_room_only_to_tasks_that_need_it(task, cells):
    assert fit_columns({("verdict", False): 11, ("task", False): task}, 200).widths["task"] == cells


async def test_the_filter_takes_terms_and_searches_prompts(ui, filled):
    async with ui() as app:
        await app.type("verdict:stuck agent:coder")
        assert tasks(app) == ["Write median(xs)"]
        assert "1 episode · 1 stuck" in app.text
        await app.press("escape")
        await app.type('"of solaris born"')
        assert tasks(app) == ["Solaris's director"]
        await app.type(" nowhere")
        assert "No episode matches" in app.text
        await app.press("escape")
        await app.type("verdict:stuk")
        assert '"stuk" is not a verdict' in app.text
        assert len(tasks(app)) == 5


async def test_the_list_sorts_by_key_and_by_mouse(ui, filled):
    async with ui() as app:
        await app.press("s", "G", "enter")
        assert tasks(app)[0] == "Stalker's director"
        await app.click("tokens  ")
        assert "most tokens first" in app.text
        assert tasks(app)[0] == "Write median(xs)"
        await app.click("Release note")
        assert "Attempt 1 was the best (8.5)" in app.text
        await app.click("Release note")
        assert "Episode  Release note" in app.text


def test_a_narrow_list_keeps_the_agent_and_the_score(filled):
    reader = Reader(filled)
    rows = [replace(one, task="long " * 20, agent="long" * 9) for one in reader.summaries(Selection())]
    reader.close()
    columns = fit_columns(needed_widths(rows), 74)
    assert list(columns.widths) == ["verdict", "task", "agent", "attempts", "score", "cost", "age"]
    wrong = replace(rows[0], finding_kinds=("false_approval",))
    assert columns.cell("task", wrong, NOW).plain.startswith("wrong long")


async def test_a_new_episode_appears_and_the_cursor_stays_on_its_own(ui, filled):
    async with ui() as app:
        await app.press("j", "j")
        write(filled, episode("Fresh", draft("a"), review(True)))
        await app.until("Fresh")
        assert "Release note" in app.cursor_line


async def test_a_long_list_is_held_a_window_at_a_time(ui, store_path, monkeypatch):
    monkeypatch.setattr(window, "WINDOW_ROWS", 60)
    write(store_path, *(episode(f"task {n}", minutes_ago=n + 10) for n in range(200)))
    async with ui(size=(80, 24)) as app:
        await app.press("G", "pageup", "k")
        assert "task 186 " in app.cursor_line
        assert len(tasks(app)) == 60
        before = app.place_of("task 186 ")
        # More than a window of new rows comes in above the cursor.
        write(store_path, *(episode(f"new {n}") for n in range(100)))
        await app.until("287 of 300")
        assert "task 186 " in app.cursor_line
        assert app.place_of("task 186 ") == before
        app.screen.table.scroll_to(y=110, animate=False)
        await app.until("task 10 ")
        assert "task 22 " in app.cursor_line


@pytest.mark.parametrize("order", ["newest", "worst", "task", "cost"])
def test_the_position_of_an_episode_is_its_place_in_the_list(filled, order):
    reader = Reader(filled)
    listed = reader.summaries(Selection(), order)
    assert [reader.position(Selection(), order, one.id) for one in listed] == list(range(5))
    assert reader.position(Selection(agent="coder"), order, id_of("Weather")) is None


def test_a_filter_is_terms_and_words():
    found = parse_filter('Verdict:Stuck,converged task:"two words" label:a=b label:c error:x "not closed')
    assert (found.verdicts, found.task) == (("stuck", "converged"), "two words")
    assert found.labels == {"a": "b", "c": None}
    assert found.search == ("error:x", "not closed")
    assert parse_filter("  agent: ") == Selection()
    with pytest.raises(ReflectraceError, match="is not a time"):
        parse_filter("since:soon")


async def test_a_term_is_completed():
    suggester = TermSuggester()
    assert await suggester.get_suggestion("cats verdict:os") == "cats verdict:oscillating"
    assert await suggester.get_suggestion("cats ") is None


async def test_a_loop_that_cost_nothing_is_not_worse_than_one_of_unknown_cost(ui, store_path):
    def stalled(task, usage):
        attempt = step("generate", "write", step("llm", "chat", attributes=usage), result="the same")
        return episode(task, *[attempt, review(False)] * 3)

    free = {attr.INPUT_TOKENS: 0, attr.OUTPUT_TOKENS: 0, attr.COST: 0.0}
    write(store_path, stalled("Free", free), stalled("Unpriced", {attr.INPUT_TOKENS: 80}))
    async with ui() as app:
        await app.press("w")
        assert tasks(app) == ["Unpriced", "Free"]

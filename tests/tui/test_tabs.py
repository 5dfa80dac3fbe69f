import shutil

import pytest

from reflectrace.store import reports
from reflectrace.store.selection import Selection
from reflectrace_tui.episodes.query import narrowed
from tests.tui.stores import LESSON, draft, episode, id_of, memory, review, step, write


async def test_the_report_follows_the_filter_of_every_tab(ui, filled):
    async with ui() as app:
        await app.press("2")
        with app.app.source.reading() as reader:
            headline = reports.report(reader, Selection()).summary[0]
        assert headline[:50] in app.text
        await app.type("agent:react")
        assert "from 50% to 100%" in app.text
        await app.press("1")
        assert "/ agent:react" in app.text
        assert "2 episodes" in app.text
        await app.press("2")
        write(filled, episode("Fresh", draft("a"), review(True), agent="react"))
        await app.until("from 67% to 100%")
        await app.type(" nowhere")
        assert "No episode matches" in app.text
        await app.press("escape", "b", "j", "enter")
        assert "By agent" in app.text


async def test_a_verdict_or_finding_filters_the_list_and_escape_comes_back(ui, filled):
    async with ui() as app:
        await app.type("agent:coder")
        await app.press("2", "j", "enter")
        assert "/ agent:coder verdict:oscillating" in app.text
        assert "Write median(xs)" in app.cursor_line
        await app.press("escape")
        assert "▌↻ oscillating" in app.text
        await app.press("j")
        assert "▌repeated_" in app.text
        await app.click("findings")
        await app.click("repeated_output")
        assert "/ agent:coder finding:repeated_output\n" in app.text
        await app.press("escape", "G", "enter")
        assert "Diff  Write median(xs)" in app.text


@pytest.mark.parametrize(
    ("typed", "term", "expected"),
    [
        ("", "verdict:stuck", "verdict:stuck"),
        ('Verdict:stuck task:"a b"', "verdict:stalled", 'task:"a b" verdict:stalled'),
        ('"no such', "finding:tool_loop", '"no such" finding:tool_loop'),
        ('5" nail', '"a lesson"', '5" nail "a lesson"'),
    ],
)
def test_a_chosen_term_narrows_the_filter(typed, term, expected):
    assert narrowed(typed, term) == expected


async def test_a_lesson_leads_to_where_it_was_written_and_used_and_back(ui, filled):
    async with ui() as app:
        await app.press("3")
        assert LESSON in app.cursor_line
        assert 'after "That is the' in app.text
        await app.press("enter")
        assert "Replay  Stalker's director" in app.text
        assert "memory write" in app.cursor_line
        await app.press("escape", "tab", "G", "enter")
        assert "Replay  Solaris's director" in app.text
        assert "generate write" in app.cursor_line
        await app.press("escape")
        assert "▌recalled ✓" in app.text
        await app.press("escape", "y")
        assert app.app.clipboard == LESSON
        await app.press("e")
        assert "2 episodes" in app.text
        await app.press("escape")
        assert "1 lesson" in app.text


async def test_lessons_show_their_health_and_bare_reflections_their_recalls(ui, store_path):
    said = 'Check the "to" field,\nand never the first place that is named.'
    retry = [step("reflect", "think", result=said), draft("b", ("user", f"Again. {said}")), review(True)]
    unread = [draft("a"), review(False), memory("write", "Never read."), draft("b"), review(True)]
    write(store_path, episode("Bare", draft("a"), review(False), *retry), episode("Kept", *unread, agent="x"))
    async with ui(size=(80, 24)) as app:
        await app.press("3", "F")
        assert "! never_recalled  Never read." in app.cursor_line
        assert "No attempt was given this lesson" in app.notices[0]
        await app.press("j")
        assert [(use.words, use.attempt) for use in app.screen.uses.uses] == [("written", 1), ("recalled", 2)]
        await app.press("F")
        assert app.app.clipboard.startswith(f"reflectrace fork {id_of('Bare')} --at 2 --drop-lesson ")


async def test_the_tabs_explain_an_empty_and_a_deleted_store(ui, store_path):
    write(store_path, episode("First", draft("a")))
    async with ui(size=(80, 24)) as app:
        await app.press("2", "3", "enter", "e", "F", "E", "tab", "enter")
        assert "No lessons yet" in app.text
        with app.app.source.reading():
            shutil.rmtree(store_path)
        await app.until("The store was deleted")
        await app.press("2")
        await app.until("The store was deleted")
        await app.press("enter", "space", "y", "G")
        assert not store_path.exists()

import asyncio
import os
import shlex
import shutil
import sys

import duckdb
import pytest
from rich.cells import cell_len

from reflectrace.core.errors import ReflectraceError
from reflectrace.store.duckdb.reader import Reader
from reflectrace_tui.app import ReflectraceApp
from reflectrace_tui.episode.tree import StepTree
from reflectrace_tui.keys import commands
from reflectrace_tui.pager import page
from tests.tui.stores import draft, episode, memory, request, review, step, write

ODD = "[/][bold]Search[x] \x1b[31m\x1b]0;t\x07\r\u202e 日本語 👩‍💻\t[@click=app.quit]x"
SHOWN = "[/][bold]Search[x] ␛[31m␛]0;t␇"


async def test_trace_text_is_only_ever_text(ui, store_path):
    steps = [
        step("tool", ODD, input={ODD: ODD}, result=ODD),
        step("generate", ODD, request((ODD, ODD), reply=ODD), result=ODD),
        review(False, ODD, **{ODD: 1}),
        memory("write", ODD),
    ]
    write(store_path, episode(ODD, *steps, draft(f"```{ODD}\n{ODD}"), review(False, ODD), agent=ODD))
    async with ui() as app:
        for key in ("g", "enter", "l", "l", "l", "c", "enter", "l", "l", "d", "a", "3"):
            await app.press(*["escape"] * 3 * (key == "3"), key)
            assert SHOWN in app.text
            assert not {"\x1b", "\x07", "\r", "\t", "\u202e"} & set(app.text + "".join(app.notices))
            assert {cell_len(strip.text) for strip in app.strips} == {120}


async def test_a_store_may_come_and_go(ui, store_path):
    async with ui(size=(80, 24)) as app:
        assert "No episodes yet" in app.text
        assert "reflectrace demo" in app.text
        await app.press("enter", "d", "m", "y", "w", "G")
        assert not store_path.exists()
        write(store_path, episode("First", draft("a")))
        await app.until("1 episode")
        await app.press("enter")
        with app.app.source.reading():
            shutil.rmtree(store_path)
        await app.until("✗ The store at")
        await app.press("escape")
        assert "The store was deleted" in app.text
        assert not store_path.exists()
        write(store_path, episode("Second", draft("a")))
        await app.until("Second")


async def test_a_failed_query_is_shown_and_tried_again(ui, filled, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(Reader, "summaries", lambda *arguments: 1 / 0)
        async with ui() as app:
            assert "✗ Could not read the store: ZeroDivisionError" in app.text
            patched.undo()
            await app.until("Release note")
            assert "Could not" not in app.text


async def test_a_damaged_store_is_explained(ui, filled):
    (filled / "traces.duckdb").write_text("not a database")
    async with ui() as app:
        said = " ".join(app.text.split())
        assert "is damaged: it does not start as a database does." in said
        assert "run `reflectrace salvage`, which keeps this file and saves every episode" in said
        assert "No episodes yet" not in app.text


async def test_the_database_is_free_between_queries(ui, filled):
    async with ui("Release note") as app:
        with app.app.source.reading(), duckdb.connect(filled / "traces.duckdb") as other:
            assert other.execute("SELECT count(*) FROM episodes").fetchall() == [(5,)]


async def test_only_the_rows_in_view_are_drawn(ui, store_path, monkeypatch):
    calls = (step("tool", "call", input=n, result=n) for n in range(1000))
    write(store_path, episode("Long", *calls, draft("word " * 100_000 + "\nthe end")))
    drawn, draw = set(), StepTree.draw
    monkeypatch.setattr(StepTree, "draw", lambda tree, at, width: drawn.add(at) or draw(tree, at, width))
    async with ui("Long") as app:
        await app.press("G", "z", "G")
        assert "step 1,001 of 1,001" in app.text
        assert "the end" in app.text
        assert len(drawn) < 80


async def test_every_screen_outlasts_a_tiny_terminal(ui, filled):
    async with ui(size=(12, 5)) as app:
        await app.press("2", "3", "1", "w", "enter", "l", "l", "d", "?", "escape", "F", "escape")
        await app.pilot.resize_terminal(100, 30)
        await app.until("attempt 1 ✗ failed  →  attempt 2 ✗ failed")


async def test_no_color_draws_in_the_terminals_own_colours(ui, filled):
    os.environ["NO_COLOR"] = "1"
    async with ui() as app:
        await app.press("w")
        cursor = app.strips[app.place_of("│▌")[1]]
        assert any(part.style.reverse and "median" in part.text for part in cursor)
        await app.press("d")
        styles = {part.style for strip in app.strips for part in strip if part.style}
        assert all(
            colour is None or colour.is_default for one in styles for colour in (one.color, one.bgcolor)
        )
        assert "[-" in app.text


def test_the_theme_comes_from_the_environment(store_path):
    os.environ["COLORFGBG"] = "0;15"
    assert ReflectraceApp(store_path).theme == "light"
    os.environ["REFLECTRACE_THEME"] = "nord"
    assert ReflectraceApp(store_path).theme == "nord"
    os.environ["REFLECTRACE_THEME"] = "plaid"
    with pytest.raises(ReflectraceError, match=r"choose from .*dark"):
        ReflectraceApp(store_path)


async def test_help_and_the_palette_have_every_action(ui, filled):
    async with ui("Write median(xs)", size=(120, 80)) as app:
        meanings = {binding.tooltip for binding in app.screen.BINDINGS}
        assert meanings <= {command.binding.tooltip for command in commands(app.screen)}
        assert meanings <= {command.title for command in app.app.get_system_commands(app.screen)}
        await app.press("?")
        assert all(meaning in app.text for meaning in meanings)
        await app.press("escape")
        app.send("ctrl+p")
        await app.until("Go back")
        app.send(*"next attempt")
        await app.until("Next attempt", gone="Go back")
        app.send("enter")
        await app.until("▌▾ attempt 1")


def test_the_pager_gets_the_text_with_its_escapes_made_visible(tmp_path):
    got = tmp_path / "got"
    program = "import sys; open(sys.argv[1], 'wb').write(sys.stdin.buffer.read())"
    os.environ["PAGER"] = shlex.join([sys.executable, "-c", program, str(got)])
    page(ODD)
    assert got.read_text(encoding="utf-8").startswith(SHOWN)
    os.environ["PAGER"] = str(tmp_path / "missing")
    with pytest.raises(ReflectraceError, match="set PAGER to another"):
        page("text")


async def test_it_starts_although_textual_asks_for_eager_tasks(store_path):
    """As `App.run` does from Python 3.12, and `run_test` does not. Python 3.11 gets a stand-in factory."""
    loop = asyncio.get_running_loop()
    loop.set_task_factory(
        getattr(asyncio, "eager_task_factory", lambda loop, coro, **options: asyncio.Task(coro, **options))
    )
    app = ReflectraceApp(store_path)
    async with app.run_test():
        assert app.screen.is_mounted
        assert loop.get_task_factory() is None

"""Exports, the commands that run an episode again, and the episodes that those make."""

import os
import shlex
from dataclasses import replace

import pytest

import reflectrace as rt
from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from reflectrace_tui.exporting import CHOICES, export
from reflectrace_tui.reruns import fork_command, replay_command, with_origin
from reflectrace_tui.source import Source
from tests.tui.stores import draft, episode, id_of, step, write

AGENT = """
    import reflectrace as rt

    @rt.generate
    def write(feedback):
        return f"draft after {feedback}"

    @rt.critique
    def judge(draft):
        return rt.Review(passed="magic" in draft, feedback="nothing")

    @rt.episode(task="Guess")
    def solve():
        review = judge(write(None))
        if not review.passed:
            judge(write(review.feedback))

    solve()
"""


@pytest.fixture
def store_path(tmp_path, store_path):
    """With a name that the shell would split."""
    os.environ["REFLECTRACE_STORE"] = str(tmp_path / "it's a $tore")
    return tmp_path / "it's a $tore"


@pytest.fixture
def source(store_path):
    opened = Source(store_path)
    yield opened
    opened.close()


@pytest.mark.skipif(os.name == "nt", reason="The command is split as a POSIX shell would.")
async def test_the_copied_fork_runs_and_leads_back_to_its_origin(ui, script, cli, store_path):
    script(AGENT)
    async with ui() as app:
        await app.press("enter", "l", "R")
        origin = app.app.clipboard.split()[2]
        assert app.app.clipboard == f"reflectrace replay {origin}"
        assert "It starts" in app.text
        del os.environ["REFLECTRACE_STORE"]
        await app.press("escape", "F")
        assert "up to the step write in attempt 1" in app.text
        _, *words = shlex.split(app.app.clipboard)
        assert words[-2:] == ["--store", str(store_path)]
        assert cli(*words, "--output", "magic").code == 0
        await app.press("escape", "escape")
        await app.until("↳ fork Guess")
        await app.press("g")
        assert f"↳ A fork of {origin[:8]}." in app.text
        await app.press("D")
        assert "Diff  Guess" in app.text
        assert "magic" in app.text
        await app.press("escape", "enter")
        assert "with another output." in app.text
        await app.click("O origin")
        assert "generate write" in app.cursor_line
        assert "A fork of" not in app.text
        await app.press("O")
        assert "no replay or fork" in app.notices[0]


def marked(steps, **attributes):
    return [replace(one, attributes={**one.attributes, **attributes}) for one in steps]


def test_what_cannot_be_run_again_says_why(source, store_path):
    stated = episode("Stated", step("critique", "review", attributes={attr.PASSED: False}))
    write(
        store_path,
        stated,
        marked(episode("Log", draft("a")), **{attr.UNTIMED: True}),
        marked(episode("Private", draft("a")), **{attr.NO_CONTENT: True}),
        marked(episode("Orphan", draft("a")), **{attr.RERUN: "replay", attr.ORIGIN: id_of("Gone")}),
    )
    source.poll()
    for make, task, more, why in [
        (replay_command, "Log", (), "not recorded by @rt.episode"),
        (fork_command, "Private", (None, None), "without its text"),
        (fork_command, "Stated", (stated[0].id, 1), "only states a result"),
        (fork_command, "Stated", (None, None), "Attempt 1 made no call"),
        (with_origin, "Orphan", (), "is not in this store"),
    ]:
        with pytest.raises(ReflectraceError, match=why):
            make(source, id_of(task), *more)
    with rt.episode(task="Live"):
        source.poll()
        with pytest.raises(ReflectraceError, match="still running"):
            replay_command(source, rt.episode_id())


def test_only_the_changes_that_have_something_to_act_on_are_offered(source):
    rt.episode(lambda: rt.generate(str)("draft"))()
    episode = rt.open_store().episode("last")
    at_the_step = fork_command(source, episode.id, episode.steps[1].id, 1)
    assert [option for option, _ in at_the_step.options] == ["--output TEXT", "--runs N"]
    assert fork_command(source, episode.id, None, 1).options == []


def test_a_fork_starts_where_the_loop_got_stuck(source, filled):
    command = fork_command(source, id_of("Write median(xs)"), None, None)
    assert command.line == f"reflectrace fork {id_of('Write median(xs)')} --at 3"
    assert "-- python agent.py" in command.notes[-1]
    assert "--output TEXT" not in dict(command.options)


async def test_an_export_replaces_no_file_and_can_be_imported(ui, filled, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = f"episode-{id_of('Release note')[:8]}"
    (tmp_path / f"{name}.jsonl").write_text("mine")
    async with ui("Release note") as app:
        await app.press("E", "enter")
        assert app.notices == [f"Wrote {tmp_path / name}-2.jsonl"]
    assert (tmp_path / f"{name}.jsonl").read_text() == "mine"
    cli("import", f"{name}-2.jsonl", "--store", "other")
    assert [one["task"] for one in cli("list", "--json", "--store", "other").json] == ["Release note"]


def test_every_format_holds_the_one_episode(source, filled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for form in CHOICES:
        written = export(source, id_of("Release note"), form).read_text(encoding="utf-8")
        assert ("Offline mode is here." in written) == form.content
        assert "median" not in written

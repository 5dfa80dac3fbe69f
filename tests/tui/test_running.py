"""Replays, forks and trials run from the UI, with the agent in real processes."""

import os
import shlex
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from textual import events

import reflectrace as rt
from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from reflectrace.store.selection import Selection
from reflectrace_tui.running.result import TrialDialog
from reflectrace_tui.running.single import ForkForm, ReplayForm
from reflectrace_tui.running.trial import TrialForm, TrialOffer, stuck_among
from reflectrace_tui.screen import with_origin
from reflectrace_tui.source import Source
from tests.tui.stores import draft, episode, id_of, step, write

AGENT = r"""
    import os, subprocess, sys
    import reflectrace as rt

    @rt.generate
    def write(feedback):
        print("\x1b[2Jnoise", sys.stdin.read())
        if "crash" in feedback:
            raise KeyError("OPENAI_API_KEY")
        if "hang" in feedback:
            subprocess.run("echo $$ > pid; sleep 100", shell=True)
        return f"draft after {feedback}"

    @rt.critique
    def judge(draft):
        return rt.Review(passed="magic" in draft, feedback="no \x1b[b]luck")

    @rt.episode(task="Guess")
    def solve():
        judge(write(judge(write("")).feedback))

    if __name__ == "__main__":
        solve()
"""
posix_only = pytest.mark.skipif(os.name == "nt", reason="It reads commands and processes as POSIX has them.")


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


def defaults(form):
    return {field.name: field.value for field in form.fields}


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


@posix_only
async def test_an_edited_critique_runs_and_ends_on_its_diff(ui, script, store_path, tmp_path, capfd):
    script(AGENT)
    del os.environ["REFLECTRACE_STORE"]
    async with ui() as app:
        await app.press("d", "F")
        assert "no ␛[b]luck" in app.text
        # Where the path is wrapped depends on the temporary folder.
        left, _ = app.place_of("╭─ Fork")
        assert "script_0.py" in "".join(line[left + 1 : -left].strip("│ ") for line in app.text.splitlines())
        app.send(*" crash")
        await app.press("ctrl+r")
        assert "The agent crashed: KeyError" in app.text
        assert "gets its key from" in app.text
        assert "luck crash" in app.text
        app.send(*["backspace"] * 5)
        await app.settle()
        app.app.post_message(events.Paste("magic\x07"))
        await app.settle()
        await app.press("ctrl+y")
        words = shlex.split(app.app.clipboard)
        assert words[-5:] == ["--output", "no ␛[b]luck magic␇", "--alone", "--store", str(store_path)]
        await app.press("ctrl+r")
        assert "converged" in app.notices[0]
        assert "magic" in app.text
        assert app.text.count("Guess") == 2
        await app.press("O")
        assert "critique" in app.cursor_line
        await app.press("O")
        assert "no replay or fork" in app.notices[0]

        await app.press("escape", "escape", "F")
        app.send(*" hang", "ctrl+r")
        while not ((tmp_path / "pid").exists() and (pid := (tmp_path / "pid").read_text())):
            await app.pilot.pause(0.02)
        assert "esc stop" in app.text
    # Quitting has ended even the program that the agent started.
    wait_until(lambda: has_ended(pid))
    assert "noise" not in "".join(capfd.readouterr())


@posix_only
def test_a_run_ends_when_its_starter_is_killed(script, tmp_path):
    script(AGENT)
    starter = script(
        """
        import threading
        from reflectrace.rerun.plan import change_for
        from reflectrace.rerun.prepared import Prepared

        rerun = Prepared("last", None, (), False, lambda one: change_for(one, "1:critique", output="hang"))
        rerun.runner().run(rerun.plan, shown_lines=0, stop=threading.Event())
        """,
        wait=False,
    )
    pid = wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    starter.kill()
    starter.communicate()
    wait_until(lambda: has_ended(pid))


def test_an_imported_episode_runs_only_a_command_that_is_typed(script, cli, tmp_path):
    script(AGENT)
    cli("export", "last", "-o", tmp_path / "one.jsonl")
    cli("import", tmp_path / "one.jsonl", "--store", tmp_path / "other")
    source = Source(tmp_path / "other")
    form = ReplayForm(source, rt.open_store().episode("last").id)
    assert defaults(form) == {"command": ""}
    with pytest.raises(ReflectraceError, match="type the command"):
        form.prepare(defaults(form))
    file = tmp_path / "script_0.py"
    file.write_text(file.read_text().replace('write("")', 'write("x")').replace(", sys.stdin.read()", ""))
    ending = form.prepare({"command": f'"{sys.executable}" "{file}"'}).start()
    source.close()
    assert (ending.failed, ending.said.startswith("The replay diverged."), bool(ending.diff)) == (True,) * 3


TRIED = """
    import os, httpx2
    import reflectrace as rt

    @rt.generate
    def write():
        body = {"model": "m", "messages": [{"role": "user", "content": "Write."}]}
        response = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, timeout=60)
        return response.json()["choices"][0]["message"]["content"]

    with rt.episode(task="Try"):
        for _ in range(2):
            rt.review(passed=write() == "good", feedback="It is poor.")
"""


async def test_a_trial_shows_its_cost_before_it_runs_and_ends_on_its_pairs(ui, script, server):
    os.environ["REFLECTRACE_PRICES"] = '{"m": {"input": 50, "output": 250}}'
    server.answer = lambda request: "good" if "Care" in str(request) else "poor"
    script(TRIED)
    server.requests.clear()
    async with ui(size=(80, 24)) as app:
        await app.press("m", "T")
        app.send(*"Care")
        await app.press("ctrl+r")
        assert "● 1 marked" in app.text
        assert "about $0.020" in app.text
        assert "$1.00" in app.text
        assert server.requests == []
        await app.press("ctrl+r")
        assert "+100 points" in app.text
        assert "✗ failed  → ✓ passed" in app.cursor_line
        await app.press("enter")
        assert "good" in app.text
        await app.press("escape")
        assert "+100 points" in app.text


async def test_a_trial_of_an_unpriced_model_warns_and_refuses_only_a_typed_limit(ui, script, server, source):
    server.answer = lambda request: "good" if "Care" in str(request) else "poor"
    script(TRIED)
    server.requests.clear()
    source.poll()
    form = TrialForm(source, [TrialOffer("all", Selection(), {"add_instruction": "Care"})])
    terms = " ".join(form.prepare(defaults(form)).terms)
    assert "No spending limit applies, since m has no known price." in terms
    assert "cost is unknown" in terms
    assert "--max-cost" not in form.command(defaults(form))
    with pytest.raises(ReflectraceError, match="limit cannot be kept"):
        form.prepare(defaults(form) | {"max_cost": "1"})
    assert server.requests == []

    ending = form.prepare(defaults(form)).start()
    many = replace(ending.trial, pairs=ending.trial.pairs * 40, notes=["A note."] * 9)
    async with ui(size=(80, 24)) as app:
        app.app.push_screen(TrialDialog(many, ending.titles, print))
        await app.settle()
        lines = app.text.splitlines()
        assert "Trial" in "".join(lines[:2])
        assert "esc closes" in "".join(lines[-2:])
        assert "+100 points" in app.text
        assert "Try" in app.cursor_line


def test_episodes_without_their_command_say_how_to_get_some_that_run(source, filled):
    for form in (
        ReplayForm(source, id_of("Write median(xs)")),
        TrialForm(source, [TrialOffer("all", stuck_among(Selection()))]),
    ):
        with pytest.raises(ReflectraceError, match=r"(?s)demo's samples.*reflectrace run -- python examples"):
            form.prepare(defaults(form))


def test_a_trial_keeps_to_the_stuck_episodes_of_the_filter(source, filled):
    assert stuck_among(Selection(agent="a")) == Selection(agent="a", verdicts=["stuck"])
    assert stuck_among(Selection(verdicts=["stalled", "converged"])).verdicts == ["stalled"]
    offer = TrialOffer(
        "one", Selection(ids=[id_of("Release note")]), {"add_instruction": "Do", "to": "reflect"}
    )
    form = TrialForm(source, [offer])
    assert f"trial {id_of('Release note')[:12]} --add-instruction Do --to reflect" in form.command(
        defaults(form)
    )
    for name, value, why in [("runs", "0", "no count"), ("max_cost", "1.2.", "sum in US dollars")]:
        with pytest.raises(ReflectraceError, match=why):
            form.prepare(defaults(form) | {name: value})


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
        (ReplayForm, "Log", (), "not recorded by"),
        (ForkForm, "Private", (), "without its text"),
        (ForkForm, "Stated", (stated[0].id, 1), "only states a result"),
        (ForkForm, "Stated", (), "Attempt 1 made no call"),
        (with_origin, "Orphan", (), "is not in this store"),
    ]:
        with pytest.raises(ReflectraceError, match=why):
            make(source, id_of(task), *more)
    with rt.episode(task="Live"):
        source.poll()
        with pytest.raises(ReflectraceError, match="still running"):
            ReplayForm(source, rt.episode_id())


def test_a_fork_offers_only_the_changes_that_have_something_to_act_on(source):
    rt.episode(lambda: rt.generate(str)("draft"))()
    one = rt.open_store().episode("last")
    assert defaults(ForkForm(source, one.id, one.steps[1].id))["output"] == "draft"
    assert not {"output", "add_instruction"} & set(defaults(ForkForm(source, one.id, None, 1)))


def test_a_fork_starts_where_the_loop_got_stuck(source, filled):
    form = ForkForm(source, id_of("Write median(xs)"))
    assert form.command(defaults(form)) == f"reflectrace fork {id_of('Write median(xs)')} --at 3"


async def test_a_trial_before_there_is_a_store_says_so(ui):
    async with ui() as app:
        await app.press("T")
        assert app.notices == ["There are no episodes yet to try a change on."]

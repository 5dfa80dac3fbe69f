"""One replay or fork: what can be changed, what it will do, and how it went."""

import shlex
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from reflectrace.analysis.rerunnable import can_fork_at, check_forkable, check_replayable, check_whole
from reflectrace.analysis.totals import total
from reflectrace.analysis.tree import Tree
from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode, Step
from reflectrace.render.episode.outline import evidence, verdict_line
from reflectrace.render.marks import result_marks
from reflectrace.render.text import one_line, safe
from reflectrace.render.trial_command import as_options
from reflectrace.rerun.alone import modules_to_import
from reflectrace.rerun.applicable import check_applicable
from reflectrace.rerun.explain import named
from reflectrace.rerun.outputs import editable_text
from reflectrace.rerun.plan import REQUESTS_OF, Change, change_for
from reflectrace.rerun.prepared import Prepared, where_unapplied
from reflectrace.rerun.runner import Runner, needs_its_script
from reflectrace.rerun.trials.costs import requests_from
from reflectrace.rerun.trials.forks import crash_of
from reflectrace.rerun.trials.subjects import last_before_the_draft
from reflectrace.rerun.trials.trial import split_command
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import counted, money
from reflectrace_tui.running.form import (
    NO_COMMAND,
    Ending,
    Field,
    Run,
    Values,
    command_line,
    instruction_fields,
    instruction_of,
    key_advice,
    local,
)
from reflectrace_tui.source import Source

_ALONE, _WHOLE = "its function alone", "the whole command"
# A longer output is not offered for editing, since a change reaches the agent in an environment variable.
_MOST_EDITED = 20_000
_LAST_LINES = 2


class ReplayForm:
    def __init__(self, source: Source, episode_id: str) -> None:
        self._source, self._episode = source, source.episode(episode_id)
        check_replayable(self._episode)
        check_whole(self._episode)
        with source.reading() as reader:
            self._store, self._launch = local(reader).path, local(reader).launch(episode_id)
        self.title = f"Replay {episode_id[:8]}"
        self.fields: Sequence[Field] = self._how_to_run()

    def _how_to_run(self) -> list[Field]:
        if self._launch is None:
            return [Field("command", "Command that runs the agent", placeholder="Such as: python agent.py")]
        with suppress(ReflectraceError):
            modules_to_import(self._episode, self._launch, None)
            first = _WHOLE if needs_its_script(self._episode, self._launch) else _ALONE
            return [Field("how", "Run", first, choices=(_ALONE, _WHOLE))]
        return []

    def _change(self, values: Values) -> Change | None:
        return None

    def _words(self, values: Values) -> list[str]:
        return ["replay", self._episode.id]

    def _terms(self, rerun: Prepared) -> list[str]:
        live = 'Code between the steps runs for real, as do steps marked replay="live".'
        return [f"Models and tools are answered from the recording, for free. {live}"]

    def command(self, values: Values) -> str:
        alone = ["--alone"] if values.get("how") == _ALONE else []
        return command_line(self._store, [*self._words(values), *alone], split_command(values.get("command")))

    def prepare(self, values: Values) -> Run:
        change, command = self._change(values), split_command(values.get("command"))
        if self._launch is None and not command:
            raise ReflectraceError(f"{NO_COMMAND}\nIf you have this agent's code, type the command above.")
        with self._source.reading():
            rerun = Prepared(self._episode.id, self._store, (), False, (lambda _: change) if change else None)
            runner = rerun.runner(command, alone=values.get("how") == _ALONE)
        runs = (
            "It imports and calls the episode's function, without the rest of"
            if runner.alone
            else "It runs the whole command, with its side effects, such as the files that it writes"
        )
        what_runs = [f"{runs}:", f"  {shlex.join(runner.command)}", f"in {runner.folder or Path.cwd()}"]
        stop = threading.Event()
        return Run(
            terms=[*self._terms(rerun), *what_runs],
            risk=what_runs,
            start=partial(self._start, rerun, runner, stop),
            progress=partial(self._progress, datetime.now(UTC)),
            stop=stop.set,
        )

    def _progress(self, since: datetime) -> tuple[None, str]:
        with self._source.reading() as reader:
            newest = reader.summaries(Selection(since=since))
        for episode in newest:
            if episode.origin == self._episode.id:
                marks = result_marks(episode.results).plain
                spent = f", {money(episode.cost_usd)} spent" if episode.cost_usd else ""
                return None, f"{marks} {counted(episode.span_count, 'step')}{spent}".strip()
        return None, "Starting the agent"

    def _start(self, rerun: Prepared, runner: Runner, stop: threading.Event) -> Ending:
        ran = runner.run(rerun.plan, shown_lines=0, stop=stop)
        report, printed = ran.report, ran.last_lines(_LAST_LINES)
        if ran.output:
            ran.output.unlink()
        self._source.poll()
        new = self._source.episode(report.episode_id) if report.episode_id else None
        diff = (self._episode.id, new.id) if new else None
        name = "fork" if rerun.plan.change else "replay"
        if stop.is_set() and not (new and new.status == "ok"):
            return Ending(f"The {name} was stopped.", failed=True, diff=diff)
        crash = crash_of(new, self._episode) if new and not report.was_refused else None
        if new and not crash and not report.divergence:
            verdict = f"{verdict_line(new).plain}: {evidence(new).plain}"
            fork = "\n".join([f"The fork ended. {verdict}", *where_unapplied(report)])
            replay = f"The replay {report.replay_outcome}.\n{report.checked}"
            return Ending(fork if rerun.plan.change else replay, diff=diff)
        if report.was_refused or (new and not crash):
            advice = (
                "If you edited the code, fork before that step. If the text varies by itself,"
                " copy the command and add --ignore PATTERN."
            )
            return Ending(f"The {name} diverged. {report.divergence}\n{advice}", failed=True, diff=diff)
        # An error that was recorded says more than the end of its traceback.
        printed = [] if new and new.status == "error" else printed
        lines = [f"The agent crashed: {crash}" if crash else str(report.divergence)]
        lines += key_advice(" ".join([*lines, *printed]))
        if runner.alone:
            lines.append(f"If its script sets up what it needs, run {_WHOLE}.")
        elif not new and not ran.exit_code and runner.could_run_alone():
            lines.append(f"If the script skips work that it has done already, run {_ALONE}.")
        if printed:
            lines += ["Its output ended with:", *(f"  {one_line(line)}" for line in printed)]
        return Ending("\n".join(lines), failed=True, diff=diff)


class ForkForm(ReplayForm):
    """At the step, or else at the start of the attempt, or else of the one at which the loop got stuck.

    The step's output can be edited. For an attempt, that is the critique which it had to go on or, where
    that gave no feedback, the reflection.
    """

    def __init__(
        self,
        source: Source,
        episode_id: str,
        step_id: str | None = None,
        attempt: int | None = None,
        drop_lesson: str | None = None,
    ) -> None:
        super().__init__(source, episode_id)
        episode = self._episode
        self._at, self._step = _place(episode, step_id, attempt)
        self._given = {"drop_lesson": drop_lesson} if drop_lesson else {}
        self.title = " ".join(["Fork", episode_id[:8], *as_options(self._given)])
        text = editable_text(Tree(episode.steps), self._step) if self._step and not drop_lesson else None
        # What the box shows. While it is left so, the output stays as recorded, with any control characters.
        self._text = safe(text) if text and len(text) <= _MOST_EDITED else None
        self.fields = [*self._output_field(), *self._instruction_fields(), *self.fields]

    def _output_field(self) -> list[Field]:
        if not (self._step and self._text):
            return []
        return [Field("output", f"Edit the output of {one_line(named(self._step), 70)}", self._text)]

    def _instruction_fields(self) -> list[Field]:
        kinds = []
        for kind in REQUESTS_OF:
            with suppress(ReflectraceError):
                check_applicable(
                    self._episode, change_for(self._episode, self._at, add_instruction=".", to=kind)
                )
                kinds.append(kind)
        return instruction_fields(kinds)

    def _options(self, values: Values) -> dict[str, Any]:
        """The keywords of `change_for`, which are also the options of `reflectrace fork`."""
        options = {"at": self._at, **self._given, **instruction_of(values)}
        if self._step and values.get("output") != self._text:
            options |= {"at": self._step.id, "output": values["output"]}
        return options

    def _change(self, values: Values) -> Change:
        return change_for(self._episode, **self._options(values))

    def _words(self, values: Values) -> list[str]:
        return ["fork", self._episode.id, *as_options(self._options(values))]

    def _terms(self, rerun: Prepared) -> list[str]:
        change = rerun.plan.change
        assert change is not None
        cost = total(requests_from(self._episode, change.at))
        about = "at least" if cost.cost_partial else "about"
        estimate = "The recording does not show what it will cost."
        if cost.cost_usd is not None:
            estimate = f"Estimated cost: {about} {money(cost.cost_usd)}, if it runs as long as the recording."
        tools = one_line(
            ", ".join(sorted({step.name for step in self._episode.steps if step.kind == "tool"}))
        )
        return [
            f"It forks {change.describe() or 'with no change'}. {rerun.announcement(1)}",
            f"{estimate} These tools run live: {tools}." if tools else estimate,
        ]


def lesson_fork(source: Source, command: str) -> ForkForm:
    """From the `reflectrace fork` command that a lesson gives as its test."""
    _, _, start, *options = command.split()
    given = dict(zip(options[::2], options[1::2], strict=True))
    with source.reading() as reader:
        episode_id = reader.resolve(start)
    return ForkForm(source, episode_id, attempt=int(given["--at"]), drop_lesson=given["--drop-lesson"])


def _place(episode: Episode, step_id: str | None, attempt: int | None) -> tuple[str, Step | None]:
    """Where to fork, and the step whose output can be edited."""
    if step := next((step for step in episode.steps if step.id == step_id), None):
        check_forkable(episode, step)
        return step.id, step
    attempt = attempt or episode.stuck_at or 1
    first = next((step for step in episode.steps if step.attempt == attempt and can_fork_at(step)), None)
    if first is None:
        raise ReflectraceError(f"Attempt {attempt} made no call at which it could be forked.")
    edited = last_before_the_draft(episode, attempt, "critique")
    if not (edited and edited.review and edited.review.feedback):
        edited = last_before_the_draft(episode, attempt, "reflect") or edited
    # `fork` reads four digits as the start of a step's id.
    return str(attempt) if attempt < 1000 else first.id, edited

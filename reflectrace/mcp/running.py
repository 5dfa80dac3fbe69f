"""The tools that run an agent's code. No argument of theirs names a command or a file, or lifts a guard."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Literal

from pydantic import field_validator

from reflectrace.core.errors import ReflectraceError
from reflectrace.core.values import TYPE
from reflectrace.mcp.answers import Answer
from reflectrace.mcp.arguments import EPISODE, Arguments, Filters, Names, described
from reflectrace.mcp.reading import document
from reflectrace.mcp.tool import Call, Tool
from reflectrace.mcp.wording import for_tools
from reflectrace.render.report.trial import outlook_lines, trial_sections
from reflectrace.rerun.prepared import Prepared
from reflectrace.rerun.trials.subjects import Design
from reflectrace.rerun.trials.trial import PreparedTrial
from reflectrace.text.phrases import money

NAMES = ("replay", "trial")
_IGNORE = "Patterns of text that varies between runs, such as a date."
_LAST_LINES = 12
_POLL_S = 0.1


class ReplayArguments(Arguments):
    episode: str = described(EPISODE, ...)
    alone: bool = described("Call the episode's function, without the rest of its script.", False)
    ignore: Names = described(_IGNORE, [])
    strict: bool = described("Count fresh ids and the time of the run as differences.", False)


class Changes(Arguments):
    """The keywords of `change_for` that a client may give."""

    add_instruction: str | None = described("Add this to the system prompt.")
    replace: dict[str, str] = described('Replace text in prompts: {"old": "new"}.', {})
    to: Literal["generate", "critique", "reflect"] = described("Whose prompts those two change.", "generate")
    model: str | None = described("Ask this model from the fork on.")
    output: str | None = described("The output of the step that `at` names: text, or JSON for its fields.")
    drop_reflection: bool = described("Empty the reflection at or before the fork.", False)
    drop_lesson: str | None = described("Leave out this lesson, by id or text.")
    add_lesson: str | None = described("Add this lesson to what memory gives.")

    @field_validator("output")
    @classmethod
    def _names_no_class(cls, output: str | None) -> str | None:
        """A recording says which class to build by a key of its own, and that would be a way to choose code."""
        with suppress(json.JSONDecodeError, RecursionError):
            if json.dumps(TYPE) in json.dumps(json.loads(output or "")):
                raise ValueError(f"it may not have the key {TYPE}")
        return output


class TrialArguments(Changes, Filters):
    episodes: Names = described(
        "Ids of the episodes to try. Default: all that match the filters and failed.", []
    )
    at: str | int | None = described(
        'An attempt (2), or its step ("2:critique"). Default: where each got stuck.'
    )
    runs: int = described("How often to fork each episode in each arm.", 1, ge=1, le=100)
    limit: int | None = described("Try only the newest episodes, this many.", ge=1)
    passed_sample: int | None = described("How many that had passed to try too. Default: 5 to 20.", ge=0)
    jobs: int = described("How many forks run at once.", 1, ge=1, le=8)
    ignore: Names = described(_IGNORE, [])
    max_cost: float | None = described(
        "US dollars that this call may spend. Default: all that is left.", ge=0
    )
    estimate_only: bool = described(
        "Say what it would cost and which tools would run live, and run nothing.", False
    )


def replay(given: ReplayArguments, call: Call) -> Answer:
    store = call.local_store()
    if not re.fullmatch(r"last|[0-9a-f]+", name := given.episode.strip().lower()):
        raise ReflectraceError('`episode` is the start of an id, or "last": `list_episodes` shows the ids.')
    rerun = Prepared(name, store, given.ignore, allow_network=False, strict=given.strict)
    ran = rerun.runner(None, alone=given.alone).run(rerun.plan, shown_lines=0, stop=call.abandoned)
    report, last_lines = ran.report, ran.last_lines(_LAST_LINES)
    if ran.output:
        ran.output.unlink()
    lines = [report.divergence, str(report.checked) if report.episode_id else None]
    if last_lines and (ran.exit_code or not report.episode_id):
        lines += ["Its output ended with:", *last_lines]
    stored = f" It is episode {report.episode_id[:8]}." if report.episode_id else ""
    return Answer("\n".join(filter(None, lines)), f"The replay {report.replay_outcome}.{stored}")


class Trials:
    """They share one sum, and take turns so that each knows what is left of it."""

    def __init__(self, max_cost: float) -> None:
        self._max_cost, self._spent, self._lock = max_cost, 0.0, threading.Lock()

    def trial(self, given: TrialArguments, call: Call) -> Answer:
        if given.estimate_only:
            prepared, allowed = _prepared(given, call), self._allowed(given)
            prepared.check_limit(allowed)
            lines = outlook_lines(prepared.outlook, prepared.outlook.spent_usd + allowed)
            return Answer(for_tools("\n".join(lines)), f"Nothing was run. {self._balance()}")
        with self._turn(call):
            prepared, allowed = _prepared(given, call), self._allowed(given)
            threading.Thread(target=_stop_when_abandoned, args=(prepared, call), daemon=True).start()
            # A trial that goes on from an interrupted one counts what that one spent, which is not charged again.
            before = prepared.committed_usd
            try:
                result = prepared.run(
                    before + allowed, given.jobs, lambda done, of, _: call.progress(done, of)
                )
            finally:
                self._spent += max(0.0, prepared.committed_usd - before)
            note = f"Conclusion: {result.conclusion}. {self._balance()}"
            if result.stopped and allowed != given.max_cost:
                note += " Only the user can raise that sum, by starting the server anew."
        return Answer(document(trial_sections(result)), note)

    @property
    def _left(self) -> float:
        return max(0.0, self._max_cost - self._spent)

    def _allowed(self, given: TrialArguments) -> float:
        return self._left if given.max_cost is None else min(given.max_cost, self._left)

    def _balance(self) -> str:
        return f"{money(self._left)} is left of the {money(self._max_cost)} that this server may spend."

    @contextmanager
    def _turn(self, call: Call) -> Iterator[None]:
        while not call.abandoned.is_set():
            if self._lock.acquire(timeout=_POLL_S):
                try:
                    yield
                finally:
                    self._lock.release()
                return
        raise ReflectraceError("The call was cancelled before the trial began.")


def _stop_when_abandoned(prepared: PreparedTrial, call: Call) -> None:
    call.abandoned.wait()
    prepared.stop()


def _prepared(given: TrialArguments, call: Call) -> PreparedTrial:
    design = Design(changes=given.model_dump(include=Changes.model_fields.keys() - {"page"}), at=given.at)
    if not design.has_change:
        raise ReflectraceError(
            "A trial needs a change: give `add_instruction`, `replace`, `model`, `output`, `drop_reflection`,"
            " `drop_lesson` or `add_lesson`."
        )
    return PreparedTrial(
        call.local_store(),
        replace(given.selection(), ids=given.episodes),
        design,
        runs=given.runs,
        limit=given.limit,
        passed_sample=given.passed_sample,
        ignore=given.ignore,
    )


def tools(max_cost: float) -> list[Tool]:
    return [
        Tool(
            "replay",
            "Run the command that recorded an episode against its recording, and say where today's code first does"
            " otherwise. Models and tools are answered from the recording. The rest of the script runs for real.",
            ReplayArguments,
            replay,
            read_only=False,
        ),
        Tool(
            "trial",
            "Prove a fix: fork episodes where they got stuck, with a change and without, and compare how often they"
            " pass. From the fork on, model requests and tools are live and cost money: try estimate_only first."
            " A trial that was stopped or cancelled goes on from there when it is called again.",
            TrialArguments,
            Trials(max_cost).trial,
            read_only=False,
        ),
    ]

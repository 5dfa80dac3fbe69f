"""Advice for the loop that is running, from what this process has seen of it. No database is opened."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from reflectrace.analysis.loop.attempts import best_attempt
from reflectrace.analysis.loop.running import RunningLoop
from reflectrace.analysis.stopping.advice import Advice, Comparisons, advise
from reflectrace.analysis.stopping.policy import Policy, load_policy
from reflectrace.capture import frames
from reflectrace.capture.recording import History, Reading, Recording
from reflectrace.core import attributes as attr
from reflectrace.core import faults, signals
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.faults import guarded
from reflectrace.model import Attempt
from reflectrace.providers.replies import reply_in
from reflectrace.recorded.rebuild import NotRebuiltError, rebuild
from reflectrace.recorded.snapshot import Snapshots
from reflectrace.reviews.drafts import as_draft


def should_stop(
    policy: str | os.PathLike[str] | None = None,
    patience: int | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
) -> Advice:
    """Whether the current episode should stop: truthy if so, with a `reason`. It never stops anything itself.

    Args:
        policy: A file made by `reflectrace tune`.
        patience: Stop after this many attempts in a row without a gain.
        max_tokens: Stop once the episode has used this many tokens.
        max_cost: Stop once it has cost this many US dollars.
    """
    with guarded("advise on stopping"):
        frame = frames.current.get()
        if frame is None or (history := frame.recording.history) is None:
            return Advice(False, "No episode is being recorded here.")
        *_, root = frame.outwards()
        with _reading(history) as (loop, comparisons):
            attempts, usage = loop.read(list(history.steps.values()))
            advice = advise(
                attempts,
                agent=root.attributes.get(attr.AGENT),
                variant=root.attributes.get(attr.VARIANT),
                usage=usage,
                max_attempts=root.attributes.get(attr.MAX_ATTEMPTS),
                policy=None if policy is None else _policy(Path(policy)),
                patience=patience,
                max_tokens=max_tokens,
                max_cost=max_cost,
                comparisons=comparisons,
            )
        if advice:
            root.attributes[attr.ADVISED_STOP] = True
        return advice
    return Advice(False, "reflectrace could not read the episode.")


def best(default: Any = None) -> Any:
    """The best-reviewed output so far in the current episode, as its step gave it; of a message, the text.

    Where nothing has been reviewed it is the latest output, and where there is none, or tracing is off, `default`.
    """
    with guarded("find the best output"):
        frame = frames.current.get()
        if frame is None or (history := frame.recording.history) is None:
            if default is None:
                faults.warn_once("reflectrace: best() gives None", "no episode is being recorded here")
            return default
        with _reading(history) as (loop, _):
            attempts, _ = loop.read(list(history.steps.values()))
        with_output = [attempt for attempt in attempts if attempt.draft and attempt.output is not None]
        chosen = best_attempt(with_output) or next(reversed(with_output), None)
        if chosen is not None and chosen.draft is not None:
            return _as_it_was(history.drafts.get(chosen.draft.id, chosen.output), chosen, frame.recording)
    return default


@contextmanager
def _reading(history: History) -> Iterator[Reading]:
    """It is taken out while in use, so that no other thread gets it, and an exception leaves none half updated."""
    try:
        reading = history.readings.pop()
    except IndexError as error:
        signals.let_through(error)
        reading = RunningLoop(), Comparisons()
    yield reading
    history.readings[:] = [reading]


def _as_it_was(draft: object, attempt: Attempt, recording: Recording) -> object:
    if isinstance(draft, str) or attempt.draft is None:
        return draft
    if (reply := reply_in(Snapshots(mask=str).take(draft))) and reply.summary:
        return reply.summary
    content, now = attempt.draft.content, recording.snapshots.take(draft)
    output = content.get("draft", attempt.draft.tagged_output)
    if not recording.settings.content or output in (now, as_draft(now)):
        return draft
    # The output may be only a part of the value that the step returned or, for a critique, was given.
    given = content.get("input")
    wholes = [*given.values()] if "draft" in content and isinstance(given, dict) else [content.get("result")]
    is_picked = "draft" not in content and attr.OUTPUT_READER not in attempt.draft.attributes
    recorded = next((whole for whole in wholes if not is_picked and as_draft(whole) == output), output)
    # The agent has changed it in place since, into a later draft.
    try:
        return rebuild(recorded)
    except NotRebuiltError as error:
        faults.warn_once(
            "reflectrace: best() returns a draft that the agent has since changed in place",
            f"its record {error}",
        )
        return draft


def _policy(path: Path) -> Policy | None:
    """Read again when the file changes. One that cannot be read leaves the default rule."""
    try:
        return _loaded(path.absolute(), path.stat().st_mtime_ns if path.exists() else 0)
    except ReflectraceError as error:
        faults.warn_once(
            f"reflectrace cannot use the policy {path}, so should_stop follows the default rule", str(error)
        )
        return None


@lru_cache(maxsize=16)
def _loaded(path: Path, changed_ns: int) -> Policy:
    return load_policy(path)

"""Drafts, calls, critiques and lessons that come again."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from reflectrace.analysis.loop.attempts import Loop
from reflectrace.analysis.loop.findings.advice import finding
from reflectrace.analysis.loop.lineage import Lineage
from reflectrace.analysis.loop.repeats import (
    Repeat,
    call_key,
    repeated_actions,
    repeated_outputs,
    repeated_texts,
    without_improved,
)
from reflectrace.analysis.loop.verdicts import describe_repeats
from reflectrace.core.values import is_hidden
from reflectrace.model import Attempt, Finding, LessonUse, Step
from reflectrace.text.phrases import attempts_phrase, quoted
from reflectrace.text.similarity import is_complaint

# A call that is made twice may be a deliberate check, so a loop starts at three.
TOOL_LOOP_ROUNDS = 3
# The longest cycle of calls that is looked for.
TOOL_LOOP_PERIOD = 8


def _involved(repeats: dict[int, Repeat]) -> list[int]:
    return sorted({*repeats, *(repeat.first for repeat in repeats.values())})


def repeated_work(attempts: Sequence[Attempt]) -> Iterator[Finding]:
    outputs = repeated_outputs(attempts)
    if outputs:
        drafts = (attempts[position].draft for position in _involved(outputs))
        yield finding("repeated_output", describe_repeats(outputs, "the output of "), drafts)
    # One call that every attempt needs, such as loading the task, is no fault while the drafts change.
    actions = {
        position: repeat
        for position, repeat in repeated_actions(attempts).items()
        if len(attempts[position].actions) > 1 or position in outputs or attempts[position].output is None
    }
    if actions:
        calls = (step for position in _involved(actions) for step in attempts[position].actions)
        yield finding("repeated_actions", describe_repeats(actions, "every tool call and result of "), calls)


def repeated_critiques(attempts: Sequence[Attempt]) -> Iterator[Finding]:
    complaints = [
        attempt.feedback
        if not attempt.passed and (is_hidden(attempt.feedback) or is_complaint(attempt.feedback))
        else None
        for attempt in attempts
    ]
    if repeats := without_improved(attempts, repeated_texts(complaints)):
        involved = _involved(repeats)
        which = attempts_phrase(position + 1 for position in involved)
        yield finding(
            "repeated_critique",
            f"A complaint comes back in {which}: {quoted(complaints[max(repeats)] or '')}",
            (step for position in involved for step in attempts[position].critiques),
        )


def repeated_lessons(loop: Loop, lineage: Lineage) -> Iterator[Finding]:
    written: list[LessonUse] = []
    saved: set[str] = set()
    for _, group in groupby(
        (use for use in lineage.lessons if use.operation == "write"), lambda use: use.step
    ):
        uses = list(group)
        # A write that saves the whole list again does not learn its old lessons again.
        written += [use for use in uses if len(uses) == 1 or use.lesson_id not in saved]
        saved.update(use.lesson_id for use in uses)
    if repeats := repeated_texts([use.text for use in written]):
        verb = "says" if len(repeats) == 1 else "say"
        yield finding(
            "repeated_lesson",
            f"{len(repeats)} of {len(written)} lessons {verb} what an earlier one said:"
            f" {quoted(written[max(repeats)].text)}",
            (loop.tree.by_id[written[position].step] for position in _involved(repeats)),
        )


def tool_loops(attempt: Attempt) -> Iterator[Finding]:
    calls = attempt.actions
    keys = [call_key(step) for step in calls] if len(calls) >= TOOL_LOOP_ROUNDS else []
    for period in range(1, min(TOOL_LOOP_PERIOD, len(keys) // TOOL_LOOP_ROUNDS) + 1):
        start = period
        for end in range(period, len(keys) + 1):
            if end < len(keys) and keys[end] is not None and keys[end] == keys[end - period]:
                continue
            cycle = calls[start - period : end]
            if len(cycle) >= period * TOOL_LOOP_ROUNDS and not _was_polling(calls, end, period):
                names = ", ".join(step.name for step in cycle[:period])
                yield finding(
                    "tool_loop",
                    f"Attempt {attempt.index} called {names} {len(cycle) // period} times over,"
                    " with the same arguments and the same results.",
                    cycle,
                )
                return
            start = end + 1


def _was_polling(calls: Sequence[Step], end: int, period: int) -> bool:
    """Whether the cycle ended because the same call finally gave a different result."""
    if end == len(calls):
        return False
    breaker, before = calls[end], calls[end - period]
    return breaker.name == before.name and breaker.content.get("input") == before.content.get("input")

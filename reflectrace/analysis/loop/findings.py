"""Specific faults of a loop, each with the steps that prove it and a line on what to try."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from reflectrace.analysis.loop.attempts import Loop, best_attempt
from reflectrace.analysis.loop.lineage import Lineage
from reflectrace.analysis.loop.repeats import (
    Repeat,
    call_key,
    is_better_than,
    repeated_actions,
    repeated_outputs,
    repeated_texts,
    without_improved,
)
from reflectrace.analysis.loop.verdicts import describe_repeats
from reflectrace.core import attributes as attr
from reflectrace.core.values import is_hidden
from reflectrace.model import Attempt, Finding, FindingKind, LessonUse, Step
from reflectrace.text.phrases import attempts_phrase, quoted, score_phrase
from reflectrace.text.similarity import is_complaint

# A call that is made twice may be a deliberate check, so a loop starts at three.
TOOL_LOOP_ROUNDS = 3
# The longest cycle of calls that is looked for.
TOOL_LOOP_PERIOD = 8

ADVICE: dict[FindingKind, str] = {
    "repeated_output": "Show the model its last draft and ask for a different approach, or stop on a repeat.",
    "repeated_actions": "Put the actions that were already tried, and what they gave, into the next prompt.",
    "repeated_critique": "The complaint is not being acted on: have the critic say how to fix it.",
    "repeated_lesson": "Show the reflection step its earlier lessons, and drop duplicates before storing.",
    "tool_loop": "Tell the model that it has made this call already, or cap identical calls.",
    "feedback_dropped": "Pass the critique or the reflection into the next attempt's prompt.",
    "lesson_unused": "Put what the memory read returns into the prompt.",
    "best_not_returned": "Return the best draft rather than the last: rt.best() gives it.",
    "rejected_but_returned": 'Check the exit test: `"APPROVED" in reply` is true of "NOT APPROVED" too.',
    "false_approval": "Give the critic stronger checks, such as more tests or a reference answer.",
    "false_rejection": "Check the critic's own tests or rubric: it turns down right answers.",
}


def detect_findings(loop: Loop, lineage: Lineage) -> tuple[Finding, ...]:
    return (
        *_repeated_work(loop.attempts),
        *_repeated_critiques(loop.attempts),
        *_repeated_lessons(loop, lineage),
        *(finding for attempt in loop.attempts for finding in _tool_loops(attempt)),
        *_dropped_feedback(loop, lineage),
        *_unused_lessons(loop, lineage),
        *_wrong_return(loop),
        *_wrong_reviews(loop.attempts),
    )


def _finding(kind: FindingKind, message: str, steps: Iterable[Step | None]) -> Finding:
    return Finding(kind, message, tuple(dict.fromkeys(step.id for step in steps if step)), ADVICE[kind])


def _involved(repeats: dict[int, Repeat]) -> list[int]:
    return sorted({*repeats, *(repeat.first for repeat in repeats.values())})


def _repeated_work(attempts: Sequence[Attempt]) -> Iterator[Finding]:
    outputs = repeated_outputs(attempts)
    if outputs:
        drafts = (attempts[position].draft for position in _involved(outputs))
        yield _finding("repeated_output", describe_repeats(outputs, "the output of "), drafts)
    # One call that every attempt needs, such as loading the task, is no fault while the drafts change.
    actions = {
        position: repeat
        for position, repeat in repeated_actions(attempts).items()
        if len(attempts[position].actions) > 1 or position in outputs or attempts[position].output is None
    }
    if actions:
        calls = (step for position in _involved(actions) for step in attempts[position].actions)
        yield _finding("repeated_actions", describe_repeats(actions, "every tool call and result of "), calls)


def _repeated_critiques(attempts: Sequence[Attempt]) -> Iterator[Finding]:
    complaints = [
        attempt.feedback
        if not attempt.passed and (is_hidden(attempt.feedback) or is_complaint(attempt.feedback))
        else None
        for attempt in attempts
    ]
    if repeats := without_improved(attempts, repeated_texts(complaints)):
        involved = _involved(repeats)
        which = attempts_phrase(position + 1 for position in involved)
        yield _finding(
            "repeated_critique",
            f"A complaint comes back in {which}: {quoted(complaints[max(repeats)] or '')}",
            (step for position in involved for step in attempts[position].critiques),
        )


def _repeated_lessons(loop: Loop, lineage: Lineage) -> Iterator[Finding]:
    written: list[LessonUse] = []
    for _, group in groupby(
        (use for use in lineage.lessons if use.operation == "write"), lambda use: use.step
    ):
        uses = list(group)
        # A write that saves the whole list again does not learn its old lessons again.
        saved = {use.lesson_id for use in written} if len(uses) > 1 else set()
        written += [use for use in uses if use.lesson_id not in saved]
    if repeats := repeated_texts([use.text for use in written]):
        verb = "says" if len(repeats) == 1 else "say"
        yield _finding(
            "repeated_lesson",
            f"{len(repeats)} of {len(written)} lessons {verb} what an earlier one said:"
            f" {quoted(written[max(repeats)].text)}",
            (loop.tree.by_id[written[position].step] for position in _involved(repeats)),
        )


def _tool_loops(attempt: Attempt) -> Iterator[Finding]:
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
                yield _finding(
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


def _dropped_feedback(loop: Loop, lineage: Lineage) -> Iterator[Finding]:
    if lineage.dropped:
        which = attempts_phrase(attempt.index for attempt in lineage.dropped)
        yield _finding(
            "feedback_dropped",
            f"The feedback on {which} is in none of the prompts of the attempt after it.",
            (
                step
                for attempt in lineage.dropped
                for step in (*attempt.critiques, *attempt.reflections, loop.attempts[attempt.index].draft)
            ),
        )


def _unused_lessons(loop: Loop, lineage: Lineage) -> Iterator[Finding]:
    used = {use.lesson_id for use in lineage.lessons if use.in_prompt}
    if unused := [use for use in lineage.lessons if use.in_prompt is False and use.lesson_id not in used]:
        count = len({use.lesson_id for use in unused})
        subject = "A lesson was" if count == 1 else f"{count} lessons were"
        yield _finding(
            "lesson_unused",
            f"{subject} read and reached no prompt: {quoted(unused[0].text)}",
            (loop.tree.by_id[use.step] for use in unused),
        )


def _wrong_return(loop: Loop) -> Iterator[Finding]:
    returned, calls = loop.returned, loop.calls
    if returned is None or calls[-1].status != "ok":
        return
    best = best_attempt(loop.attempts)
    reviewed = returned.result is not None or returned.score is not None
    if best and reviewed and is_better_than(best, returned) and best.output != returned.output:
        yield _finding(
            "best_not_returned",
            f"Attempt {best.index} was the best ({_result_phrase(best)}),"
            f" but attempt {returned.index} was returned ({_result_phrase(returned)}).",
            (best.draft, *best.critiques, returned.draft, *returned.critiques),
        )
    # Two cases are no fault: a call in a series always returns its only attempt, and we may have advised the stop.
    if (
        returned is not loop.attempts[-1]
        or returned.passed is not False
        or attr.SERIES in calls[-1].attributes
    ):
        return
    cap = calls[-1].attributes.get(attr.MAX_ATTEMPTS)
    early = returned.index < cap if cap is not None else returned.index == 1
    if early and attr.ADVISED_STOP not in calls[-1].attributes:
        room = f"with {cap - returned.index} of {cap} attempts left" if cap else "without one revision"
        yield _finding(
            "rejected_but_returned",
            f"Attempt {returned.index} was rejected and then returned, {room}.",
            (returned.draft, *returned.critiques),
        )


def _result_phrase(attempt: Attempt) -> str:
    if attempt.score is not None:
        return score_phrase(attempt.score)
    return "passed" if attempt.result else "failed"


def _wrong_reviews(attempts: Sequence[Attempt]) -> Iterator[Finding]:
    cases: tuple[tuple[FindingKind, bool, str], ...] = (
        ("false_approval", True, "passed {}, which the outcome shows to be wrong"),
        ("false_rejection", False, "rejected {}, which the outcome shows to be right"),
    )
    for kind, passed, sentence in cases:
        if wrong := [
            attempt for attempt in attempts if attempt.passed is passed and attempt.correct is (not passed)
        ]:
            which = attempts_phrase(attempt.index for attempt in wrong)
            steps = (step for attempt in wrong for step in (attempt.draft, *attempt.critiques))
            yield _finding(kind, f"The critic {sentence.format(which)}.", steps)

"""Faults in how a loop judged its drafts, and in which one it returned."""

from collections.abc import Iterator, Sequence

from reflectrace.analysis.loop.attempts import Loop, best_attempt
from reflectrace.analysis.loop.findings.advice import finding
from reflectrace.analysis.loop.repeats import (
    is_better_than,
)
from reflectrace.core import attributes as attr
from reflectrace.model import Attempt, Finding, FindingKind
from reflectrace.text.phrases import attempts_phrase, score_phrase


def wrong_return(loop: Loop) -> Iterator[Finding]:
    returned, calls = loop.returned, loop.calls
    if returned is None or calls[-1].status != "ok":
        return
    best = best_attempt(loop.attempts)
    reviewed = returned.result is not None or returned.score is not None
    if best and reviewed and is_better_than(best, returned) and best.output != returned.output:
        yield finding(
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
        yield finding(
            "rejected_but_returned",
            f"Attempt {returned.index} was rejected and then returned, {room}.",
            (returned.draft, *returned.critiques),
        )


def _result_phrase(attempt: Attempt) -> str:
    if attempt.score is not None:
        return score_phrase(attempt.score)
    return "passed" if attempt.result else "failed"


def wrong_reviews(attempts: Sequence[Attempt]) -> Iterator[Finding]:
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
            yield finding(kind, f"The critic {sentence.format(which)}.", steps)

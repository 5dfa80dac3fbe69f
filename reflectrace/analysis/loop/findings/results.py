"""Faults in how a loop judged its drafts, and in which one it returned."""

import re
from collections.abc import Iterator, Sequence

from reflectrace.analysis.loop.attempts import Loop, best_attempt
from reflectrace.analysis.loop.findings.advice import finding
from reflectrace.analysis.loop.implied import may_have_passed_unseen
from reflectrace.analysis.loop.repeats import (
    is_better_than,
)
from reflectrace.analysis.totals import total
from reflectrace.core import attributes as attr
from reflectrace.model import Attempt, Finding, FindingKind, Usage
from reflectrace.text.phrases import attempts_phrase, counted, money, score_phrase
from reflectrace.text.similarity import same_text

_SOURCE_FILE = re.compile(r"\w\.(?:py|[jt]sx?|go|rs|java|kt|rb|php|cs|c|cc|cpp|h|swift|sql|sh)\b")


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


def continued_after_pass(loop: Loop) -> Iterator[Finding]:
    passed = next(filter(_could_have_ended, loop.attempts), None)
    if passed is None:
        return
    # Drafts that were already under way, as in a best of N, are not the loop's going on.
    known_at = max(step.end_ns or 0 for step in passed.critiques)
    later = [
        attempt
        for attempt in loop.attempts[passed.index :]
        if attempt.steps and min(step.start_ns for step in attempt.steps) >= known_at
    ]
    if not later:
        return
    indexes = {attempt.index for attempt in later}
    spent = _spending(total(step for step in loop.requests if step.attempt in indexes))
    effect, advice = _effect(passed, loop.returned or later[-1])
    yield finding(
        "continued_after_pass",
        f"Attempt {passed.index} passed, and the loop went on for {counted(len(later), 'more attempt')}"
        f"{f', which cost {spent}' if spent else ''}. {effect}",
        (*passed.critiques, *(attempt.draft for attempt in later)),
        advice,
    )


def _spending(usage: Usage) -> str:
    parts = [counted(usage.tokens, "token")] if usage.tokens else []
    parts += [money(usage.cost_usd)] if usage.cost_usd else []
    bound = "at least " if parts and (usage.tokens_partial or usage.cost_partial) else ""
    return bound + " and ".join(parts)


def _could_have_ended(attempt: Attempt) -> bool:
    """A check that a coding agent runs covers only a part of its task, and a wrong draft is worth another try."""
    is_decided = any(attr.CHECK not in step.attributes for step in attempt.critiques)
    return bool(attempt.passed) and is_decided and not attempt.inferred and attempt.correct is not False


def _effect(passed: Attempt, final: Attempt) -> tuple[str, str | None]:
    """What going on did to the result, and the advice if that is not simply to stop."""
    if final is passed or same_text(final.output, passed.output):
        return "The result stayed the same.", None
    if final.passed is False or (passed.correct and final.correct is False):
        return f"That broke the result: attempt {final.index} failed.", None
    if final.score is not None and passed.score is not None and final.score != passed.score:
        change = f"from {score_phrase(passed.score)} to {score_phrase(final.score)}"
        if final.score < passed.score:
            return f"The score fell {change}.", None
        return (
            f"The score rose {change}.",
            "If that gain is worth its cost, raise the bar. Else stop at a pass.",
        )
    if final.result:
        return f"Attempt {final.index} passed too.", None
    return f"The trace does not show whether attempt {final.index} still passes.", None


def unreviewed_result(loop: Loop) -> Iterator[Finding]:
    attempts = loop.attempts
    reviewed = [attempt for attempt in attempts if attempt.critiques]
    if not reviewed or not loop.calls or loop.calls[-1].status != "ok" or may_have_passed_unseen(attempts):
        return
    if not {attr.PAUSED, attr.ABANDONED}.isdisjoint(loop.calls[-1].attributes):
        return
    final = loop.returned or attempts[-1]
    if final.critiques or final.result is not None or final.output is None:
        return
    # The episode returned something else, so this draft may have been thrown away. Edits to files stay, though.
    is_edit = attr.CHECK in reviewed[-1].critiques[0].attributes
    if not loop.returned and loop.output is not None and final.output not in loop.output and not is_edit:
        return
    if any(same_text(attempt.output, final.output) for attempt in reviewed):
        return
    last = reviewed[-1]
    # A changelog that is written after the tests have passed needs no new run of them.
    if is_edit and last.passed is not False and not _SOURCE_FILE.search(final.output):
        return
    was = {True: ", which passed", False: ", which failed", None: ""}[last.passed]
    advice = None
    if is_edit:
        advice = "Have the agent run its checks again after its last edit."
    elif not any(attempt.passed or attempt.score is not None for attempt in reviewed):
        advice = "End the loop on a review, so that the last draft is judged too."
    yield finding(
        "unreviewed_result",
        f"Attempt {final.index} was {'returned' if loop.returned else 'the last'}, and was never reviewed."
        f" The last review was of attempt {last.index}{was}.",
        (final.draft,),
        advice,
    )

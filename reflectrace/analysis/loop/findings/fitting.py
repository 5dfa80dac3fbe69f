"""Check a finding's advice against the trace, so that it never asks for what the agent already does."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from reflectrace.analysis.loop.attempts import Loop
from reflectrace.analysis.loop.findings.advice import ADVICE
from reflectrace.analysis.loop.points import error_class, points_in
from reflectrace.analysis.loop.prompts import PromptSearch
from reflectrace.analysis.totals import purpose
from reflectrace.core.values import strings_in
from reflectrace.model import Attempt, Finding, FindingKind, Point, Step
from reflectrace.providers.registry import HISTORY_KEYS

_REPEATS = ("repeated_output", "repeated_actions", "repeated_critique", "repeated_point", "repeated_lesson")
# A loop repeats itself when one of these is wrong, and no change to its prompts helps until that is fixed.
_COMES_FIRST: dict[FindingKind, str] = {
    "false_rejection": "Check the critic first: it turned down a right answer, which left nothing to fix.",
    "failing_tool": "Fix the failing tool first: without its results, a retry has nothing new to go on.",
    "cut_off": "Raise the token limit first: a reply that is cut off again fails in the same way.",
    "feedback_dropped": "Pass the feedback into the next prompt first: the model cannot act on what it never sees.",
}
_BOTH_AT_ONCE = (
    "Each fix brings the other complaint back. Ask for both at once, and check that they do not conflict."
)
_KEEP_THE_FIX = "A complaint that had gone came back. Ask the model to keep its earlier fixes."
_SUGGESTS_A_FIX = re.compile(
    r"\b(?:should|must|needs? to|instead|try|consider|suggest\w*|recommend\w*|please)\b"
    r"|(?:^|[.:;,*-] )(?:add|remove|replace|use|change|rewrite|include|cite|make|shorten|mention|give|cut)\b",
    re.IGNORECASE | re.MULTILINE,
)
_HOLDS_ITS_OPPOSITE = re.compile(
    r"\b(?:not |un|in|dis)(?:approved?|correct|valid|accept|satisf|pass|ok)", re.IGNORECASE
)


def with_fitting_advice(
    findings: Sequence[Finding], loop: Loop, points: Sequence[Point]
) -> tuple[Finding, ...]:
    touched = [(finding, {loop.tree.by_id[step].attempt for step in finding.steps}) for finding in findings]
    fitted = []
    for finding, indexes in touched:
        nearby = (
            {other.kind for other, its in touched if its & indexes} if finding.kind in _REPEATS else set()
        )
        advice = next((advice for kind, advice in _COMES_FIRST.items() if kind in nearby), None)
        if advice is None and finding.kind in ("repeated_output", "repeated_critique", "repeated_point"):
            advice = _for_a_return(finding.kind, sorted(filter(None, indexes)), loop, points)
        if advice is None and (fit := _FITS.get(finding.kind)):
            advice = fit(loop, [attempt for attempt in loop.attempts if attempt.index in indexes])
        fitted.append(replace(finding, advice=advice) if advice else finding)
    return tuple(fitted)


def _for_a_return(kind: FindingKind, indexes: list[int], loop: Loop, points: Sequence[Point]) -> str | None:
    """Advice for a finding whose last attempt got back a complaint that the attempt before it was rid of."""
    end = indexes[-1] if indexes else 0
    if end < 3 or any(attempt.passed for attempt in loop.attempts[end - 3 : end]):
        return None
    if kind == "repeated_point" and end - 1 in indexes:
        return None  # this finding's own complaint never went
    if not any(end in point.back_in and end - 2 in point.attempts for point in points):
        return None
    took_its_place = any(end in point.dropped_in and end - 2 not in point.attempts for point in points)
    return _BOTH_AT_ONCE if took_its_place else _KEEP_THE_FIX


def _prompt_holds(
    loop: Loop, attempt: Attempt, purposes: tuple[str, ...], texts: Iterable[str]
) -> bool | None:
    """Whether the attempt's prompts for those purposes hold one of the texts. None if that cannot be told."""
    search = PromptSearch()
    requests = [step for step in attempt.steps if step.kind == "llm" and purpose(loop.tree, step) in purposes]
    requests = [step for step in requests if search.prompt_texts(step)]
    wanted = [text for text in texts if search.searchable(text)]
    if not requests or not wanted:
        return None
    if any(
        search.contains_whole(requests[0], text) or search.containing(requests[:1], text) for text in wanted
    ):
        return True
    # The server keeps this conversation, so the model sees more than the request holds.
    return None if HISTORY_KEYS & requests[0].content["input"].keys() else False


_DRAFTING = ("generate", "plan", "llm")


def _before(loop: Loop, attempt: Attempt) -> Attempt:
    return loop.attempts[max(0, attempt.index - 2)]


def _for_output(loop: Loop, involved: list[Attempt]) -> str | None:
    if not involved:
        return None
    last = involved[-1]
    if all(attempt.passed for attempt in involved):
        return "The draft had passed, so there was nothing to change: leave the loop at the first pass."
    draft = [_before(loop, last).output or ""]
    held = _prompt_holds(loop, last, _DRAFTING, draft)
    if held is False:
        return "Show the model its last draft and ask for a different approach, or stop on a repeat."
    # A short answer may be words of the question, which the first prompt held before there was any draft.
    if held and not _prompt_holds(loop, loop.attempts[0], _DRAFTING, draft):
        return "The prompt already holds the last draft. Try starting afresh or another model, or stop on a repeat."
    return None


def _for_actions(loop: Loop, involved: list[Attempt]) -> str | None:
    if len(involved) < 2:
        return None
    results = [text for step in involved[-2].actions for text in strings_in(step.output)]
    held = _prompt_holds(loop, involved[-1], _DRAFTING, results[:8])
    if held is False:
        return "Put the actions that were already tried, and what they gave, into the next prompt."
    return (
        "The prompt already holds what these calls gave. Refuse a repeated call, or stop on one."
        if held
        else None
    )


def _is_model(loop: Loop, critique: Step) -> bool:
    return any(step.kind == "llm" for step in loop.tree.descendants(critique))


def _for_critique(loop: Loop, involved: list[Attempt]) -> str | None:
    critiques = [step for attempt in involved[-1:] for step in attempt.critiques]
    if not critiques:
        return None
    if all(_is_model(loop, step) for step in critiques):
        if _SUGGESTS_A_FIX.search(involved[-1].feedback or ""):
            return "The critic already says what to do. Ask for that one change alone, and check that it can be made."
        return "The complaint is not being acted on: have the critic say how to fix it."
    if any(attempt.reflection for attempt in involved):
        return "Reflecting has not cleared it. Check that it can be met, then try starting afresh or another model."
    return None


def _for_point(loop: Loop, involved: list[Attempt]) -> str | None:
    if not involved:
        return None
    # To put a point first helps only where others crowd it out.
    feedback = involved[-1].feedback or ""
    if error_class(feedback) or len(points_in(feedback)) < 2:
        return _for_critique(loop, involved) or ADVICE["repeated_critique"]
    return None


def _for_lesson(loop: Loop, involved: list[Attempt]) -> str | None:
    if len(involved) < 2:
        return None
    held = _prompt_holds(loop, involved[-1], ("reflect",), [involved[-2].reflection or ""])
    if held is False:
        return "Show the reflection step its earlier lessons, and drop duplicates before storing."
    if held:
        return (
            "The reflection step already sees its earlier lessons. Give it new evidence, or stop on a repeat."
        )
    return None


def _for_rejected(loop: Loop, involved: list[Attempt]) -> str | None:
    replies = (step.text or "" for attempt in involved for step in attempt.critiques)
    if any(map(_HOLDS_ITS_OPPOSITE.search, replies)):
        return 'Check the exit test: `"APPROVED" in reply` is true of "NOT APPROVED" too.'
    return None


_FITS: dict[FindingKind, Callable[[Loop, list[Attempt]], str | None]] = {
    "repeated_output": _for_output,
    "repeated_actions": _for_actions,
    "repeated_critique": _for_critique,
    "repeated_point": _for_point,
    "repeated_lesson": _for_lesson,
    "rejected_but_returned": _for_rejected,
}

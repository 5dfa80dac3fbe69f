"""The rules that need no history. Each gives its reason to stop, or None."""

import re
from collections.abc import Sequence

from reflectrace.analysis.loop.points import error_class, point_key, points_in
from reflectrace.analysis.loop.repeats import StateRepeats
from reflectrace.analysis.loop.verdicts import first_best, scored_attempts
from reflectrace.analysis.stopping.features import results_of
from reflectrace.model import Attempt
from reflectrace.text.phrases import attempts_phrase, repeat_phrase, score_phrase

# One repeat is often followed by a pass. Two in a row, with no better score, rarely are.
REPEATS_IN_A_ROW = 2
# A bare pass or fail hides any progress, and such loops do get out of two repeats, so they get one more.
REPEATS_IN_A_ROW_UNSCORED = 3
# Scores often stay flat for three attempts and then jump to a pass. After five they almost never do.
ATTEMPTS_WITHOUT_GAIN = 5
# Recent models seldom repeat a draft, but they do run into the same complaint.
SAME_COMPLAINTS = 3
# A failed assert, or a message with no value in it, reads the same even while the drafts get closer.
SAME_VAGUE_COMPLAINTS = 4
_VALUE = re.compile(r"""\d|["`“]|(?<!\w)'""")


def default_rule(attempts: Sequence[Attempt], states: StateRepeats) -> str | None:
    scored = any(attempt.score is not None for attempt in attempts)
    bare = not scored and False in results_of(attempts)
    repeats = REPEATS_IN_A_ROW_UNSCORED if bare else REPEATS_IN_A_ROW
    # A score shows progress better than feedback does.
    return _repeating(attempts, repeats, states) or (
        _same_complaint(attempts) if bare else _no_better_score(attempts, ATTEMPTS_WITHOUT_GAIN)
    )


def out_of_patience(attempts: Sequence[Attempt], patience: int, states: StateRepeats) -> str | None:
    """A gain is a new best score; with no scores, a pass; with no review at all, a new output."""
    if any(attempt.score is not None for attempt in attempts):
        return _no_better_score(attempts, patience)
    results = zip(attempts, results_of(attempts), strict=True)
    failed = [attempt.index for attempt, result in results if result is False]
    if not failed:
        return _repeating(attempts, patience, states)
    return f"{attempts_phrase(failed).capitalize()} failed" if len(failed) > patience else None


def _repeating(attempts: Sequence[Attempt], limit: int, states: StateRepeats) -> str | None:
    repeats = states.among(attempts)
    start = len(attempts)
    while start - 1 in repeats:
        start -= 1
    run = range(start, len(attempts))
    if len(run) < limit:
        return None
    nearly = any(repeats[index].likeness == "near" for index in run)
    subject = repeat_phrase((attempts[index].index for index in run), nearly=nearly)
    return f"{subject} {attempts_phrase(attempts[repeats[index].first].index for index in run)}"


def _same_complaint(attempts: Sequence[Attempt]) -> str | None:
    if len(attempts) < SAME_COMPLAINTS or not (feedback := attempts[-1].feedback):
        return None
    key, run = point_key(feedback), list[int]()
    for attempt in reversed(attempts[-SAME_VAGUE_COMPLAINTS:]):
        if attempt.result is not False or (run and point_key(attempt.feedback or "") != key):
            break
        run.append(attempt.index)
    # Feedback that only says "wrong" makes no point, and is the same for any two failures.
    if len(run) < SAME_COMPLAINTS or not points_in(feedback):
        return None
    error = error_class(feedback)
    is_plain = not error and not _VALUE.search(key)
    if (is_plain or error == "AssertionError") and len(run) < SAME_VAGUE_COMPLAINTS:
        return None
    # A plain message may be the only one that the critic has, unless it has said something else.
    said = {attempt.feedback or feedback for attempt in attempts} if is_plain else ()
    if is_plain and all(point_key(text) == key for text in said):
        return None
    return f"{attempts_phrase(sorted(run)).capitalize()} failed with the same {error or 'complaint'}"


def _no_better_score(attempts: Sequence[Attempt], limit: int) -> str | None:
    if not (scored := scored_attempts(attempts)):
        return None
    best, top = first_best(scored)
    since = [index for index, _ in scored if index > best]
    if len(since) < limit:
        return None
    return f"{attempts_phrase(since).capitalize()} did not beat the {score_phrase(top)} of attempt {best}"

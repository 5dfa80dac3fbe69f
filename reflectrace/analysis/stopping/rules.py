"""The rules that need no history. Each gives its reason to stop, or None."""

from collections.abc import Sequence

from reflectrace.analysis.loop.repeats import repeated_states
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


def default_rule(attempts: Sequence[Attempt]) -> str | None:
    scored = any(attempt.score is not None for attempt in attempts)
    bare = not scored and False in results_of(attempts)
    repeats = REPEATS_IN_A_ROW_UNSCORED if bare else REPEATS_IN_A_ROW
    return _repeating(attempts, repeats) or _no_better_score(attempts, ATTEMPTS_WITHOUT_GAIN)


def out_of_patience(attempts: Sequence[Attempt], patience: int) -> str | None:
    """A gain is a new best score; with no scores, a pass; with no review at all, a new output."""
    if any(attempt.score is not None for attempt in attempts):
        return _no_better_score(attempts, patience)
    results = zip(attempts, results_of(attempts), strict=True)
    failed = [attempt.index for attempt, result in results if result is False]
    if not failed:
        return _repeating(attempts, patience)
    return f"{attempts_phrase(failed).capitalize()} failed" if len(failed) > patience else None


def _repeating(attempts: Sequence[Attempt], limit: int) -> str | None:
    repeats = repeated_states(attempts)
    start = len(attempts)
    while start - 1 in repeats:
        start -= 1
    run = range(start, len(attempts))
    if len(run) < limit:
        return None
    nearly = any(repeats[index].likeness == "near" for index in run)
    subject = repeat_phrase((attempts[index].index for index in run), nearly=nearly)
    return f"{subject} {attempts_phrase(attempts[repeats[index].first].index for index in run)}"


def _no_better_score(attempts: Sequence[Attempt], limit: int) -> str | None:
    if not (scored := scored_attempts(attempts)):
        return None
    best, top = first_best(scored)
    since = [index for index, _ in scored if index > best]
    if len(since) < limit:
        return None
    return f"{attempts_phrase(since).capitalize()} did not beat the {score_phrase(top)} of attempt {best}"

"""Classify how a loop has gone so far, with a sentence of evidence. A verdict is no forecast."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from reflectrace.analysis.loop.implied import may_have_passed_unseen
from reflectrace.analysis.loop.repeats import Repeat, repeated_states
from reflectrace.model import Attempt, Verdict
from reflectrace.text.phrases import attempts_phrase, repeat_phrase, score_phrase

# Scores this close are equal: a mean of floats differs in its last digits with the order of adding.
SCORE_EPSILON = 1e-9


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    evidence: str
    stuck_at: int | None = None


def judge(attempts: Sequence[Attempt]) -> Judgement:
    if not attempts:
        return Judgement("unknown", "No attempt was recorded.")
    return (
        _passed(attempts)
        or _lost_a_pass(attempts)
        or _repeating(attempts)
        or _by_scores(attempts)
        or _by_rejections(attempts)
    )


def _passed(attempts: Sequence[Attempt]) -> Judgement | None:
    decided = [attempt for attempt in attempts if attempt.result is not None]
    if not decided or not decided[-1].result:
        return None
    first = next(attempt for attempt in decided if attempt.result)
    if any(_score_fell(decided[-1], later) for later in attempts[decided[-1].index :]):
        return None
    verb = "passed" if first.passed else "was correct"
    if first.inferred:
        verb = "seems to have passed: the loop stopped there, short of its limit"
    if first.index == 1:
        return Judgement("first_try", f"Attempt 1 {verb}.")
    return Judgement("converged", f"Attempt {first.index} was the first that {verb}.")


def _score_fell(earlier: Attempt, later: Attempt) -> bool:
    return (
        earlier.score is not None and later.score is not None and later.score < earlier.score - SCORE_EPSILON
    )


def _lost_a_pass(attempts: Sequence[Attempt]) -> Judgement | None:
    passed = [attempt.index for attempt in attempts if attempt.result]
    failed = [attempt.index for attempt in attempts if attempt.result is False]
    if not passed or not failed or failed[-1] < passed[-1]:
        return None
    later = attempts_phrase(index for index in failed if index > passed[-1])
    return Judgement("regressing", f"Attempt {passed[-1]} passed, and then {later} failed.", passed[-1] + 1)


def _repeating(attempts: Sequence[Attempt]) -> Judgement | None:
    repeats = repeated_states(attempts)
    if not repeats:
        return _alternating_reviews(attempts)
    last = len(attempts) - 1
    # An attempt that is under way, or that died before it had an output, tells nothing yet.
    while last not in repeats and attempts[last].output is None and attempts[last].result is None and last:
        last -= 1
    if last in repeats:
        start = last
        while start - 1 in repeats:
            start -= 1
    elif len(repeats) * 2 > last and not _last_score_is_best(attempts):
        # The last draft is new, but most retries were repeats, so the loop still counts as stuck.
        start, last = min(repeats), max(repeats)
    else:
        return _alternating_reviews(attempts)
    # Where scores show that the drafts in between gained nothing, the loop was stuck from the first repeat.
    if len(scored := scored_attempts(attempts)) > 1:
        best_index, _ = first_best(scored)
        start = min([start, *(position for position in repeats if position >= best_index)])
    elif len(repeats) * 2 > last:
        start = min(repeats)
    shown = {position: repeat for position, repeat in repeats.items() if position >= start}
    verdict: Verdict = "stalled" if repeats[last].of == last - 1 else "oscillating"
    return Judgement(verdict, describe_repeats(shown), start + 1)


def describe_repeats(repeats: dict[int, Repeat], what: str = "") -> str:
    chains: defaultdict[int, list[int]] = defaultdict(list)
    for position, repeat in sorted(repeats.items()):
        chains[repeat.first].append(position)
    sentences = []
    for first, chain in list(chains.items())[-3:]:
        nearly = any(repeats[position].likeness == "near" for position in chain)
        subject = repeat_phrase((position + 1 for position in chain), nearly=nearly)
        sentences.append(f"{subject} {what}attempt {first + 1}.")
    return " ".join(sentences)


def _alternating_reviews(attempts: Sequence[Attempt]) -> Judgement | None:
    """Detect reviews that go A, B, A, B while the drafts differ: each fix brings back the previous complaint."""
    reviewed = [attempt for attempt in attempts if attempt.feedback]
    states = [(attempt.score, attempt.feedback) for attempt in reviewed]
    start = len(states)
    while start > 2 and states[start - 1] == states[start - 3] != states[start - 2]:
        start -= 1
    if len(states) - start < 2:
        return None
    which = attempts_phrase(attempt.index for attempt in reviewed[start - 2 :])
    return Judgement("oscillating", f"The reviews of {which} alternate between two.", reviewed[start].index)


def scored_attempts(attempts: Sequence[Attempt]) -> list[tuple[int, float]]:
    return [(attempt.index, attempt.score) for attempt in attempts if attempt.score is not None]


def first_best(scored: Sequence[tuple[int, float]]) -> tuple[int, float]:
    """The first attempt that reached the top score, and that score."""
    top = max(score for _, score in scored)
    return next(index for index, score in scored if score >= top - SCORE_EPSILON), top


def _last_score_is_best(attempts: Sequence[Attempt]) -> bool:
    scores = [score for _, score in scored_attempts(attempts)]
    return len(scores) > 1 and scores[-1] > max(scores[:-1]) + SCORE_EPSILON


def _by_scores(attempts: Sequence[Attempt]) -> Judgement | None:
    scored = scored_attempts(attempts)
    if len(scored) < 2:
        return None
    (first_index, first), (last_index, last) = scored[0], scored[-1]
    if _last_score_is_best(attempts):
        return Judgement(
            "improving",
            f"The score rose from {score_phrase(first)} in attempt {first_index}"
            f" to {score_phrase(last)} in attempt {last_index}, its best so far.",
        )
    best_index, top = first_best(scored)
    if last < top - SCORE_EPSILON:
        return Judgement(
            "regressing",
            f"Attempt {best_index} was the best ({score_phrase(top)}),"
            f" and attempt {last_index} ended at {score_phrase(last)}.",
            best_index + 1,
        )
    after = attempts_phrase(range(best_index + 1, last_index + 1)).capitalize()
    return Judgement(
        "churning",
        f"{after} did not beat attempt {best_index}'s score of {score_phrase(top)}.",
        best_index + 1,
    )


def _by_rejections(attempts: Sequence[Attempt]) -> Judgement:
    failed = [attempt for attempt in attempts if attempt.result is False]
    if failed and may_have_passed_unseen(attempts):
        rejected = attempts_phrase(attempt.index for attempt in failed).capitalize()
        return Judgement(
            "unknown",
            f"{rejected} failed, and the trace does not show whether attempt {attempts[-1].index} passed."
            " Marking the critic settles that: @rt.critique, with parse= if its reply is free text.",
        )
    if len(failed) >= 2:
        subject = attempts_phrase(attempt.index for attempt in failed).capitalize()
        compared = sum(attempt.output is not None for attempt in failed) >= 2
        detail = "although the output changed" if compared else "with too few outputs recorded to compare"
        how = (
            " That is inferred from the loop's going on."
            if any(attempt.inferred for attempt in failed)
            else ""
        )
        return Judgement("churning", f"{subject} failed, {detail}.{how}", failed[1].index)
    if len(attempts) == 1:
        return Judgement("unknown", f"There is only one attempt{', and it failed' if failed else ''}.")
    if failed or scored_attempts(attempts):
        return Judgement("unknown", "Only one attempt has a review that can be compared.")
    return Judgement("unknown", "No attempt repeats another, and no review says pass, fail or a score.")

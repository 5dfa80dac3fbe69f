"""What reports need to know of one episode besides its summary, as plain values and arrays.

`report`, `compare` and `check` read nothing else, so any store with a row for each episode can serve them.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeVar

from reflectrace.analysis.totals import billed_requests, busy_seconds, purpose, purpose_inside, total
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.model import Attempt, Episode, Kind, Step
from reflectrace.text.similarity import is_complaint, likeness, same_text

T = TypeVar("T")

# The order of the arrays by kind. `other` has the requests that stand alone, and the agent's own time.
KINDS: tuple[Kind, ...] = ("generate", "plan", "critique", "reflect", "memory", "tool", "other")
REFLECTIVE: tuple[Kind, ...] = ("critique", "reflect", "memory")
# The value of `watched` for an episode that gave up: it counts as failed at every later attempt.
NEVER_PASSES = 2**31


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    """Unknown is None. Tokens and costs are known only where those of every request are."""

    # The model that made the most drafts.
    model: str | None
    # False for an imported log, whose times only keep its order.
    timed: bool
    # `guided`: a retry had a reflection or real feedback. `reasoned`: the drafting model used reasoning tokens.
    guided: bool
    reasoned: bool
    # Of the first attempt, and of the one that the episode ended with. A crash before any review is a failure.
    first_passed: bool | None
    passed: bool | None
    # Nothing judged the draft that it ended with. That is no pass, whatever came before, but it may have been one.
    unjudged: bool
    first_score: float | None
    score: float | None
    best_score: float | None
    # The first attempt that passed, and the last attempt up to which we know whether one had (0 for none).
    passed_at: int | None
    watched: int
    # The pass came from `rt.outcome()` but earlier failures only from the critic, so those may have been right too.
    judge_changed: bool
    # By attempt. A score is carried forward until the next. A reflection is charged to the attempt after it.
    standing_scores: Sequence[float | None]
    score_gains: Sequence[float | None]
    attempt_tokens: Sequence[float | None]
    attempt_costs: Sequence[float | None]
    # By `KINDS`.
    kind_tokens: Sequence[float | None]
    kind_costs: Sequence[float | None]
    kind_seconds: Sequence[float | None]
    # Of attempts with an outcome: revisions of wrong and of right answers, and the critic's decisions.
    wrong_revised: int
    fixed: int
    right_revised: int
    broken: int
    approvals: int
    false_approvals: int
    rejections: int
    false_rejections: int
    # Failures that left a lesson and were retried, and those of them that the retry repeated.
    wrote_lesson: bool
    lessons_tried: int
    relapses: int


def facts_of(episode: Episode) -> Facts:
    attempts, tree = episode.attempts, Tree(episode.steps)
    requests = billed_requests(tree)
    served = [(request, purpose(tree, request)) for request in requests]
    drafting = [request for request, kind in served if kind not in (*REFLECTIVE, "tool")]
    models = Counter(request.model for request in drafting or requests if request.model)
    timed = not any(attr.UNTIMED in step.attributes for step in episode.steps)
    returned = [attempt for attempt in attempts if same_text(attempt.output, episode.output)]
    scores = [score for score in episode.scores if score is not None]
    passed = _latest(attempt.result for attempt in (*attempts, *returned))
    broke_off = episode.status in ("error", "interrupted")
    crashed = passed is None and broke_off
    unjudged = _ends_unjudged(attempts, returned) and (bool(passed) or not broke_off)
    passed_at = next((attempt.index for attempt in attempts if attempt.result), None)
    standing = list(accumulate(episode.scores, _carry_forward))
    last = len(attempts)
    charged = [min(last, (request.attempt or 1) + (kind == "reflect")) - 1 for request, kind in served]
    attempt_tokens, attempt_costs = _split_usage(episode, requests, charged, last)
    kinds = [_kind_index(kind) for _, kind in served]
    kind_tokens, kind_costs = _split_usage(episode, requests, kinds, len(KINDS))
    revisions = Counter((old.correct, new.correct) for old, new in pairwise(attempts))
    decisions = Counter((attempt.passed, attempt.correct) for attempt in attempts)
    writes = [use for use in episode.lessons if use.operation in ("write", "update")]
    relapses = _relapses(attempts, {tree.by_id[use.step].attempt for use in writes})
    return Facts(
        model=max(models, key=models.__getitem__, default=None),
        timed=timed,
        guided=any(attempt.reflection or is_complaint(attempt.feedback) for attempt in attempts[:-1]),
        reasoned=any(request.usage.reasoning_tokens for request in drafting),
        first_passed=False if crashed else attempts[0].result if attempts else None,
        passed=False if crashed or (unjudged and passed) else passed,
        unjudged=unjudged,
        first_score=attempts[0].score if attempts else None,
        score=_latest(attempt.score for attempt in (*attempts, *returned)),
        best_score=max(scores, default=None),
        passed_at=passed_at,
        watched=passed_at or _failed_through(episode),
        judge_changed=_judge_changed(attempts[: passed_at or 0]),
        standing_scores=standing,
        score_gains=[
            None if old is None or new is None else new - old
            for old, new in zip([None, *standing], episode.scores, strict=False)
        ],
        attempt_tokens=attempt_tokens,
        attempt_costs=attempt_costs,
        kind_tokens=kind_tokens,
        kind_costs=kind_costs,
        kind_seconds=[None] * len(KINDS) if episode.duration_s is None else _seconds_by_kind(tree),
        wrong_revised=revisions[False, True] + revisions[False, False],
        fixed=revisions[False, True],
        right_revised=revisions[True, True] + revisions[True, False],
        broken=revisions[True, False],
        approvals=decisions[True, True] + decisions[True, False],
        false_approvals=decisions[True, False],
        rejections=decisions[False, True] + decisions[False, False],
        false_rejections=decisions[False, True],
        wrote_lesson=bool(writes),
        lessons_tried=len(relapses),
        relapses=sum(relapses),
    )


def _latest(values: Iterable[T | None]) -> T | None:
    return next((value for value in reversed(list(values)) if value is not None), None)


def _ends_unjudged(attempts: Sequence[Attempt], returned: Sequence[Attempt]) -> bool:
    """A review of the same text in another attempt counts. A score counts in a loop with no pass or fail."""
    judged = [attempt for attempt in attempts if attempt.result is not None]
    judged = judged or [attempt for attempt in attempts if attempt.score is not None]
    numbers = {attempt.index for attempt in judged}
    drafted = [one for one in attempts if one.draft or one.output is not None or one.index in numbers]
    if not judged:
        return True
    final = (returned or drafted)[-1]
    return not any(attempt is final or same_text(attempt.output, final.output) for attempt in judged)


def _carry_forward(old: float | None, new: float | None) -> float | None:
    return old if new is None else new


def _judge_changed(up_to_a_pass: Sequence[Attempt]) -> bool:
    if len(up_to_a_pass) < 2:
        return False
    first, last = up_to_a_pass[0], up_to_a_pass[-1]
    return last.passed is None and first.passed is False and first.correct is not False


def _failed_through(episode: Episode) -> int:
    """The last attempt at which an episode that never passed counts as failing.

    After a cap, a crash or a timeout, later attempts are unknown. An episode that gave up early was probably
    hopeless, so it counts as failing from then on.
    """
    failed = max((attempt.index for attempt in episode.attempts if attempt.result is False), default=0)
    if not failed or episode.status != "ok":
        return failed
    about = {key for step in episode.steps if step.role == "episode" for key in step.attributes}
    advised, cap = attr.ADVISED_STOP in about, episode.max_attempts
    if cap is None:
        return NEVER_PASSES if advised else failed
    # A series below its cap may be waiting for its next call.
    return cap if episode.attempt_count < cap and (advised or attr.SERIES not in about) else failed


def _kind_index(kind: Kind) -> int:
    return KINDS.index("other" if kind == "llm" else kind)


def _split_usage(
    episode: Episode, requests: list[Step], places: list[int], size: int
) -> tuple[list[float | None], list[float | None]]:
    """Total the tokens and the costs in `size` buckets. `places` has the bucket of each request."""
    parts: list[list[Step]] = [[] for _ in range(size)]
    for request, place in zip(requests, places, strict=True) if size else ():
        parts[place].append(request)
    whole = episode.usage
    counted = whole.tokens is not None and not whole.tokens_partial
    priced = whole.cost_usd is not None and not whole.cost_partial
    if not counted and not priced:
        return [None] * size, [None] * size
    usages = [total(part) for part in parts]
    return (
        [(usage.tokens or 0) if counted else None for usage in usages],
        [(usage.cost_usd or 0.0) if priced else None for usage in usages],
    )


def _seconds_by_kind(tree: Tree) -> list[float]:
    """Add up each step's own time, excluding its children, under the kind of work that it was part of."""
    inside: dict[str | None, list[Step]] = {}
    for step in tree.order:
        inside.setdefault(step.parent, []).append(step)
    seconds = [0.0] * len(KINDS)
    served: dict[str | None, Kind] = {}
    for step in tree.order:
        kind = served[step.id] = purpose_inside(served.get(step.parent, "llm"), step.kind)
        if own := step.duration_s:
            own -= (busy_seconds(inside[step.id]) or 0) if step.id in inside else 0
            if own > 0:
                seconds[_kind_index(kind)] += own
    return seconds


def _relapses(attempts: Sequence[Attempt], with_lesson: set[int | None]) -> list[bool]:
    """For each failure with a lesson and a judged retry: whether that had the same output or complaint."""
    return [
        not new.result
        and bool(
            likeness(old.output, new.output)
            or (is_complaint(old.feedback) and likeness(old.feedback, new.feedback))
        )
        for old, new in pairwise(attempts)
        if old.index in with_lesson
        and old.result is False
        and new.result is not None
        and (old.output is not None or is_complaint(old.feedback))
    ]

"""Combine the critiques of one attempt into one review."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from reflectrace.core.numbers import mean
from reflectrace.model import Review, Step


def join_texts(texts: Iterable[str | None]) -> str | None:
    return "\n\n".join(text for text in texts if text) or None


def combined(reviews: Sequence[Review]) -> Review:
    """Any rejection rejects, and scores are averaged. If one review cannot be read, a pass becomes unknown."""
    if len(reviews) == 1:
        return reviews[0]
    votes = [review.passed for review in reviews if review.passed is not None]
    scores = [review.score for review in reviews if review.score is not None]
    unread = any(review.passed is None and review.score is None for review in reviews)
    dimensions: defaultdict[str, list[float]] = defaultdict(list)
    for review in reviews:
        for name, value in (review.scores or {}).items():
            dimensions[name].append(value)
    return Review(
        passed=None if not votes or (unread and all(votes)) else all(votes),
        score=mean(scores) if scores else None,
        scores={name: mean(values) for name, values in dimensions.items()} or None,
        feedback=join_texts(review.feedback for review in reviews),
    )


def review_of(critiques: Sequence[Step], loop_level: Sequence[Step] = ()) -> Review:
    """The combined review. A pass becomes unknown if another critic in `loop_level` broke down or is still running."""
    review = combined([review for critique in critiques if (review := critique.review)])
    if not review.passed:
        return review
    finished = {critique.name for critique in critiques}
    unfinished = any(
        step.kind == "critique" and not step.has_review and step.name not in finished for step in loop_level
    )
    return replace(review, passed=None) if unfinished else review


def effective_critiques(loop_level: Sequence[Step]) -> set[str]:
    """The ids of the finished critiques that count.

    In an attempt with no generate step, a critique is superseded if the same critic runs again after more work.
    """
    effective: set[str] = set()
    later, since_work = set[str](), set[str]()
    drafted = any(step.kind == "generate" for step in loop_level)
    for step in reversed(loop_level):
        if step.has_review:
            if drafted or step.name not in later:
                effective.add(step.id)
            since_work.add(step.name)
        elif step.kind in ("tool", "llm", "reflect"):
            later |= since_work
    return effective

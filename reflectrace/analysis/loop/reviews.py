"""The critiques of one attempt, as one review."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from reflectrace.model import Review, Step


def joined(texts: Iterable[str | None]) -> str | None:
    return "\n\n".join(text for text in texts if text) or None


def combined(reviews: Sequence[Review]) -> Review:
    """Any rejection rejects, and scores are averaged. A pass beside a review that cannot be read is no pass."""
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
        score=fmean(scores) if scores else None,
        scores={name: fmean(values) for name, values in dimensions.items()} or None,
        feedback=joined(review.feedback for review in reviews),
    )


def review_of(critiques: Sequence[Step], own: Sequence[Step] = ()) -> Review:
    """A critic among the attempt's `own` steps that raised, or still runs, might have rejected."""
    review = combined([review for critique in critiques if (review := critique.review)])
    heard = {critique.name for critique in critiques}
    silent = any(step.kind == "critique" and step.status != "ok" and step.name not in heard for step in own)
    return replace(review, passed=None) if silent and review.passed else review


def standing_critiques(own: Sequence[Step]) -> set[str]:
    """The finished critiques. Where the work is only actions, a critic's later word replaces its earlier one."""
    standing: set[str] = set()
    later, since_work = set[str](), set[str]()
    drafted = any(step.kind == "generate" for step in own)
    for step in reversed(own):
        if step.kind == "critique" and step.status == "ok":
            if drafted or step.name not in later:
                standing.add(step.id)
            since_work.add(step.name)
        elif step.kind in ("tool", "llm", "reflect"):
            later |= since_work
    return standing

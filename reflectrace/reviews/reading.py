"""The verdicts, scores and feedback found in a critique, before they are combined into a review."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias, TypeVar

from reflectrace.model import Review

T = TypeVar("T")

# Each verdict found is a vote. None is a verdict that was given and could not be read.
# It leaves the answer unknown, as a conflict does.
Votes: TypeAlias = frozenset[bool | None]
NO_VOTES: Votes = frozenset()


@dataclass(frozen=True, slots=True)
class Reading:
    # What the critic declared, and what only follows from its prose or its list of issues.
    stated: Votes = NO_VOTES
    implied: Votes = NO_VOTES
    score: float | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    feedback: tuple[str, ...] = ()

    @property
    def votes(self) -> Votes:
        return self.stated or self.implied

    def review(self, pass_at: float | None) -> Review:
        score = Review(score=self.score, scores=self.scores).score
        passed = unanimous(self.votes)
        if pass_at is not None and score is not None and unanimous(self.stated) is None:
            passed = score >= pass_at
        return Review(passed, score, self.scores or None, "\n".join(dict.fromkeys(self.feedback)) or None)


def unanimous(values: Iterable[T]) -> T | None:
    """The value that all of them have, or None if they differ."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def merged(readings: list[Reading]) -> Reading:
    """Combine the readings of a critique's parts, giving each the same weight."""
    return Reading(
        NO_VOTES.union(*(part.stated for part in readings)),
        NO_VOTES.union(*(part.implied for part in readings)),
        unanimous(part.score for part in readings if part.score is not None),
        {name: score for part in readings for name, score in part.scores.items()},
        tuple(text for part in readings for text in part.feedback),
    )


def lazy_pattern(source: str, flags: int = re.IGNORECASE) -> Callable[[], re.Pattern[str]]:
    """A pattern that is compiled at its first use, which keeps `import reflectrace` quick."""
    return cache(lambda: re.compile(source, flags))

"""Changed forks against unchanged ones from the same point: did the change make the difference?"""

from collections.abc import Sequence
from dataclasses import dataclass

from reflectrace.analysis.intervals import newcombe
from reflectrace.model import Episode


@dataclass(frozen=True, slots=True)
class Arm:
    """Forks that gave no pass or fail are among the ids, and in neither count."""

    episode_ids: tuple[str, ...]
    passed: int
    failed: int

    @property
    def rate(self) -> float | None:
        return self.passed / (self.passed + self.failed) if self.passed + self.failed else None


@dataclass(frozen=True, slots=True)
class Trial:
    changed: Arm
    unchanged: Arm
    # The changed pass rate less the unchanged one, and its 95% interval.
    difference: float | None
    interval: tuple[float, float] | None
    cost_usd: float | None


def trial_of(changed: Sequence[Episode], unchanged: Sequence[Episode]) -> Trial:
    new, old = _arm(changed), _arm(unchanged)
    costs = [episode.cost_usd for episode in (*changed, *unchanged)]
    cost = None if None in costs else sum(filter(None, costs), 0.0)
    if new.rate is None or old.rate is None:
        return Trial(new, old, None, None, cost)
    interval = newcombe(new.rate, new.passed + new.failed, old.rate, old.passed + old.failed)
    return Trial(new, old, new.rate - old.rate, interval, cost)


def _arm(episodes: Sequence[Episode]) -> Arm:
    results = [_passed(episode) for episode in episodes]
    return Arm(tuple(episode.id for episode in episodes), results.count(True), results.count(False))


def _passed(episode: Episode) -> bool | None:
    """By its last judged attempt. An outcome counts before a review, since a changed critic may only be kinder."""
    for attempt in reversed(episode.attempts):
        if attempt.correct is not None or attempt.passed is not None:
            return attempt.passed if attempt.correct is None else attempt.correct
    return None

"""Changed forks against unchanged ones from the same point: did the change make the difference?"""

from collections.abc import Sequence
from dataclasses import dataclass

from reflectrace.analysis.intervals import fisher_p, newcombe
from reflectrace.analysis.trials import ERROR_RATE, result_of
from reflectrace.model import Episode

# With fewer runs in each arm, not even all passes against none reach the error rate.
FEWEST_RUNS = 4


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
    # The changed pass rate less the unchanged one, and its 95% interval, which leaves out 0 only where the
    # exact test does.
    difference: float | None
    interval: tuple[float, float] | None
    cost_usd: float | None
    p_value: float | None = None


def trial_of(changed: Sequence[Episode], unchanged: Sequence[Episode]) -> Trial:
    costs = [episode.cost_usd for episode in (*changed, *unchanged)]
    cost = None if None in costs else sum(filter(None, costs), 0.0)
    return compared(_arm(changed), _arm(unchanged), cost)


def compared(new: Arm, old: Arm, cost_usd: float | None) -> Trial:
    if new.rate is None or old.rate is None:
        return Trial(new, old, None, None, cost_usd)
    new_size, old_size = new.passed + new.failed, old.passed + old.failed
    low, high = newcombe(new.rate, new_size, old.rate, old_size)
    p_value = fisher_p(new.passed, new_size, old.passed, old_size)
    if p_value > ERROR_RATE:
        # Newcombe's interval is approximate, and too narrow for a few runs.
        low, high = min(low, 0.0), max(high, 0.0)
    return Trial(new, old, new.rate - old.rate, (low, high), cost_usd, p_value)


def _arm(episodes: Sequence[Episode]) -> Arm:
    results = [result_of(episode)[0] for episode in episodes]
    return Arm(tuple(episode.id for episode in episodes), results.count(True), results.count(False))

"""What a way of stopping would have saved and lost, on runs that were not stopped."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import fsum

from reflectrace.analysis.intervals import wilson
from reflectrace.analysis.stopping.history import Run
from reflectrace.analysis.stopping.policy import Policy

# A run, and the number of failures after which it would have been stopped, if ever.
Stop = tuple[Run, int | None]


@dataclass(frozen=True, slots=True)
class Share:
    """`part` of `whole`, and a 95% interval for that share on other tasks like these."""

    part: float
    whole: float
    low: float
    high: float

    @property
    def value(self) -> float:
        return self.part / self.whole


@dataclass(frozen=True, slots=True)
class TradeOff:
    """A retry is futile when its episode never passes. A share of nothing is None."""

    retries_saved: Share | None
    tokens_saved: Share | None
    cost_saved: Share | None
    recoveries_lost: Share | None


def policy_stop(policy: Policy, run: Run) -> int | None:
    """Where `advise` would first say stop, given this policy and no limits."""
    agent = policy.agents.get(run.agent)
    if agent is None:
        return run.default_stop
    for features in run.features:
        if agent.chance(run.variant, features) < policy.threshold(agent):
            return features.failures
        if features.failures > agent.most_failures and features.failures in run.default_stops:
            return features.failures
    return None


def trade_off(stops: Iterable[Stop]) -> TradeOff:
    retries, tokens, cost, lost = (list[tuple[str, float, bool]]() for _ in range(4))
    for run, stop in stops:
        if run.recovered:
            lost.append((run.task, 1, stop is not None and stop <= len(run.features)))
            continue
        for failures_before, usage in enumerate(run.usage[1:], 1):
            skipped = stop is not None and stop <= failures_before
            retries.append((run.task, 1, skipped))
            tokens.append((run.task, usage.tokens or 0, skipped))
            cost.append((run.task, usage.cost_usd or 0, skipped))
    return TradeOff(_share(retries), _share(tokens), _share(cost), _share(lost))


def best_cap(runs: Sequence[Run], max_loss: float) -> int:
    """The lowest cap on attempts that keeps within `max_loss`. It is fitted to these same runs, so it is
    optimistic.
    """
    needed = sorted((len(run.features) + 1 for run in runs if run.recovered), reverse=True)
    return needed[int(max_loss * len(needed))] if needed else 1


def _share(items: Iterable[tuple[str, float, bool]]) -> Share | None:
    """Each item is a task, an amount, and whether that amount counts towards the part."""
    parts: dict[str, float] = {}
    wholes: dict[str, float] = {}
    count = Counter[bool]()
    for task, amount, counts in items:
        if amount > 0:
            parts[task] = parts.get(task, 0) + amount * counts
            wholes[task] = wholes.get(task, 0) + amount
            count[counts] += 1
    if not wholes:
        return None
    part, whole = fsum(parts.values()), fsum(wholes.values())
    return Share(part, whole, *wilson(part / whole, min(count.total(), _effective_size(parts, wholes))))


def _effective_size(parts: Mapping[str, float], wholes: Mapping[str, float]) -> float:
    """How many independent items would give the same variance: the runs of one task tend to go alike."""
    tasks, whole = len(wholes), fsum(wholes.values())
    share = fsum(parts.values()) / whole
    scatter = fsum(((parts[task] - share * wholes[task]) / whole) ** 2 for task in wholes)
    if tasks < 2 or scatter < 1e-12:
        return tasks
    return max(1, share * (1 - share) / scatter * (tasks - 1) / tasks)

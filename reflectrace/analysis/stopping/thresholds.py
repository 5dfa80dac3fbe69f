"""How low a chance is worth giving up on, within a limit on the recoveries lost: overall, and for each agent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import fsum, inf, sqrt

# The threshold aims this many standard errors below the limit, which then holds about four times in five.
MARGIN = 0.5
# An agent's history, as the number of its recoveries that the limit allows to be lost. From the first of these
# its forecasts must keep the limit. From the second, its counts are steady enough to check them against.
ALLOWED_FOR_FORECASTS, ALLOWED_FOR_COUNTS = 1, 2
# An agent's threshold is at most this many times the common one. Giving up on good chances saves next to nothing.
MOST_RAISED = 2

_Levels = defaultdict[float, float]


@dataclass(frozen=True, slots=True)
class Losses:
    """An agent's recoveries, keyed by the lowest forecast before each. A higher threshold would have lost them."""

    # By forecasts that had not seen the task, and by those of the policy itself.
    counted: _Levels = field(default_factory=lambda: defaultdict(float))
    in_sample: _Levels = field(default_factory=lambda: defaultdict(float))
    # The passes that the unseen forecasts expect, which is much steadier than a count of a few rare events.
    expected: _Levels = field(default_factory=lambda: defaultdict(float))

    @property
    def recoveries(self) -> float:
        return fsum(self.counted.values())


def thresholds(losses: Mapping[str | None, Losses], max_loss: float) -> tuple[float, dict[str | None, float]]:
    """The common threshold, and those of the agents that have the history for their own."""
    common = _pooled([(agent, inf) for agent in losses.values()], max_loss)
    ceilings = {
        name: min(_own(agent, max_loss), MOST_RAISED * common)
        for name, agent in losses.items()
        if max_loss * agent.recoveries >= ALLOWED_FOR_FORECASTS
    }
    # What one agent is kept from losing, others may use, each up to its own limit.
    raised = _pooled([(agent, ceilings.get(name, common)) for name, agent in losses.items()], max_loss)
    return common, {name: min(ceiling, max(common, raised)) for name, ceiling in ceilings.items()}


def _own(agent: Losses, max_loss: float) -> float:
    allowed = max_loss * agent.recoveries
    threshold = _highest_threshold(agent.expected.items(), allowed)
    if allowed < ALLOWED_FOR_COUNTS:
        return threshold
    # So small a count overrules the forecasts only where it is a standard error too high.
    return min(threshold, _highest_threshold(agent.counted.items(), allowed + sqrt(allowed)))


def _pooled(agents: list[tuple[Losses, float]], max_loss: float) -> float:
    """The highest threshold for all these agents together, where none goes above the ceiling given with it."""
    allowed = max_loss * fsum(agent.recoveries for agent, _ in agents)

    def highest(kind: str, most: float) -> float:
        levels = [
            (min(level, ceiling), lost if level < ceiling else 0.0)
            for agent, ceiling in agents
            for level, lost in getattr(agent, kind).items()
        ]
        return _highest_threshold(levels, most)

    return min(
        highest("expected", allowed - MARGIN * sqrt(allowed * (1 - max_loss))),
        # The actual counts keep the loss within the limit even if the model fits badly.
        highest("counted", allowed),
        highest("in_sample", allowed),
    )


def _highest_threshold(losses: Iterable[tuple[float, float]], allowed: float) -> float:
    """Halfway from the last level that fits to the first that does not, as a refit moves the levels a little."""
    lost = below = latest = 0.0
    for level, amount in sorted(losses):
        if level > latest:
            below, latest = latest, level
        lost += amount
        if lost > allowed:
            return (below + level) / 2 if below else 0.0
    return latest

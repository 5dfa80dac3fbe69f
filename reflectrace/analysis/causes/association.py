"""Whether something goes with being stuck, when stuck episodes have more attempts in which to show anything.

It is a log-rank test. At each failed attempt, it compares the stuck and the recovered episodes that got so far and
had not yet shown the thing. Episodes are compared within their variant.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import erfc, log, sqrt
from typing import NamedTuple

# Few episodes recover later than this, so later attempts have nothing to be compared with.
MOST_ROUNDS = 12


class Exposure(NamedTuple):
    """Episodes that had the same chances to show something."""

    variant: int
    stuck: bool
    # How many of their attempts did not pass.
    rounds: int


@dataclass(frozen=True, slots=True)
class Association:
    # How many times as likely a stuck episode's attempt is to bring it, pulled towards 1 where the counts are small.
    # None when it shows only in attempts that the other side never reached.
    ratio: float | None
    # The chance of so large an excess among the stuck, if there were none in truth.
    p: float


class Comparison:
    def __init__(self, exposures: Iterable[Exposure]) -> None:
        self._reached: Counter[tuple[int, int, bool]] = Counter()
        for (variant, stuck, rounds), count in Counter(exposures).items():
            for number in range(1, rounds + 1):
                self._reached[variant, number, stuck] += count

    def of(self, firsts: Mapping[tuple[Exposure, int], int]) -> Association:
        """`firsts` counts the episodes by the round in which they first showed the thing."""
        shown: defaultdict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0])
        earlier: Counter[tuple[int, int, bool]] = Counter()
        for ((variant, stuck, rounds), first), count in firsts.items():
            if 0 < first <= rounds:
                shown[variant, first][stuck] += count
                for number in range(first + 1, rounds + 1):
                    earlier[variant, number, stuck] += count
        observed = total = 0
        expected = variance = loose_variance = above = below = 0.0
        for (variant, number), (in_recovered, in_stuck) in shown.items():
            recovered_left, stuck_left = (
                self._reached[variant, number, side] - earlier[variant, number, side]
                for side in (False, True)
            )
            if not recovered_left or not stuck_left:
                continue
            size, events = recovered_left + stuck_left, in_recovered + in_stuck
            share = stuck_left / size
            observed, total, expected = observed + in_stuck, total + events, expected + events * share
            loose_variance += events * share * (1 - share)
            variance += events * share * (1 - share) * (size - events) / (size - 1)
            above, below = above + in_stuck * (1 - share), below + in_recovered * share
        if not total:
            return Association(None, 1)
        ratio = (above + 0.5) / (below + 0.5)
        # Half an episode is taken off, since the counts are whole and the curve that stands for them is not.
        excess = observed - 0.5 - expected
        if excess <= 0 or not variance:
            return Association(ratio, 1)
        # With few events the normal curve overstates a far tail, and the likelihood ratio does not.
        sides = ((observed - 0.5, expected), (total - observed + 0.5, total - expected))
        deviance = 2 * sum(count * log(count / mean) for count, mean in sides) * loose_variance / variance
        return Association(ratio, erfc(sqrt(max(0.0, min(excess**2 / variance, deviance)) / 2)) / 2)

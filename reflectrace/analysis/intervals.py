"""95% intervals for shares, means and ratios, from counts and sums alone."""

from dataclasses import dataclass
from math import comb, exp, hypot, inf, sqrt

Z_95 = 1.959963984540054
# Student's t for 1 to 5 degrees of freedom. From there on a series is right to four digits.
_FIRST_T = (12.7062047, 4.3026527, 3.1824463, 2.7764451, 2.5705818)
# A ratio gets no interval if that would span more than a factor of e to this power either way.
_WIDEST_LOG = 20


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure, its 95% interval, and how many things it was measured on. One value has no interval."""

    value: float
    low: float | None
    high: float | None
    n: int

    @property
    def sign(self) -> int:
        """1 or -1 when the whole interval is on that side of zero, and otherwise 0."""
        return 0 if self.low is None or self.high is None else (self.low > 0) - (self.high < 0)


@dataclass(frozen=True, slots=True)
class Sums:
    """Of `n` independent pairs (x, y). For a plain mean or rate, every y is 1."""

    n: int = 0
    x: float = 0
    y: float = 0
    xx: float = 0
    xy: float = 0
    yy: float = 0

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


def wilson(share: float, size: float) -> tuple[float, float]:
    pad = Z_95**2 / size
    centre = (share + pad / 2) / (1 + pad)
    half_width = sqrt(pad * share * (1 - share) + pad**2 / 4) / (1 + pad)
    return max(0.0, min(share, centre - half_width)), min(1.0, max(share, centre + half_width))


def newcombe(share: float, size: float, other: float, other_size: float) -> tuple[float, float]:
    """For `share - other`, of two independent samples. Unlike the textbook one, it holds at 0% and 100%."""
    (low, high), (other_low, other_high) = wilson(share, size), wilson(other, other_size)
    below, above = hypot(share - low, other_high - other), hypot(high - share, other - other_low)
    return share - other - below, share - other + above


def fisher_p(count: int, size: int, other: int, other_size: int) -> float:
    """Fisher's exact test of two rates, as twice the smaller tail. Its error rate holds at every size."""
    total = count + other
    ways = [comb(size, first) * comb(other_size, total - first) for first in range(min(size, total) + 1)]
    return min(1.0, 2 * min(sum(ways[: count + 1]), sum(ways[count:])) / sum(ways))


def t_95(degrees_of_freedom: int) -> float:
    if degrees_of_freedom <= len(_FIRST_T):
        return _FIRST_T[degrees_of_freedom - 1]
    z = Z_95
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / degrees_of_freedom**power for power, term in enumerate(terms, 1))


def rate(count: float, size: float) -> Estimate | None:
    """Of independent trials."""
    return Estimate(count / size, *wilson(count / size, size), round(size)) if size else None


def clustered_rate(sums: Sums) -> Estimate | None:
    """Of x successes in y trials an episode. Trials of one episode resemble each other, and count for less."""
    if not sums.y:
        return None
    share = sums.x / sums.y
    return Estimate(share, *wilson(share, effective_size(sums)), round(sums.y))


def effective_size(sums: Sums) -> float:
    """How many independent trials would tell as much. Where that cannot be seen, one for each episode."""
    share = sums.x / sums.y
    if sums.n < 2 or share in (0, 1):
        return sums.n
    variance = _squared_residuals(sums) / sums.y**2
    return min(sums.y, max(sums.n, share * (1 - share) / variance)) if variance else sums.y


def mean(sums: Sums, least: float = -inf, most: float = inf) -> Estimate | None:
    """The sum of x over that of y, with Student's interval, kept within what is possible."""
    if not sums.y:
        return None
    value = sums.x / sums.y
    if sums.n < 2:
        return Estimate(value, None, None, sums.n)
    half_width = _half_width(sums)
    return Estimate(value, max(least, value - half_width), min(most, value + half_width), sums.n)


def ratio(sums: Sums) -> Estimate | None:
    """Of two positive sums, such as dollars a pass. A few passes make it skewed, so the interval is of its log."""
    if sums.y <= 0:
        return None
    value = sums.x / sums.y
    if sums.n < 2 or value <= 0 or (spread := _half_width(sums) / value) > _WIDEST_LOG:
        return Estimate(value, None, None, sums.n)
    return Estimate(value, value / exp(spread), value * exp(spread), sums.n)


def paired_rates(differences: Sums, runs: float = 1) -> Estimate | None:
    """The mean difference of two rates, task by task, with `runs` runs behind each rate.

    Bonett and Price's interval: one made-up task that flips each way keeps it from shrinking to a point when
    few real ones do. Repeated runs leave less to chance, so those two tasks then differ by less.
    """
    if not differences.n:
        return None
    value, size = differences.x / differences.n, differences.n + 2
    centre = differences.x / size
    half_width = t_95(size - 1) * sqrt(max(0.0, (differences.xx + 2 / runs) / size - centre**2) / size)
    low, high = max(-1.0, min(value, centre - half_width)), min(1.0, max(value, centre + half_width))
    return Estimate(value, low, high, differences.n)


def _squared_residuals(sums: Sums) -> float:
    value = sums.x / sums.y
    return max(0.0, sums.xx - 2 * value * sums.xy + value * value * sums.yy)


def _half_width(sums: Sums) -> float:
    return t_95(sums.n - 1) * sqrt(_squared_residuals(sums) * (sums.n / (sums.n - 1))) / abs(sums.y)

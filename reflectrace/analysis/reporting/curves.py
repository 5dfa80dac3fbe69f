"""Figures by attempt number, and trends from episode to episode."""

from collections.abc import Iterator, Sequence
from math import sqrt

from reflectrace.analysis.intervals import Estimate, Sums, mean, rate, ratio, t_95, wilson
from reflectrace.analysis.reporting.figures import AttemptFigures
from reflectrace.analysis.reporting.tallies import Tally, Trend

# A trend is given per 100 episodes. With fewer than this, that would extrapolate too far.
FEWEST_FOR_TREND = 30
# Stop the pass curve when fewer episodes than this remain, and each would represent over ten that were cut short.
FEWEST_AT_RISK = 10


def by_attempt(tally: Tally) -> list[AttemptFigures]:
    figures = []
    # Episodes that have ended keep their last score: the mean of those still trying would be that of the worst.
    ended = Sums()
    for (index, (made, sums)), passed in zip(enumerate(tally.attempts, 1), pass_curve(tally), strict=True):
        figures.append(
            AttemptFigures(
                attempt=index,
                episodes=made,
                pass_rate=passed,
                pass_chance=rate(sums["chance"].x, sums["chance"].n),
                score=mean(sums["score"] + ended) if sums["score"].n else None,
                score_gain=mean(sums["score_gain"]),
                tokens=mean(sums["tokens"], least=0),
                cost_usd=mean(sums["cost"], least=0),
                cost_per_pass_usd=ratio(sums["cost_per_pass"]),
            )
        )
        ended += sums["last_score"]
    return figures


def pass_curve(tally: Tally) -> Iterator[Estimate | None]:
    """Kaplan and Meier's estimate of the share that has passed by each attempt.

    The interval is Wilson's on Peto's effective size. With nothing cut short, both are the plain ones.
    """
    judged = at_risk = tally.passed_at.total() + tally.unpassed_at.total()
    failing, size, seen, cut_short = 1.0, float(judged), False, 0
    for index, (_, sums) in enumerate(tally.attempts, 1):
        seen = seen or sums["chance"].n > 0
        if at_risk:
            size = at_risk / failing
            failing *= 1 - tally.passed_at[index] / at_risk
        too_few = at_risk < FEWEST_AT_RISK and at_risk * FEWEST_AT_RISK < cut_short
        if seen and not too_few and (at_risk or not failing):
            # Rounded, so that 16 of 50 is 0.32 here as it is everywhere else.
            share = round(1 - failing, 12)
            yield Estimate(share, *wilson(share, size), round(size))
        else:
            yield None
        at_risk -= tally.passed_at[index] + tally.unpassed_at[index]
        cut_short += tally.unpassed_at[index]


def slope_per_100(trends: Sequence[Trend]) -> Estimate | None:
    """Least squares within each variant, so that a better one run after a worse one is not taken for learning."""
    trends = [trend for trend in trends if trend.n >= FEWEST_FOR_TREND]
    n = sum(trend.n for trend in trends)
    xx = sum((trend.n**3 - trend.n) / 12 for trend in trends)
    xy = sum(trend.positions - trend.passes * (trend.n + 1) / 2 for trend in trends)
    yy = sum(trend.passes * (1 - trend.passes / trend.n) for trend in trends)
    freedom = n - len(trends) - 1
    if not yy:
        return None
    slope = xy / xx
    half_width = t_95(freedom) * sqrt(max(0.0, yy - slope * xy) / freedom / xx)
    return Estimate(100 * slope, 100 * (slope - half_width), 100 * (slope + half_width), n)

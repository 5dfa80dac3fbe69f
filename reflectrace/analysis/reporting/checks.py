"""Limits on a report's figures, for continuous integration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from reflectrace.analysis.intervals import Estimate
from reflectrace.analysis.reporting.figures import Case, Report
from reflectrace.analysis.reporting.tallies import Tally

Limit = Literal["max_stuck", "min_pass_rate", "max_cost", "max_reflection_share", "max_p95", "forbid"]

# A figure that equals its limit passes, even if floating-point error puts it slightly over.
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Check:
    """The fields are the keys of `check --json`. `passed` is None where the traces cannot tell."""

    name: Limit
    # For `forbid`, the kind of finding; its value is the number of episodes with one.
    limit: float | str
    value: float | None
    n: int
    passed: bool | None
    episodes: Sequence[Case] = ()


def run_checks(report: Report, tally: Tally, limits: Sequence[tuple[Limit, float | str]]) -> Iterator[Check]:
    for name, limit in limits:
        if isinstance(limit, str):
            found = report.findings.get(limit, 0)
            yield Check(name, limit, found, report.episodes, not found)
            continue
        value, n, complete = _measured(name, report, tally)
        if value is None:
            yield Check(name, limit, None, 0, None)
        elif (limit - value if name == "min_pass_rate" else value - limit) > _ROUNDING * limit:
            # Unjudged drafts count as no pass, but cannot break a limit that they might have kept.
            at_most = value + tally.sums["may_have_passed"].x / n
            undecided = name == "min_pass_rate" and limit - at_most <= _ROUNDING * limit
            yield Check(name, limit, value, n, None if undecided else False)
        else:
            yield Check(name, limit, value, n, complete or None)


def _measured(name: Limit, report: Report, tally: Tally) -> tuple[float | None, int, bool]:
    """The figure, its episodes, and whether it is more than a lower bound."""
    counts = tally.counts
    if name == "max_p95":
        return report.latency.p95_s, report.latency.n, True
    if name == "max_cost":
        # A partly unknown cost is a lower bound: it can fail the check, but cannot pass it.
        known = counts.finished_cost_usd
        value = None if known is None else known / counts.billed
        return value, counts.billed, tally.sums["cost"].n == counts.billed
    estimates: dict[Limit, Estimate | None] = {
        "max_stuck": report.stuck_rate,
        "min_pass_rate": report.pass_rate,
        "max_reflection_share": report.spend.reflection.tokens,
    }
    found = estimates[name]
    return (found.value, found.n, True) if found else (None, 0, False)

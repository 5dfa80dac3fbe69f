"""From the sums of a group of episodes to its report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from reflectrace.analysis.intervals import Estimate, Sums, clustered_rate, mean, rate, ratio
from reflectrace.analysis.reporting import sentences
from reflectrace.analysis.reporting.curves import by_attempt, slope_per_100
from reflectrace.analysis.reporting.facts import KINDS
from reflectrace.analysis.reporting.figures import Latency, Learning, Outcomes, Report, Shares, Spend
from reflectrace.analysis.reporting.tallies import Tally
from reflectrace.model import VERDICTS

# Where more attempts than this have no result, those that do are not typical: most of them ended the loop.
_MOST_UNJUDGED = 0.1


def make_report(
    tally: Tally, budget_s: float | None = None, *, by: Sequence[str] = (), by_result: bool = False
) -> Report:
    """`by` are the keys that the episodes are also grouped by. `by_result`: a filter chose them by how they went."""
    counts, sums = tally.counts, tally.sums
    # A loop with scores only has no pass rate, although its crashes would make one of 0%.
    passing = _rate(sums["passed"]) if counts.judged else None
    firsts_known = passing and sums["first_passed"].n >= (1 - _MOST_UNJUDGED) * passing.n
    few_unjudged = passing and sums["may_have_passed"].x <= _MOST_UNJUDGED * passing.n
    report = Report(
        episodes=counts.episodes,
        running=counts.running,
        verdicts={name: tally.verdicts[name] for name in VERDICTS if tally.verdicts[name]},
        findings=dict(sorted(tally.findings.items(), key=lambda item: (-item[1], item[0]))),
        passed_by_attempt=list(accumulate(tally.passed_at[n] for n in range(1, len(tally.attempts) + 1))),
        first_pass_rate=_rate(sums["first_passed"]) if firsts_known else None,
        pass_rate=passing,
        unjudged=round(sums["unjudged"].x),
        stuck_rate=_rate(sums["stuck"]),
        score=mean(sums["score"]),
        score_gain=mean(sums["score_gain"]),
        attempts=mean(sums["attempts"], least=0),
        by_attempt=by_attempt(tally),
        spend=_spend(tally, gain_known=bool(firsts_known and few_unjudged) and not by_result),
        outcomes=Outcomes(
            wrong_to_right=clustered_rate(sums["wrong_to_right"]),
            right_to_wrong=clustered_rate(sums["right_to_wrong"]),
            false_approvals=clustered_rate(sums["false_approvals"]),
            false_rejections=clustered_rate(sums["false_rejections"]),
        ),
        learning=Learning(
            pass_rate_per_100=slope_per_100(tally.trends["passed"]) if few_unjudged else None,
            first_pass_rate_per_100=slope_per_100(tally.trends["first_passed"]) if firsts_known else None,
            same_failure=clustered_rate(sums["same_failure"]),
            task_fails_again=clustered_rate(tally.fails_again),
        ),
        latency=Latency(
            n=sums["latency"].n,
            p50_s=counts.p50_s,
            p95_s=counts.p95_s,
            budget_s=budget_s,
            within_budget=_rate(sums["within_budget"]),
        ),
    )
    summary = sentences.summary(report, tally, by_result=by_result)
    return replace(report, summary=list(summary), notes=list(sentences.notes(report, tally, by)))


def _rate(sums: Sums) -> Estimate | None:
    return rate(sums.x, sums.n)


def _spend(tally: Tally, *, gain_known: bool) -> Spend:
    counts, sums = tally.counts, tally.sums
    return Spend(
        tokens=counts.tokens,
        tokens_partial=counts.tokens_partial,
        cost_usd=counts.cost_usd,
        cost_partial=counts.cost_partial,
        stuck_tokens=counts.stuck_tokens,
        stuck_cost_usd=counts.stuck_cost_usd,
        cost_per_episode_usd=mean(sums["cost"], least=0),
        cost_per_extra_pass_usd=ratio(sums["cost_per_extra_pass"]) if gain_known else None,
        passes_per_usd=ratio(sums["passes_per_usd"]) if counts.judged else None,
        reflection=_shares(sums, "reflection"),
        by_kind={kind: _shares(sums, kind) for kind in KINDS},
    )


def _shares(sums: Mapping[str, Sums], kind: str) -> Shares:
    tokens, cost, time = (mean(sums[f"{kind}_{what}"], 0, 1) for what in ("tokens", "costs", "seconds"))
    return Shares(tokens=tokens, cost=cost, time=time)

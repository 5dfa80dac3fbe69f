"""From the sums of a group of episodes to its report."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate

from reflectrace.analysis.intervals import Estimate, Sums, clustered_rate, mean, rate, ratio
from reflectrace.analysis.reporting import sentences
from reflectrace.analysis.reporting.curves import by_attempt, slope_per_100
from reflectrace.analysis.reporting.facts import KINDS
from reflectrace.analysis.reporting.figures import Latency, Learning, Outcomes, Report, Shares, Spend
from reflectrace.analysis.reporting.tallies import Tally
from reflectrace.model import VERDICTS

# Where more first attempts than this have no result, those that do are mostly the ones that ended at once.
_MOST_UNJUDGED_FIRSTS = 0.1


def make_report(tally: Tally, budget_s: float | None = None) -> Report:
    counts, sums = tally.counts, tally.sums
    # A loop with scores only has no pass rate, although its crashes would make one of 0%.
    passing = _rate(sums["passed"]) if counts.judged else None
    firsts_known = passing and sums["first_passed"].n >= (1 - _MOST_UNJUDGED_FIRSTS) * passing.n
    report = Report(
        episodes=counts.episodes,
        running=counts.running,
        verdicts={name: tally.verdicts[name] for name in VERDICTS if tally.verdicts[name]},
        findings=dict(sorted(tally.findings.items(), key=lambda item: (-item[1], item[0]))),
        passed_by_attempt=list(accumulate(tally.passed_at[n] for n in range(1, len(tally.attempts) + 1))),
        first_pass_rate=_rate(sums["first_passed"]) if firsts_known else None,
        pass_rate=passing,
        stuck_rate=_rate(sums["stuck"]),
        score=mean(sums["score"]),
        score_gain=mean(sums["score_gain"]),
        attempts=mean(sums["attempts"], least=0),
        by_attempt=by_attempt(tally),
        spend=_spend(tally, gain_known=bool(firsts_known)),
        outcomes=Outcomes(
            wrong_to_right=clustered_rate(sums["wrong_to_right"]),
            right_to_wrong=clustered_rate(sums["right_to_wrong"]),
            false_approvals=clustered_rate(sums["false_approvals"]),
            false_rejections=clustered_rate(sums["false_rejections"]),
        ),
        learning=Learning(
            pass_rate_per_100=slope_per_100(tally.trends["passed"]) if passing else None,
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
    return replace(
        report, summary=list(sentences.summary(report, tally)), notes=list(sentences.notes(report, tally))
    )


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

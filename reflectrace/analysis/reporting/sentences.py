"""What a report says in words: its answer, and what the data cannot support."""

from collections.abc import Iterator, Sequence

from reflectrace.analysis.intervals import mean, ratio
from reflectrace.analysis.reporting.figures import Report
from reflectrace.analysis.reporting.tallies import Tally
from reflectrace.analysis.reporting.wording import (
    count_of,
    ordinal,
    percent,
    score,
    tenths,
    whole,
    with_interval,
)
from reflectrace.text.phrases import counted, money

# No advice rests on fewer episodes or tries than this: 0 of 10 still allows a rate of 28%.
FEWEST_FOR_ADVICE = 10
# Below this, an interval on a rate near a half is more than 30 points wide.
FEW_EPISODES = 30
# Retries that rescue less than one episode in twenty have gained nothing to speak of.
NEGLIGIBLE_GAIN = 0.05
# With this many runs per task or more, warn that the runs are not independent.
REPEATED_RUNS = 2


def summary(report: Report, tally: Tally, *, by_result: bool) -> Iterator[str]:
    if report.episodes == report.running:
        yield "No episode has finished yet." if report.episodes else "There are no episodes."
        return
    yield from _selected(report) if by_result else _gain(report, tally)
    yield from _unjudged(report, tally)
    if not by_result and (changed := tally.sums["judge_changed"].x):
        yield (
            f"That may overstate the gain: in {counted(changed, 'episode')} the pass is the outcome of an unreviewed"
            " attempt, and the attempts that the critic failed before it may have been right too."
        )
    if not by_result:
        yield from _where_gains_end(report)
    yield from _discarded_best(report, tally)
    yield from _price(report)
    if (wrong := report.outcomes.false_approvals) and wrong.value:
        yield f"A pass is not proof: {count_of(wrong)} approved answers with a known outcome proved wrong."
    yield from _stuck(report)
    if not by_result:
        yield from _reasoning_model_warning(tally)


def _selected(report: Report) -> Iterator[str]:
    yield "The filter picks episodes by how they went, so they cannot show whether reflection pays."
    if final := report.pass_rate:
        yield f"{count_of(final)} passed ({percent(final.value)})."


def _unjudged(report: Report, tally: Tally) -> Iterator[str]:
    if (final := report.pass_rate) and (count := tally.sums["may_have_passed"].x):
        yield (
            f"{counted(count, 'episode')} ended on an unjudged draft, which counts as no pass. The pass rate is"
            f" {percent(final.value)} if every such draft fails, and {percent(final.value + count / final.n)}"
            " if every one passes."
        )
    elif count := tally.sums["earlier_score"].x:
        yield f"{counted(count, 'episode')} ended on an unjudged draft: the score is that of an earlier one."


def _gain(report: Report, tally: Tally) -> Iterator[str]:
    counts, first, final, gain = tally.counts, report.first_pass_rate, report.pass_rate, report.score_gain
    subject = "Reflection" if counts.guided * 2 >= counts.retried else "Retrying"
    if not counts.retried:
        passing = f" {count_of(final)} passed ({percent(final.value)})." if final else ""
        yield f"No episode made a second attempt, so there is no reflection to judge.{passing}"
        return
    effort = _effort(report, tally)
    if mixed := bool(counts.guided and counts.plain_setups):
        subject = "Retrying, with or without reflection,"
    if first and final:
        yield _change(subject, first.value, final.value, tally.sums["may_have_passed"].x / final.n, effort)
    elif final:
        yield (
            f"{count_of(final)} episodes passed ({percent(final.value)}). Their first attempts were not judged,"
            " so what the retries added to that is unknown."
        )
    if not gain and not final:
        yield "No first attempt has a pass, a fail or a score, so whether reflection pays is unknown."
    # Agents may score on different scales, so give their pooled mean only if there is no pass rate.
    elif gain and (not first or counts.scored_agents <= 1):
        start = tally.sums["first_score"].x / tally.sums["first_score"].n
        before, after = score(start), score(start + gain.value)
        unchanged = before == after
        change = f"at {after}" if unchanged else f"from {before} to {after}"
        if not first:
            verb = "leaves" if unchanged else {1: "raises", -1: "lowers", 0: "moves"}[gain.sign]
            sentence = f"{subject} {verb} the mean score {change} {effort}"
        else:
            sentence = f"The mean score {'stays' if unchanged else 'goes'} {change}"
        yield f"{sentence}." if gain.sign or unchanged else f"{sentence}, which chance could explain."
    if mixed:
        yield (
            f"That is not the effect of reflection: {counts.plain_setups:,} of the {counts.setups:,} agents or"
            " variants here never reflected."
        )


def _change(subject: str, first: float, final: float, unjudged: float, effort: str) -> str:
    """`unjudged` is the share of episodes that may or may not add to the `final` pass rate."""
    before, after, at_most = percent(first), percent(final), percent(final + unjudged)
    if unjudged and final <= first <= final + unjudged + 1e-9:
        return (
            f"Whether the retries gain is unknown: the pass rate goes from {before} to between {after}"
            f" and {at_most} {effort}."
        )
    if before == after and first != final:
        before, after = f"{first:.1%}", f"{final:.1%}"
    if unjudged:
        after = f"at least {after}" if final > first else f"at most {at_most}"
    verb = "lifts" if final > first else "lowers"
    change = f"{verb} the pass rate from {before} to" if before != after else "leaves the pass rate at"
    return f"{subject} {change} {after} {effort}."


def _effort(report: Report, tally: Tally) -> str:
    effort = f"for {tenths(report.attempts.value if report.attempts else 1)} times the attempts"
    for name in ("cost", "tokens"):
        # Only where it is known of them all: the sentence is about one set of episodes.
        if (times := ratio(tally.sums[f"{name}_times"])) and times.n >= tally.counts.billed:
            return f"{effort} and {tenths(times.value)} times the {name}"
    return effort


def _where_gains_end(report: Report) -> Iterator[str]:
    if report.first_pass_rate:
        gains = [row.pass_chance for row in report.by_attempt]
        gained = [number for number, gain in enumerate(gains, 1) if gain and gain.value]
        sentence = "Attempts after the {} recovered nothing in {:,} tries."
    elif report.score_gain and report.score_gain.sign > 0:
        gains = [row.score_gain for row in report.by_attempt]
        gained = [number for number, gain in enumerate(gains, 1) if gain and gain.sign > 0]
        sentence = "No attempt after the {} clearly raised the score, in {:,} tries."
    else:
        return
    if gained and (tries := sum(gain.n for gain in gains[gained[-1] :] if gain)) >= FEWEST_FOR_ADVICE:
        yield sentence.format(ordinal(gained[-1]), tries)


def _discarded_best(report: Report, tally: Tally) -> Iterator[str]:
    if report.pass_rate and (lost := tally.sums["lost_pass"].x):
        kept = percent(report.pass_rate.value + lost / report.pass_rate.n)
        kept = f"at least {kept}" if tally.sums["may_have_passed"].x else kept
        yield f"{counted(lost, 'episode')} passed and then ended on a failure: stopping at a pass would give {kept}."
    elif not report.pass_rate and report.score and (below := tally.sums["below_best"].x):
        best = score(tally.sums["best_score"].x / tally.sums["best_score"].n)
        yield f"{counted(below, 'episode')} ended below the best score reached: keeping the best would give {best}."


def _price(report: Report) -> Iterator[str]:
    each, share = report.spend.cost_per_extra_pass_usd, report.spend.reflection.tokens
    if each and each.value:
        yield f"Each extra pass costs {with_interval(each, money)}."
    if share and share.value:
        yield f"Critique, reflection and memory take {percent(share.value)} of the tokens."


def _stuck(report: Report) -> Iterator[str]:
    stuck, spend = report.stuck_rate, report.spend
    if stuck and stuck.value:
        if spend.stuck_cost_usd:
            amount, partial = money(spend.stuck_cost_usd), spend.cost_partial
        else:
            amount, partial = f"{spend.stuck_tokens or 0:,} tokens", spend.tokens_partial
        spent = f", and spent {'at least ' if partial else ''}{amount} from there on"
        yield f"{count_of(stuck)} episodes got stuck{spent if spend.stuck_cost_usd or spend.stuck_tokens else ''}."


def _reasoning_model_warning(tally: Tally) -> Iterator[str]:
    passes, scores = (mean(tally.sums[f"reasoned_{name}"]) for name in ("gain", "score_gain"))
    retried = max(estimate.n if estimate else 0 for estimate in (passes, scores))
    gained = (passes and passes.value >= NEGLIGIBLE_GAIN) or (scores and scores.sign > 0)
    if retried >= FEWEST_FOR_ADVICE and not gained:
        yield (
            f"Warning: {retried:,} episodes added reflection to a model that already spends reasoning tokens,"
            " and it brought no clear gain. Try that model with one attempt."
        )


def notes(report: Report, tally: Tally, by: Sequence[str]) -> Iterator[str]:
    counts, finished = tally.counts, report.episodes - report.running
    if counts.setups > 1:
        missing = ",".join(key for key in ("agent", "variant") if key not in by)
        remedy = f"{'Adding ' if by else ''}--by {missing}" if missing else "The table of groups"
        yield f"This pools {counts.setups:,} agents or variants. {remedy} keeps them apart."
    if counts.scored_agents > 1:
        yield f"The scores come from {counts.scored_agents:,} agents, whose scales may differ."
    if 0 < finished < FEW_EPISODES:
        yield f"With {counted(finished, 'finished episode')}, the intervals are wide: read them before the figures."
    if counts.tasks and counts.episodes >= REPEATED_RUNS * counts.tasks:
        yield (
            f"The episodes repeat {counted(counts.tasks, 'task')}. The intervals take each as independent,"
            " and are too narrow for tasks not yet seen."
        )
    if counts.running:
        yield (
            f"Still running: {counted(counts.running, 'episode')}, counted in the verdicts, the totals and the"
            " passes by attempt only."
        )
    if report.pass_rate and (unjudged := finished - report.pass_rate.n):
        yield f"Left out of the pass rates: {counted(unjudged, 'episode')} with no pass or fail."
    if report.score and not report.pass_rate:
        yield "The reviews have scores only. Give the critique pass_at= to get pass rates."
    if cut := sum(count for index, count in tally.unpassed_at.items() if index < len(tally.attempts)):
        yield (
            f"Cut short by a lower cap, a crash, a missing review or the clock: {counted(cut, 'episode')}."
            " The pass rate by attempt assumes that they would have gone on like the others. The counts do not."
        )
    priced = report.spend.cost_per_episode_usd
    if (unpriced := counts.billed - (priced.n if priced else 0)) > 0:
        yield (
            f"Left out of the cost rates: {counted(unpriced, 'episode')} with a request of unknown cost."
            " rt.configure(prices=) gives a model its price."
        )
    if counts.untimed:
        yield f"Left out of latency and trends: {whole(counts.untimed)} imported without times."
    if counts.guided and report.pass_rate and counts.setups == 1:
        yield "Plain retries also recover some failures. To tell the two apart, use `reflectrace compare`."

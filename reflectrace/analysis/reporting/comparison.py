"""Two variants, task by task. The fields are the keys of `compare --json`, and are never removed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from reflectrace.analysis.intervals import Estimate, Sums, mean, paired_rates
from reflectrace.analysis.reporting.sentences import FEW_EPISODES
from reflectrace.analysis.reporting.tallies import Flip, Pairing
from reflectrace.analysis.reporting.wording import interval, percent, points, score, tenths
from reflectrace.core.display import ShownInNotebooks
from reflectrace.text.phrases import counted, money, quoted


@dataclass(frozen=True, slots=True)
class Contrast:
    """Means over the tasks for which both variants have the measure. The difference is B less A."""

    a: float
    b: float
    difference: Estimate
    # False where unjudged drafts, or a filter on how episodes went, could account for the difference.
    settled: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class VariantComparison(ShownInNotebooks):
    a: str
    b: str
    summary: Sequence[str] = ()
    notes: Sequence[str] = ()
    tasks: int
    pass_rate: Contrast | None
    # The share of runs whose last draft nothing judged. None of them counts as a pass.
    unjudged: Contrast | None = None
    first_pass_rate: Contrast | None
    # Where the variants have different caps: the lower one, and the pass rate within it.
    shared_cap: int | None
    pass_rate_within_cap: Contrast | None
    score: Contrast | None
    attempts: Contrast | None
    tokens: Contrast | None
    cost_usd: Contrast | None
    duration_s: Contrast | None
    # How many tasks B passed more often than A, and less often; and some of each.
    gained: int
    lost: int
    flipped: Sequence[Flip]


def make_comparison(a: str, b: str, pairing: Pairing, *, by_result: bool = False) -> VariantComparison:
    """`by_result`: a filter chose the episodes by how they went."""
    runs = pairing.runs / 2 / pairing.paired
    judged = bool(pairing.a.judged and pairing.b.judged)

    def rates(name: str) -> Contrast | None:
        left, right, differences = pairing.sums[name]
        return _contrast(left, right, paired_rates(differences, runs) if judged else None)

    def means(name: str) -> Contrast | None:
        left, right, differences = pairing.sums[name]
        return _contrast(left, right, mean(differences))

    unjudged_a, unjudged_b, _ = (sums.x for sums in pairing.sums["unjudged"])

    def allowing(contrast: Contrast | None, against_b: float, against_a: float) -> Contrast | None:
        """The amounts are the most that unjudged drafts could take from each side's lead, over all tasks."""
        if contrast is None or not (by_result or against_a or against_b):
            return contrast
        found = contrast.difference
        lead = (found.low or 0) * found.n - against_b, -(found.high or 0) * found.n - against_a
        return replace(contrast, settled=not by_result and max(lead) > 0)

    # An unjudged draft has an earlier one's score, and its own could be any that was seen.
    seen = [end for side in (pairing.a, pairing.b) for end in (side.lowest_score, side.highest_score)]
    ends = [end for end in seen if end is not None] or [0]
    score_swing = (max(ends) - min(ends)) * (unjudged_a + unjudged_b)
    comparison = VariantComparison(
        a=a,
        b=b,
        tasks=pairing.paired,
        pass_rate=allowing(rates("passed"), unjudged_a, unjudged_b),
        unjudged=rates("unjudged") if judged else means("unjudged"),
        first_pass_rate=rates("first_passed"),
        shared_cap=pairing.shared_cap,
        pass_rate_within_cap=rates("within_cap"),
        score=allowing(means("score"), score_swing, score_swing),
        attempts=means("attempts"),
        tokens=means("tokens"),
        cost_usd=means("cost"),
        duration_s=means("latency"),
        gained=pairing.gained if judged else 0,
        lost=pairing.lost if judged else 0,
        flipped=pairing.flips if judged else (),
    )
    summary, notes = list(_summary(comparison)), list(_notes(comparison, pairing))
    if by_result:
        notes.insert(0, "The filter picks episodes by how they went, which biases every difference.")
    return replace(comparison, summary=summary, notes=notes)


def _contrast(a: Sums, b: Sums, difference: Estimate | None) -> Contrast | None:
    return Contrast(a.x / a.n, b.x / b.n, difference) if difference else None


def _summary(found: VariantComparison) -> Iterator[str]:
    a, b = quoted(found.a), quoted(found.b)
    if passing := found.pass_rate:
        verdict = {
            1: f"{b} passes more tasks than {a}",
            -1: f"{b} passes fewer tasks than {a}",
            0: f"There is no clear difference in pass rate between {b} and {a}",
        }[passing.difference.sign]
        if passing.settled:
            yield f"{verdict}: {_rates(passing)}."
        else:
            yield f"Which variant is better is unknown. The known passes of {b} and {a} are {_rates(passing)}."
    if (unjudged := found.unjudged) and (unjudged.a or unjudged.b) and (result := passing or found.score):
        counts = "counts as no pass" if passing else "has the score of an earlier one"
        yield (
            f"The last draft is unjudged in {percent(unjudged.b)} of the runs of {b} and {percent(unjudged.a)}"
            f" of {a}, and {counts}. That {'cannot reverse' if result.settled else 'could change'} the result."
        )
    if passing:
        yield f"Of {counted(passing.difference.n, 'task')}, {b} gained {found.gained:,} and lost {found.lost:,}."
    if within := found.pass_rate_within_cap:
        yield f"Within the {counted(found.shared_cap or 0, 'attempt')} that both were allowed, it is {_rates(within)}."
    if scores := found.score:
        verdict = {1: "higher", -1: "lower", 0: "not clearly different"}[scores.difference.sign]
        verdict = verdict if scores.settled else "not known to differ"
        yield f"The mean score of {b} is {verdict}: {score(scores.b)} against {score(scores.a)}."
    if not passing and not scores:
        yield "No task has a pass, a fail or a score under both variants, so only their effort can be compared."
    if attempts := found.attempts:
        cost = found.cost_usd
        costs = f", and costs {money(cost.b)} against {money(cost.a)}" if cost else ""
        yield f"{b} makes {tenths(attempts.b)} attempts a task against {tenths(attempts.a)}{costs}."


def _rates(rates: Contrast) -> str:
    change = f"{points(rates.difference.value)} points (95% interval {interval(rates.difference, points)})"
    return f"{percent(rates.b)} against {percent(rates.a)}, {change}"


def _notes(found: VariantComparison, pairing: Pairing) -> Iterator[str]:
    if found.tasks < FEW_EPISODES:
        yield f"With {counted(found.tasks, 'task')}, only a large difference can show."
    if (first := found.first_pass_rate) and first.difference.sign:
        yield "The variants differ at the first attempt already, so the gap is not all the work of their retries."
    if pairing.runs > 2 * found.tasks:
        yield f"The {pairing.runs:,} runs are averaged task by task, and each task counts once."
    for name, side, alone in ((found.a, pairing.a, pairing.only_a), (found.b, pairing.b, pairing.only_b)):
        if alone:
            yield f"Left out: {counted(alone, 'task')} that only {quoted(name)} finished."
        if side.running:
            yield f"Left out: {counted(side.running, 'episode')} of {quoted(name)} still running."

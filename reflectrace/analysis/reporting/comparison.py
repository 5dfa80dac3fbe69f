"""Two variants, task by task. The fields are the keys of `compare --json`, and are never removed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from reflectrace.analysis.intervals import Estimate, Sums, mean, paired_rates
from reflectrace.analysis.reporting.sentences import FEW_EPISODES
from reflectrace.analysis.reporting.tallies import Flip, Pairing
from reflectrace.analysis.reporting.wording import interval, percent, points, score, tenths
from reflectrace.text.phrases import counted, money, quoted


@dataclass(frozen=True, slots=True)
class Contrast:
    """Means over the tasks for which both variants have the measure. The difference is B less A."""

    a: float
    b: float
    difference: Estimate


@dataclass(frozen=True, slots=True, kw_only=True)
class VariantComparison:
    a: str
    b: str
    summary: Sequence[str] = ()
    notes: Sequence[str] = ()
    tasks: int
    pass_rate: Contrast | None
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


def make_comparison(a: str, b: str, pairing: Pairing) -> VariantComparison:
    runs = pairing.runs / 2 / pairing.paired
    judged = bool(pairing.a.judged and pairing.b.judged)

    def rates(name: str) -> Contrast | None:
        left, right, differences = pairing.sums[name]
        return _contrast(left, right, paired_rates(differences, runs) if judged else None)

    def means(name: str) -> Contrast | None:
        left, right, differences = pairing.sums[name]
        return _contrast(left, right, mean(differences))

    comparison = VariantComparison(
        a=a,
        b=b,
        tasks=pairing.paired,
        pass_rate=rates("passed"),
        first_pass_rate=rates("first_passed"),
        shared_cap=pairing.shared_cap,
        pass_rate_within_cap=rates("within_cap"),
        score=means("score"),
        attempts=means("attempts"),
        tokens=means("tokens"),
        cost_usd=means("cost"),
        duration_s=means("latency"),
        gained=pairing.gained if judged else 0,
        lost=pairing.lost if judged else 0,
        flipped=pairing.flips if judged else (),
    )
    return replace(comparison, summary=list(_summary(comparison)), notes=list(_notes(comparison, pairing)))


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
        yield f"{verdict}: {_rates(passing)}."
        yield f"Of {counted(passing.difference.n, 'task')}, {b} gained {found.gained:,} and lost {found.lost:,}."
    if within := found.pass_rate_within_cap:
        yield f"Within the {counted(found.shared_cap or 0, 'attempt')} that both were allowed, it is {_rates(within)}."
    if scores := found.score:
        verdict = {1: "higher", -1: "lower", 0: "not clearly different"}[scores.difference.sign]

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

"""The sections of `report`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reflectrace.analysis.intervals import Estimate, rate
from reflectrace.analysis.reporting import wording
from reflectrace.analysis.reporting.curves import FEWEST_FOR_TREND
from reflectrace.analysis.reporting.figures import Case, Report
from reflectrace.analysis.reporting.wording import percent, points, whole, with_interval
from reflectrace.model import VERDICTS
from reflectrace.render import marks
from reflectrace.render.document.parts import (
    Cell,
    Drawing,
    Paragraph,
    Part,
    Row,
    Section,
    Table,
    amount,
    bar,
    closing,
    faint,
    figure,
    from_trace,
    id_cell,
    opening,
    verdict_cell,
)
from reflectrace.render.episode.listing import task_name
from reflectrace.render.report.attempts import attempt_parts, group_parts
from reflectrace.render.report.causes import top_cause_parts
from reflectrace.text.phrases import counted, money

# The titles of the sections that the UI draws itself, as rows to choose from.
VERDICTS_AND_FINDINGS, CASES = "How the loops went", "Costliest stuck episodes"
# A kind of step with less than this of the tokens, the cost and the time gets no row.
_NEGLIGIBLE = 0.005


def report_sections(report: Report, scope: str = "", diffs: Sequence[Drawing] = ()) -> list[Section]:
    """`scope` says which episodes were chosen. What the traces cannot tell is gathered in one section."""
    sections = [opening("Does reflection pay?", _facts(report, scope), report.summary)]
    if report.groups:
        sections.append(Section(f"By {' and '.join(report.groups[0].group)}", list(group_parts(report))))
    optional = (
        (
            "Attempt by attempt" + (", all together" if report.groups else ""),
            attempt_parts(report),
            "Passes and scores by attempt: no attempt was reviewed.",
        ),
        ("Where it goes", _spend(report), "Tokens and cost: no model request was recorded with its usage."),
        (
            "Against the outcome",
            _outcomes(report),
            "Whether critics and revisions were right: that takes rt.outcome().",
        ),
        (VERDICTS_AND_FINDINGS, _verdicts(report), ""),
        ("Why they get stuck", top_cause_parts(report.causes), ""),
        (CASES, _stuck(report, diffs), ""),
        ("Learning over time", _learning(report), ""),
        ("Latency", _latency(report), "Latency: no episode has real times."),
    )
    unknown = []
    for title, made, why_not in optional:
        if parts := list(made):
            sections.append(Section(title, parts))
        elif why_not:
            unknown.append(why_not)
    if report.learning.pass_rate_per_100 is None:
        unknown.append(
            f"A trend in the pass rate: that takes {FEWEST_FOR_TREND} episodes of a variant with real times,"
            " both passes and failures, and few unjudged results."
        )
    sections += closing(report.notes)
    if unknown:
        sections.append(
            Section("Not in these traces", [Paragraph(gap, "dim", listed=True) for gap in unknown])
        )
    return sections


def _facts(report: Report, scope: str) -> str:
    spend = report.spend
    facts = [
        scope,
        counted(report.episodes, "episode"),
        f"{report.running:,} running" if report.running else "",
    ]
    if spend.tokens is not None:
        facts.append(marks.lower_bound(counted(spend.tokens, "token"), spend.tokens_partial))
    if spend.cost_usd is not None:
        facts.append(marks.lower_bound(money(spend.cost_usd), spend.cost_partial))
    return " · ".join([*filter(None, facts), "brackets hold 95% intervals"])


def _spend(report: Report) -> Iterator[Part]:
    spend = report.spend
    rows = []
    for kind, shares in spend.by_kind.items():
        estimates = (shares.tokens, shares.cost, shares.time)
        if any(estimate and estimate.value >= _NEGLIGIBLE for estimate in estimates):
            drawn = bar(shares.tokens or shares.time, marks.KIND_STYLES[kind])
            rows.append([Cell(kind), drawn, *map(figure, estimates)])
    if rows:
        yield Table(["step", "", "tokens", "cost", "time"], rows, words=["step"], spare=["", "time"]).filled()
        sizes = {name: getattr(spend.reflection, name) for name in ("tokens", "cost", "time")}
        known = ", ".join(f"{estimate.n:,} for {name}" for name, estimate in sizes.items() if estimate)
        missing = " and ".join(name for name, estimate in sizes.items() if not estimate)
        yield faint(f"Episodes measured: {known}." + (f" Unknown: {missing}." if missing else ""))
    prices = (
        ("Cost per episode", spend.cost_per_episode_usd, money),
        ("Cost per extra pass", spend.cost_per_extra_pass_usd, money),
        ("Passes per dollar", spend.passes_per_usd, _passes),
    )
    listed = [
        [Cell(name), figure(price, form), Cell(whole(price.n))] for name, price, form in prices if price
    ]
    if listed:
        yield Table(["price", "value", "episodes"], listed, words=["price"])
    lead = "Spent after loops got stuck"
    if spend.stuck_cost_usd and spend.cost_usd:
        share = percent(spend.stuck_cost_usd / spend.cost_usd)
        yield Paragraph(f"{lead}: {money(spend.stuck_cost_usd)}, {share} of the known cost.")
    elif spend.stuck_tokens and spend.tokens:
        share = percent(spend.stuck_tokens / spend.tokens)
        yield Paragraph(f"{lead}: {spend.stuck_tokens:,} tokens, {share} of those known.")


def _passes(count: float) -> str:
    return whole(count) if count >= 100 else f"{count:.3g}"


def _rates(heading: str, rates: Sequence[tuple[Cell, Estimate | None, str]]) -> Table:
    rows: list[Row] = [
        [name, bar(entry, colour), figure(entry), Cell(wording.count_of(entry) if entry else "none to count")]
        for name, entry, colour in rates
    ]
    return Table([heading, "", "share", "count"], rows, words=[heading], spare=[""])


def _outcomes(report: Report) -> Iterator[Part]:
    found = report.outcomes
    rates = [
        (Cell("Wrong, and a revision fixed it"), found.wrong_to_right, "green"),
        (Cell("Right, and a revision broke it"), found.right_to_wrong, "red"),
        (Cell("Approved, but wrong"), found.false_approvals, "red"),
        (Cell("Rejected, but right"), found.false_rejections, "yellow"),
    ]
    if any(entry for _, entry, _ in rates):
        yield _rates("answer", rates)
        yield faint(
            "Each is a share of the answers that its first word describes, among those with an outcome."
        )


def _verdicts(report: Report) -> Iterator[Part]:
    verdicts = [
        (verdict_cell(name), rate(report.verdicts[name], report.episodes), marks.VERDICT_MARKS[name][1])
        for name in VERDICTS
        if name in report.verdicts
    ]
    findings = [
        (Cell(kind), rate(count, report.episodes), "yellow") for kind, count in report.findings.items()
    ]
    yield from (_rates(name, rows) for name, rows in (("verdict", verdicts), ("finding", findings)) if rows)


def _stuck(report: Report, diffs: Sequence[Drawing]) -> Iterator[Part]:
    if report.costliest_stuck:
        yield case_table(report.costliest_stuck)
        yield faint("Open one with: reflectrace diff ID")
        yield from (replace(diff, unfolded=not index) for index, diff in enumerate(diffs))


def case_table(cases: Sequence[Case]) -> Table:
    rows = [
        [
            id_cell(case.id),
            verdict_cell(case.verdict),
            from_trace(task_name(case.task, case.question), 60),
            Cell(f"{case.stuck_at} of {case.attempt_count}" if case.stuck_at else ""),
            amount(case.stuck_tokens, whole),
            amount(case.stuck_cost_usd, money),
        ]
        for case in cases
    ]
    headings = ["id", "verdict", "task", "stuck at", "tokens since", "cost since"]
    return Table(headings, rows, words=headings[:3], spare=["tokens since", "stuck at"]).filled()


def _learning(report: Report) -> Iterator[Part]:
    found = report.learning
    for name, trend in (
        ("pass rate", found.pass_rate_per_100),
        ("first-attempt pass rate", found.first_pass_rate_per_100),
    ):
        if trend:
            verb = {1: "is rising", -1: "is falling", 0: "shows no clear trend"}[trend.sign]
            change = with_interval(trend, points, " points")
            yield Paragraph(f"The {name} {verb}: {change} per 100 episodes, over {trend.n:,}.")
    rates = [
        (Cell("The retry fails the same way"), found.same_failure, "red"),
        (Cell("The task's next runs fail at first"), found.task_fails_again, "red"),
    ]
    if known := [entry for entry in rates if entry[1]]:
        yield _rates("after a lesson was written", known)


def _latency(report: Report) -> Iterator[Part]:
    found = report.latency
    if found.n:
        p50, p95 = marks.duration(found.p50_s), marks.duration(found.p95_s)
        yield Paragraph(f"p50 {p50}, p95 {p95}, over {counted(found.n, 'episode')}.")
    if within := found.within_budget:
        share = with_interval(within, percent)
        yield Paragraph(f"Within {found.budget_s:g} s: {share}, {wording.count_of(within)}.")

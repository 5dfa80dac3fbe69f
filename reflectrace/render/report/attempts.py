"""The parts of `report` that follow the attempts: of the whole, of its groups, and of one stuck episode."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from reflectrace.analysis.diff import diff_attempts
from reflectrace.analysis.intervals import rate
from reflectrace.analysis.reporting.figures import AttemptFigures, Report
from reflectrace.analysis.reporting.wording import (
    count_of,
    percent,
    score,
    signed,
    tenths,
    whole,
    with_interval,
)
from reflectrace.model import VERDICTS, Episode
from reflectrace.render import marks
from reflectrace.render.diff.comparison import render_comparison
from reflectrace.render.document.parts import (
    Cell,
    Chart,
    Drawing,
    Paragraph,
    Part,
    Row,
    Series,
    Table,
    amount,
    bar,
    faint,
    figure,
    from_trace,
)
from reflectrace.render.episode.listing import SHORT_ID, task_name
from reflectrace.render.text import one_line
from reflectrace.text.phrases import counted, money

# A longer loop has a row for each of its first attempts, and for the last.
_MOST_ROWS = 15
_MOST_CHARTED = 100
# As many as there are colours to tell their lines apart. Up to so many groups also have their attempts listed.
_MOST_LINES = 6
_DIFF_WIDTH, _DIFF_LINES = 126, 70


def attempt_parts(report: Report) -> Iterator[Part]:
    attempts = report.by_attempt
    shown = attempts if len(attempts) <= _MOST_ROWS else [*attempts[: _MOST_ROWS - 1], attempts[-1]]
    yield from _charts([("all", report)])
    if passing := any(attempt.pass_rate for attempt in attempts):
        yield _pass_table(shown, report.passed_by_attempt)
    if final := report.pass_rate:
        apart = f" Unjudged: {report.unjudged:,}." if report.unjudged else ""
        yield faint(
            f"In the end, {count_of(final)} finished episodes passed: {with_interval(final, percent)}.{apart}"
        )
    if scored := any(attempt.score for attempt in attempts):
        yield _score_table(shown, with_costs=not passing)
        yield faint(
            "An episode that has ended keeps its last score. The gain is of those that made the attempt."
        )
    if (passing or scored) and len(shown) < len(attempts):
        yield faint(f"--json has all {len(attempts):,} attempts.")


def _price(attempt: AttemptFigures, attempts: Sequence[AttemptFigures]) -> Cell:
    if any(other.cost_usd for other in attempts):
        return amount(attempt.cost_usd, money)
    return amount(attempt.tokens, whole)


def _price_heading(attempts: Sequence[AttemptFigures]) -> str:
    return "cost each" if any(attempt.cost_usd for attempt in attempts) else "tokens each"


def _pass_table(attempts: Sequence[AttemptFigures], passed: Sequence[int]) -> Table:
    rows: list[Row] = [
        [
            Cell(whole(attempt.attempt)),
            bar(attempt.pass_rate, "green"),
            figure(attempt.pass_rate, style="bold"),
            Cell(whole(passed[attempt.attempt - 1])),
            Cell(count_of(attempt.pass_chance) if attempt.pass_chance else marks.UNKNOWN),
            figure(attempt.pass_chance),
            _price(attempt, attempts),
            amount(attempt.cost_per_pass_usd, money),
        ]
        for attempt in attempts
    ]
    price = _price_heading(attempts)
    headings = ["attempt", "", "passed so far", "count", "new passes", "chance", price, "per pass"]
    return Table(headings, rows, spare=["chance", "count", price, "per pass", "new passes"]).filled()


def _score_table(attempts: Sequence[AttemptFigures], *, with_costs: bool) -> Table:
    means = [attempt.score for attempt in attempts if attempt.score]
    scale = min(0, *(mean.value for mean in means)), max(0, *(mean.high or mean.value for mean in means))
    rows: list[Row] = [
        [
            Cell(whole(attempt.attempt)),
            bar(attempt.score, "blue", scale),
            figure(attempt.score, score, "bold"),
            figure(attempt.score_gain, signed(score)),
            Cell(whole(made.n) if (made := attempt.score_gain or attempt.score) else ""),
            _price(attempt, attempts) if with_costs else Cell(),
        ]
        for attempt in attempts
    ]
    headings = ["attempt", "", "mean score", "gain", "episodes", _price_heading(attempts)]
    return Table(headings, rows, spare=["episodes", ""]).filled()


def _charts(named: Sequence[tuple[str, Report]]) -> Iterator[Chart]:
    for title, field, formatter in (("Passed so far", "pass_rate", percent), ("Mean score", "score", score)):
        lines = [
            Series(name, [getattr(attempt, field) for attempt in report.by_attempt[:_MOST_CHARTED]])
            for name, report in named
        ]
        if any(sum(map(bool, line.points)) > 1 for line in lines):
            yield Chart(title, lines, formatter, shares=field == "pass_rate")


def group_name(report: Report) -> str:
    return one_line("/".join(value for value in report.group.values() if value), 60) or "(none)"


def group_parts(report: Report) -> Iterator[Part]:
    groups = report.groups
    if few := len(groups) <= _MOST_LINES:
        yield from _charts([(group_name(group), group) for group in groups])
    rows: list[Row] = [
        [
            from_trace(group_name(group)),
            Cell(whole(group.episodes)),
            figure(group.first_pass_rate),
            figure(group.pass_rate, style="bold"),
            bar(group.pass_rate, "green"),
            Cell(whole(group.unjudged) if report.unjudged else ""),
            Cell() if group.pass_rate else figure(group.score_gain, signed(score)),
            amount(group.attempts, tenths),
            figure(group.stuck_rate),
            amount(group.spend.cost_per_episode_usd, money),
        ]
        for group in groups
    ]
    headings = ["group", "episodes", "first attempt", "in the end", "", "unjudged", "score gain"]
    headings += ["attempts", "stuck", "cost each"]
    spare = ["", "stuck", "attempts", "cost each"]
    yield Table(headings, rows, words=["group"], spare=spare).filled()
    if few and any(group.pass_rate for group in groups):
        yield _curves_table(groups)
    yield from _counts_by_group("verdict", [name for name in VERDICTS if name in report.verdicts], groups)
    yield from _counts_by_group("finding", list(report.findings), groups)
    for group in groups:
        warnings = (sentence for sentence in group.summary if sentence.startswith("Warning"))
        yield from (Paragraph(f"{group_name(group)}: {sentence}", "yellow") for sentence in warnings)


def _counts_by_group(what: str, names: Sequence[str], groups: Sequence[Report]) -> Iterator[Table]:
    """Verdicts or findings: a row for each that a group has."""
    rows: list[Row] = []
    for group in groups:
        counts = group.verdicts if what == "verdict" else group.findings
        for position, name in enumerate(name for name in names if name in counts):
            label = Cell() if position else from_trace(group_name(group))
            share = figure(rate(counts[name], group.episodes))
            rows.append([label, Cell(name), share, Cell(f"{counts[name]:,} of {group.episodes:,}")])
    if rows:
        yield Table(["group", what, "share", "count"], rows, words=["group", what], spare=["count"])


def _curves_table(groups: Sequence[Report]) -> Table:
    count = min(_MOST_ROWS, max(len(group.by_attempt) for group in groups))
    numbers = [str(index + 1) for index in range(count)]
    rows: list[Row] = []
    for group in groups:
        shares = [amount(attempt.pass_rate, percent) for attempt in group.by_attempt]
        rows.append([from_trace(group_name(group)), *(shares + [Cell()] * count)[:count]])
    return Table(["passed by attempt", *numbers], rows, words=["passed by attempt"], spare=numbers[:0:-1])


def stuck_diff(episode: Episode) -> Drawing | None:
    """The diff of the attempt at which the loop got stuck against the one before it."""
    if not episode.stuck_at or not 1 < episode.stuck_at <= episode.attempt_count:
        return None
    comparison = diff_attempts(episode, episode.stuck_at - 1, episode.stuck_at)
    lines = render_comparison(comparison, width=_DIFF_WIDTH).lines
    if more := len(lines[_DIFF_LINES:]):
        lines = [*lines[:_DIFF_LINES], Text(f"⋯ {counted(more, 'more line')}", "dim")]
    task = one_line(task_name(episode.task, episode.question) or "", 80)
    return Drawing(f"{episode.id[:SHORT_ID]} · {task} · {episode.evidence}", lines)

"""The parts of `report` that follow the attempts: of the whole, of its groups, and of one stuck episode."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from reflectrace.analysis.diff import diff_attempts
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
from reflectrace.model import Episode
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
from reflectrace.render.episode.listing import SHORT_ID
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
    if passing := any(one.pass_rate for one in attempts):
        yield _pass_table(shown, report.passed_by_attempt)
    if final := report.pass_rate:
        yield faint(
            f"In the end, {count_of(final)} finished episodes passed: {with_interval(final, percent)}."
        )
    if scored := any(one.score for one in attempts):
        yield _score_table(shown, with_costs=not passing)
        yield faint(
            "An episode that has ended keeps its last score. The gain is of those that made the attempt."
        )
    if (passing or scored) and len(shown) < len(attempts):
        yield faint(f"--json has all {len(attempts):,} attempts.")


def _price(one: AttemptFigures, attempts: Sequence[AttemptFigures]) -> Cell:
    if any(other.cost_usd for other in attempts):
        return amount(one.cost_usd, money)
    return amount(one.tokens, whole)


def _price_heading(attempts: Sequence[AttemptFigures]) -> str:
    return "cost each" if any(one.cost_usd for one in attempts) else "tokens each"


def _pass_table(attempts: Sequence[AttemptFigures], passed: Sequence[int]) -> Table:
    rows: list[Row] = [
        [
            Cell(whole(one.attempt)),
            bar(one.pass_rate, "green"),
            figure(one.pass_rate, style="bold"),
            Cell(whole(passed[one.attempt - 1])),
            Cell(count_of(one.pass_chance) if one.pass_chance else marks.UNKNOWN),
            figure(one.pass_chance),
            _price(one, attempts),
            amount(one.cost_per_pass_usd, money),
        ]
        for one in attempts
    ]
    price = _price_heading(attempts)
    headings = ["attempt", "", "passed so far", "count", "new passes", "chance", price, "per pass"]
    return Table(headings, rows, spare=["chance", "count", price, "per pass", "new passes"]).filled()


def _score_table(attempts: Sequence[AttemptFigures], *, with_costs: bool) -> Table:
    means = [one.score for one in attempts if one.score]
    scale = min(0, *(one.value for one in means)), max(0, *(one.high or one.value for one in means))
    rows: list[Row] = [
        [
            Cell(whole(one.attempt)),
            bar(one.score, "blue", scale),
            figure(one.score, score, "bold"),
            figure(one.score_gain, signed(score)),
            Cell(whole(made.n) if (made := one.score_gain or one.score) else ""),
            _price(one, attempts) if with_costs else Cell(),
        ]
        for one in attempts
    ]
    headings = ["attempt", "", "mean score", "gain", "episodes", _price_heading(attempts)]
    return Table(headings, rows, spare=["episodes", ""]).filled()


def _charts(named: Sequence[tuple[str, Report]]) -> Iterator[Chart]:
    for title, field, spell in (("Passed so far", "pass_rate", percent), ("Mean score", "score", score)):
        lines = [
            Series(name, [getattr(one, field) for one in report.by_attempt[:_MOST_CHARTED]])
            for name, report in named
        ]
        if any(sum(map(bool, line.points)) > 1 for line in lines):
            yield Chart(title, lines, spell, shares=field == "pass_rate")


def group_name(report: Report) -> str:
    return one_line("/".join(value for value in report.group.values() if value), 60) or "(none)"


def group_parts(report: Report) -> Iterator[Part]:
    groups = report.groups
    if few := len(groups) <= _MOST_LINES:
        yield from _charts([(group_name(one), one) for one in groups])
    rows: list[Row] = [
        [
            from_trace(group_name(one)),
            Cell(whole(one.episodes)),
            figure(one.first_pass_rate),
            figure(one.pass_rate, style="bold"),
            bar(one.pass_rate, "green"),
            Cell() if one.pass_rate else figure(one.score_gain, signed(score)),
            amount(one.attempts, tenths),
            figure(one.stuck_rate),
            amount(one.spend.cost_per_episode_usd, money),
        ]
        for one in groups
    ]
    headings = [
        "group",
        "episodes",
        "first attempt",
        "in the end",
        "",
        "score gain",
        "attempts",
        "stuck",
        "cost each",
    ]
    spare = ["", "stuck", "attempts", "cost each"]
    yield Table(headings, rows, words=["group"], spare=spare).filled()
    if few and any(one.pass_rate for one in groups):
        yield _curves_table(groups)
    for one in groups:
        warnings = (said for said in one.summary if said.startswith("Warning"))
        yield from (Paragraph(f"{group_name(one)}: {said}", "yellow") for said in warnings)


def _curves_table(groups: Sequence[Report]) -> Table:
    count = min(_MOST_ROWS, max(len(one.by_attempt) for one in groups))
    numbers = [str(at + 1) for at in range(count)]
    rows: list[Row] = []
    for one in groups:
        shares = [amount(attempt.pass_rate, percent) for attempt in one.by_attempt]
        rows.append([from_trace(group_name(one)), *(shares + [Cell()] * count)[:count]])
    return Table(["passed by attempt", *numbers], rows, words=["passed by attempt"], spare=numbers[:0:-1])


def stuck_diff(episode: Episode) -> Drawing | None:
    """The attempt from which the loop brought nothing, against the one before."""
    if not episode.stuck_at or not 1 < episode.stuck_at <= episode.attempt_count:
        return None
    comparison = diff_attempts(episode, episode.stuck_at - 1, episode.stuck_at)
    lines = render_comparison(comparison, width=_DIFF_WIDTH).lines
    if more := len(lines[_DIFF_LINES:]):
        lines = [*lines[:_DIFF_LINES], Text(f"⋯ {counted(more, 'more line')}", "dim")]
    return Drawing(
        f"{episode.id[:SHORT_ID]} · {one_line(episode.task or '', 80)} · {episode.evidence}", lines
    )

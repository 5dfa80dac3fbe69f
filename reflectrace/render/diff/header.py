"""The top of a diff: the two sides, what moved between them, and what the agent was told in between."""

from collections.abc import Callable, Iterator, Sequence

from reflectrace.analysis.diff.comparison import Comparison, Side
from reflectrace.render import marks
from reflectrace.render.diff.notes import draw_notes
from reflectrace.render.diff.page import Page
from reflectrace.render.diff.points import points_tally
from reflectrace.render.diff.wrap import Styled, cells, parts_of
from reflectrace.render.text import one_line, safe
from reflectrace.text.phrases import money, score_phrase

# A header with fewer lines than this leaves out the figures that do not fit beside the scores.
_ROOMY_HEIGHT = 10
_SEPARATOR = ("  ·  ", "dim")


def side_name(side: Side) -> str:
    return f"episode {safe(side.episode.id[:8])}" if side.index is None else f"attempt {side.index}"


def draw_header(
    page: Page, comparison: Comparison, *, fold: bool, height: int | None, with_notes: bool
) -> None:
    """With a `height`, it is for a screen: it keeps to about that many lines, and counts the points."""
    left, right = comparison.left, comparison.right
    page.write([*_name_and_result(left), ("  →  ", "dim"), *_name_and_result(right)])
    results = [*_labels(left, right), *_scores(left, right)]
    if height and comparison.points:
        results.append([("points ", "dim"), *points_tally(comparison.points)])
    spending = list(_spending(left, right))
    if height and height < _ROOMY_HEIGHT:
        # What was spent gets no line of its own.
        facts = list(_fact_lines([*results, *spending], page.width))
        facts = facts[: max(1, len(list(_fact_lines(results, page.width))))]
    else:
        facts = [*_fact_lines(results, page.width), *_fact_lines(spending, page.width)]
    for line in facts:
        page.write(line)
    if comparison.between and with_notes:
        page.write([])
        draw_notes(page, comparison, fold, height and max(1, height - len(page.lines)))


def _name_and_result(side: Side) -> list[Styled]:
    parts, final, episode = [(side_name(side), "bold")], side.final, side.episode
    if side.index is None:
        parts += [
            (" ", ""),
            *parts_of(marks.episode_mark(episode)),
            (" ", ""),
            *parts_of(marks.attempt_signs(episode)),
        ]
        parts += [(" (but wrong)", "red")] if marks.is_wrong_pass(final) else []
    elif marks.is_wrong_pass(final):
        parts.append((" ! passed, but wrong", "red"))
    elif final.result is not None:
        parts.append((" ✓ passed", "green") if final.result else (" ✗ failed", "red"))
    if final.passed is False and final.correct:
        parts.append((" (but correct)", "yellow"))
    if any(map(marks.is_inferred, side.attempts)):
        parts.append((" (inferred)", "italic"))
    if episode.damaged:
        parts.append((" (damaged)", "red"))
    return parts


def _fact_lines(facts: Sequence[list[Styled]], width: int) -> Iterator[list[Styled]]:
    """As many on a line as fit, so that none is split."""
    line: list[Styled] = []
    for fact in facts:
        if line and cells([*line, _SEPARATOR, *fact]) > width:
            yield line
            line = []
        line += [_SEPARATOR, *fact] if line else fact
    if line:
        yield line


def _labels(left: Side, right: Side) -> Iterator[list[Styled]]:
    for label in ("agent", "variant", "task"):
        old, new = getattr(left.episode, label), getattr(right.episode, label)
        if old != new:
            names = (one_line(name or marks.UNKNOWN, 40) for name in (old, new))
            yield [(f"{label} ", "dim"), (" → ".join(names), "")]


def _scores(left: Side, right: Side) -> Iterator[list[Styled]]:
    old, new = left.final.scores or {}, right.final.scores or {}
    dimensions = [(one_line(name, 40), old.get(name), new.get(name)) for name in {**old, **new}]
    for name, before, after in (("score", left.final.score, right.final.score), *dimensions):
        if before is not None or after is not None:
            yield _before_and_after(name, before, after, score_phrase, higher_is_better=True)


def _spending(left: Side, right: Side) -> Iterator[list[Styled]]:
    a, b = left.usage, right.usage
    if a.tokens is not None or b.tokens is not None:
        partial = (a.tokens_partial, b.tokens_partial)
        yield _before_and_after("tokens", a.tokens, b.tokens, "{:,}".format, partial=partial)
    if a.cost_usd is not None or b.cost_usd is not None:
        partial = (a.cost_partial, b.cost_partial)
        yield _before_and_after("cost", a.cost_usd, b.cost_usd, money, partial=partial)
    if left.duration_s is not None or right.duration_s is not None:
        yield _before_and_after("time", left.duration_s, right.duration_s, marks.duration)


def _before_and_after(
    name: str,
    before: float | None,
    after: float | None,
    formatter: Callable[[float], str],
    *,
    higher_is_better: bool = False,
    partial: tuple[bool, bool] = (False, False),
) -> list[Styled]:
    """The difference is left out where either figure is unknown, or only a lower bound."""
    old, new = (
        marks.UNKNOWN if value is None else marks.lower_bound(formatter(value), bound)
        for value, bound in zip((before, after), partial, strict=True)
    )
    parts = [(f"{name} ", "dim"), (f"{old} → {new}", "")]
    if before is not None and after is not None and before != after and not any(partial):
        size = formatter(abs(after - before))
        style = "dim" if not higher_is_better else "green" if after > before else "red"
        parts += [] if size.startswith("<") else [(f" ({'+' if after > before else '-'}{size})", style)]
    return parts

"""The top of a diff: the two sides, what moved between them, and what the agent was told in between."""

from collections.abc import Callable, Iterator, Sequence

from rich.text import Text

from reflectrace.analysis.diff.comparison import Comparison, Note, Side
from reflectrace.core.values import is_hidden
from reflectrace.render import marks
from reflectrace.render.diff.content import HIDDEN_TEXT
from reflectrace.render.diff.page import Page
from reflectrace.render.diff.wrap import Styled, cells
from reflectrace.render.text import one_line, safe
from reflectrace.text.phrases import attempts_phrase, money, score_phrase

# Folded, a critique or reflection takes this many lines, and this many of them are shown.
NOTE_HEIGHT = 12
MOST_NOTES = 4
_NOTE_STYLES = {"critique": "yellow", "reflection": "magenta", "lesson": "cyan"}
_SEPARATOR = ("  ·  ", "dim")


def side_name(side: Side) -> str:
    return f"episode {safe(side.episode.id[:8])}" if side.index is None else f"attempt {side.index}"


def draw_header(page: Page, comparison: Comparison, *, fold: bool) -> None:
    left, right = comparison.left, comparison.right
    page.write([*_name_and_result(left), ("  →  ", "dim"), *_name_and_result(right)])
    _write_facts(page, [*_labels(left, right), *_scores(left, right)])
    _write_facts(page, list(_spending(left, right)))
    if comparison.between:
        page.write([])
        _draw_notes(page, comparison, fold)


def _name_and_result(side: Side) -> list[Styled]:
    parts = [(side_name(side), "bold")]
    if side.index is None:
        parts += [(" ", ""), *_parts(marks.verdict_mark(side.episode.verdict))]
        parts += [(" ", ""), *_parts(marks.result_marks(side.episode.results))]
    elif side.final.result is not None:
        parts.append((" ✓ passed", "green") if side.final.result else (" ✗ failed", "red"))
    if side.final.passed is not None and side.final.correct not in (None, side.final.passed):
        parts.append((" (but correct)" if side.final.correct else " (but not correct)", "yellow"))
    return parts


def _parts(text: Text) -> list[Styled]:
    return [(text.plain[span.start : span.end], str(span.style)) for span in text.spans]


def _write_facts(page: Page, facts: Sequence[list[Styled]]) -> None:
    """As many on a line as fit, so that none is split."""
    line: list[Styled] = []
    for fact in facts:
        if line and cells([*line, _SEPARATOR, *fact]) > page.width:
            page.write(line)
            line = []
        line += [_SEPARATOR, *fact] if line else fact
    if line:
        page.write(line)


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


def _draw_notes(page: Page, comparison: Comparison, fold: bool) -> None:
    # A repeated critique or reflection is shown once, with the attempts that it followed.
    by_text: dict[tuple[str, str], list[Note]] = {}
    for note in comparison.between:
        by_text.setdefault((note.kind, note.text), []).append(note)
    groups = list(by_text.values())
    several = abs((comparison.left.index or 0) - (comparison.right.index or 0)) > 1
    skipped = range(MOST_NOTES // 2, len(groups) - MOST_NOTES // 2) if fold else range(0)
    for index, notes in enumerate(groups):
        if index in skipped and len(skipped) > 1:
            if index == skipped[0]:
                page.write([(f"⋯ {len(skipped):,} more critiques and reflections", "dim")])
            continue
        _, kind, text = notes[0]
        after = f"(after {attempts_phrase(note.attempt for note in notes)}) " if several else ""
        shown = HIDDEN_TEXT if is_hidden(text) else safe(text.strip()).replace("\t", "    ")
        label = f"{kind.capitalize():<12}"
        parts = [(label, f"bold {_NOTE_STYLES[kind]}"), (after, "dim"), (shown, "")]
        page.write(parts, NOTE_HEIGHT if fold else None, hang=len(label))

"""The critiques, reflections and lessons that came between two attempts."""

from reflectrace.analysis.diff.comparison import Comparison, Note
from reflectrace.analysis.loop.points import gist, points_in
from reflectrace.core.values import is_hidden
from reflectrace.render.diff.content import HIDDEN_TEXT, PREVIEW_CHARACTERS
from reflectrace.render.diff.page import Page
from reflectrace.render.diff.wrap import Styled, wrapped
from reflectrace.render.text import one_line, safe
from reflectrace.text.phrases import attempts_phrase, counted

# Folded, a critique or reflection takes this many lines, and this many of them are shown.
NOTE_HEIGHT = 12
MOST_NOTES = 4
_STYLES = {"critique": "yellow", "reflection": "magenta", "lesson": "cyan"}
_LABEL_WIDTH = 12


def draw_notes(page: Page, comparison: Comparison, fold: bool, height: int | None) -> None:
    """With a `height`, they share that many lines, though each that is shown gets one."""
    # A repeated critique or reflection is shown once, with the attempts that it followed.
    by_text: dict[tuple[str, str], list[Note]] = {}
    for note in comparison.between:
        by_text.setdefault((note.kind, note.text), []).append(note)
    groups = list(by_text.values())
    several = abs((comparison.left.index or 0) - (comparison.right.index or 0)) > 1
    skipped = range(MOST_NOTES // 2, len(groups) - MOST_NOTES // 2) if fold else range(0)
    skipped = skipped if len(skipped) > 1 else range(0)
    start, to_come = len(page.lines), len(groups) - len(skipped)
    for index, notes in enumerate(groups):
        if index in skipped:
            if index == skipped[0]:
                page.write([(f"⋯ {len(skipped):,} more critiques and reflections", "dim")])
            continue
        _, kind, text = notes[0]
        after = f"(after {attempts_phrase(note.attempt for note in notes)}) " if several else ""
        label = [(f"{kind.capitalize():<{_LABEL_WIDTH}}", f"bold {_STYLES[kind]}"), (after, "dim")]
        parts = [*label, (HIDDEN_TEXT if is_hidden(text) else safe(text.strip()).replace("\t", "    "), "")]
        share = height and max(1, (start + height - len(page.lines)) // to_come)
        to_come -= 1
        if share and len(wrapped(parts, page.width, share + 1, _LABEL_WIDTH)) > share:
            _draw_shortened(page, label, notes[0], share)
        else:
            page.write(parts, share or (NOTE_HEIGHT if fold else None), hang=_LABEL_WIDTH)


def _draw_shortened(page: Page, label: list[Styled], note: Note, height: int) -> None:
    """Without its line breaks. A long critique opens with headings or a traceback, so its points stand in for it."""
    flat = [*label, (one_line(note.text, PREVIEW_CHARACTERS), "")]
    is_long = len(wrapped(flat, page.width, height + 1, _LABEL_WIDTH)) > height
    points = points_in(note.text) if is_long and note.kind == "critique" else ()
    if not points:
        page.write(flat, height, hang=_LABEL_WIDTH)
        return
    shown = points if len(points) <= height else points[: max(1, height - 1)]
    end = len(page.lines) + height
    indent = [(" " * _LABEL_WIDTH, "")]
    for index, point in enumerate(shown):
        parts = [
            *(indent if index else label),
            ("• ", "dim"),
            (one_line(gist(point), PREVIEW_CHARACTERS), ""),
        ]
        page.write(parts, max(1, height // len(points)), hang=_LABEL_WIDTH + 2)
    if len(page.lines) < end:
        more = len(points) - len(shown)
        page.write(
            [*indent, (f"⋯ {counted(more, 'more point')}" if more else "⋯ shortened to its points", "dim")]
        )

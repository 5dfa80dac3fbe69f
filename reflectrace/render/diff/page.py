"""Lay a diff out in lines: side by side when there is room, unified when there is not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Literal

from rich.text import Text

from reflectrace.analysis.diff.alignment import Change
from reflectrace.analysis.diff.words import Piece
from reflectrace.render.diff.wrap import Styled, as_line, cells, wrapped
from reflectrace.render.text import safe

# Each half then holds some 50 characters beside its gutter, the least in which code and prose read well.
SIDE_BY_SIDE_WIDTH = 110
# Below this not even a gutter fits, so lines are laid out this wide and cut.
LEAST_WIDTH = 20

SIGNS: dict[Change, Styled] = {
    "kept": ("=", "dim"),
    "changed": ("~", "yellow"),
    "removed": ("-", "red"),
    "added": ("+", "green"),
}
# The attributes tell the words apart for a reader who cannot tell red from green.
REMOVED_WORDS, ADDED_WORDS = "bold red underline", "bold green underline"
STRUCK_WORDS = "red strike"
_CHANGE_MARKS = {SIGNS["removed"], SIGNS["added"]}
_CHANGE_STYLES = {REMOVED_WORDS, ADDED_WORDS, STRUCK_WORDS}
_DIVIDER = (" │ ", "dim")
_WHITE_SPACE = str.maketrans({" ": "·", "\t": "→", "\n": "↵\n", "\r": "␍", "\xa0": "⍽", "\u3000": "⍽"})

_Half = Literal["left", "right", "both"]


@dataclass(slots=True)
class Entry:
    """One thing to show, of either side or both: a line, a paragraph, a field or a call."""

    change: Change
    pieces: Sequence[Piece]
    # Code takes two lines in the unified layout, where prose has its changes in line.
    code: bool = False
    label: str = ""
    # The label on the left if it differs, as when a list item's index has changed.
    left_label: str | None = None
    indent: int = 0
    numbers: tuple[int | None, int | None] = (None, None)
    style: str = ""
    # In place of the sign of its change.
    sign: Styled | None = None
    most_lines: int | None = None
    # Part of the change before it, so "next change" does not stop here.
    continues: bool = False


@dataclass(frozen=True, slots=True)
class Remark:
    """A line of our own among the entries, such as "3 unchanged lines"."""

    text: str
    indent: int = 0
    style: str = "dim"
    ruled: bool = False


class Page:
    def __init__(self, width: int, *, colour: bool) -> None:
        self.width = max(width, LEAST_WIDTH)
        self.wide = width >= SIDE_BY_SIDE_WIDTH
        self.lines: list[Text] = []
        self.changes: list[int] = []
        # The first line with removed or added text. A change may start well above it, with a step's name.
        self.first_edit: int | None = None
        self._cut_at = max(1, width)
        self._colour = colour
        self._half = (self.width - len(_DIVIDER[0])) // 2
        self._digits = 0

    def write(self, parts: Sequence[Styled], most: int | None = None, hang: int = 0) -> None:
        self._add(*wrapped(parts, self.width, most, hang))

    def heading(self, title: str, summary: str = "") -> None:
        *above, last = wrapped([(title, "bold"), (f"  {summary}" if summary else "", "")], self.width)
        self._add([], *above, [*last, (f" {'─' * self.width}"[: self.width - cells(last)], "dim")])

    def columns(self, left: str, right: str) -> None:
        """Names the two halves, if there are two."""
        if self.wide:
            left_lines, right_lines = (wrapped([(name, "dim")], self._half, 1) for name in (left, right))
            self._add_halves(left_lines, right_lines)

    def draw(self, items: Sequence[Entry | Remark], *, paired: bool = True) -> None:
        """Unless `paired`, the entries take the whole width."""
        numbers = (number or 0 for item in items if isinstance(item, Entry) for number in item.numbers)
        self._digits = len(str(max(numbers, default=0) or ""))
        for one_sided, group in groupby(items, _is_one_sided):
            if self.wide and paired and one_sided:
                self._draw_opposite([item for item in group if isinstance(item, Entry)])
                continue
            for item in group:
                if isinstance(item, Remark):
                    self._draw_remark(item, self.wide and paired)
                else:
                    self._draw_entry(item, self.wide and paired)

    def _draw_remark(self, remark: Remark, side_by_side: bool) -> None:
        margin = 2 + self._digits + bool(self._digits) + remark.indent
        if remark.ruled:
            rule = f"{'╌' * (margin - 1)} {remark.text} ".ljust(self.width, "╌")
            self._add([(rule[: self.width], remark.style)])
            return
        parts = [(" " * margin, ""), (remark.text, remark.style)]
        if side_by_side:
            lines = wrapped(parts, self._half, hang=margin)
            self._add_halves(lines, lines)
        else:
            self.write(parts, hang=margin)

    def _draw_entry(self, entry: Entry, side_by_side: bool) -> None:
        if entry.change != "kept" and not entry.continues:
            self.changes.append(len(self.lines))
        if side_by_side:
            self._add_halves(self._cell(entry, "left", self._half), self._cell(entry, "right", self._half))
        elif entry.change == "changed" and entry.code:
            self._add(*self._cell(entry, "left", self.width, SIGNS["removed"]))
            self._add(*self._cell(entry, "right", self.width, SIGNS["added"]))
        else:
            self._add(*self._cell(entry, "both", self.width))

    def _draw_opposite(self, entries: list[Entry]) -> None:
        """What was removed stands opposite what was added in its place."""
        left_lines: list[list[Styled]] = []
        right_lines: list[list[Styled]] = []
        starts = set()
        for entry in entries:
            column = left_lines if entry.change == "removed" else right_lines
            if not entry.continues:
                starts.add(len(self.lines) + len(column))
            column += self._cell(entry, "left" if column is left_lines else "right", self._half)
        self.changes += sorted(starts)
        self._add_halves(left_lines, right_lines)

    def _add_halves(self, left_lines: list[list[Styled]], right_lines: list[list[Styled]]) -> None:
        for left, right in zip_longest(left_lines, right_lines, fillvalue=list[Styled]()):
            self._add([*left, (" " * (self._half - cells(left)), ""), _DIVIDER, *right])

    def _cell(self, entry: Entry, half: _Half, width: int, sign: Styled | None = None) -> list[list[Styled]]:
        mark, style = sign or entry.sign or SIGNS[entry.change]
        left, right = entry.numbers
        number = left if half == "left" or entry.change == "removed" else right
        gutter = f" {number or '':>{self._digits}} " if self._digits else " "
        margin = 1 + len(gutter) + min(entry.indent, width // 4)
        label = entry.left_label if half == "left" and entry.left_label else entry.label
        parts = [(_printable(label), "dim"), *self._words(entry, half)]
        first = parts[1][0] if len(parts) > 1 else ""
        hang = 2 + len(first) - len(first.lstrip(" ")) if entry.code else 2 * (entry.label == "→ ")
        lines = wrapped(parts, width - margin, entry.most_lines, hang)
        lead = [(mark, style), (gutter.ljust(margin - 1), "dim")]
        return [[*(lead if index == 0 else [(" " * margin, "")]), *line] for index, line in enumerate(lines)]

    def _words(self, entry: Entry, half: _Half) -> Iterable[Styled]:
        if entry.change in ("added", "removed"):
            text = "".join(piece.left + piece.right for piece in entry.pieces)
            shown = text if text.strip() else text.translate(_WHITE_SPACE)
            yield _printable(shown), entry.style or SIGNS[entry.change][1]
            return
        for piece in entry.pieces:
            if piece.kept:
                yield _printable(piece.left), entry.style
                continue
            old, new = piece
            # Mark the spaces around a changed word only where the old and new words are printed next to each other.
            tight = half == "both" and bool(old and new)
            if old and half != "right":
                style = STRUCK_WORDS if half == "both" else REMOVED_WORDS
                yield from self._marked(old, "[--]", style, tight)
            if tight and self._colour and not (old[-1].isspace() or new[0].isspace()):
                yield " ", ""  # or a 3 that became a 4 reads as 34
            if new and half != "left":
                yield from self._marked(new, "{++}", ADDED_WORDS, tight)

    def _marked(self, text: str, brackets: str, style: str, tight: bool) -> Iterable[Styled]:
        if not text.strip():
            text = text.translate(_WHITE_SPACE)
        body = text.removesuffix("\n") if tight else text.strip(" \n")
        before, _, after = text.partition(body)
        yield before, ""
        yield _printable(body if self._colour else f"{brackets[:2]}{body}{brackets[2:]}"), style
        yield after, ""

    def _add(self, *lines: list[Styled]) -> None:
        for parts in lines:
            if self.first_edit is None and any(map(_is_edit, parts)):
                self.first_edit = len(self.lines)
            line = as_line(parts if self._colour else ((text, "") for text, _ in parts))
            line.rstrip()
            if self._cut_at < self.width:
                line.truncate(self._cut_at, overflow="crop")
            self.lines.append(line)


def _is_edit(part: Styled) -> bool:
    return part in _CHANGE_MARKS or (bool(part[0]) and part[1] in _CHANGE_STYLES)


def _is_one_sided(item: Entry | Remark) -> bool:
    return isinstance(item, Entry) and item.change in ("added", "removed")


def _printable(text: str) -> str:
    return safe(text).replace("\t", "    ")

"""Two texts as rows that can stand side by side: code by line, prose by word, and fenced code inside prose."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from reflectrace.analysis.diff.alignment import Change, align, equal_pairs, resemblance
from reflectrace.analysis.diff.matching import common_start
from reflectrace.analysis.diff.words import Piece, diff_words, joined, kept_share
from reflectrace.text.similarity import looks_like_code

_FENCE = re.compile(r"\s*(`{3,}+|~{3,}+)([^`]*)$")

# Lines of code less alike than this are one removed and one added, not one edited.
EDITED_LINE = 0.55
# The same goes for lines of which less than this share is kept, word by word.
EDITED_LINE_KEPT = 0.25


class Row(NamedTuple):
    """Whole lines of either text or both. Every line ends in a newline here, a text's last one too."""

    pieces: tuple[Piece, ...]
    code: bool

    @property
    def left(self) -> str:
        return "".join(piece.left for piece in self.pieces)

    @property
    def right(self) -> str:
        return "".join(piece.right for piece in self.pieces)

    @property
    def change(self) -> Change:
        if len(self.pieces) > 1:
            return "changed"
        left, right = self.pieces[0]
        return "kept" if left == right else "added" if not left else "changed" if right else "removed"


class Edit(NamedTuple):
    """`at` counts characters of the left text."""

    at: int
    removed: str
    added: str


class _Line(NamedTuple):
    text: str
    code: bool


def diff_lines(left: str | None, right: str | None) -> list[Row]:
    """None is a text that is not there, and has no lines."""
    code = any(_is_program(text) for text in (left, right) if text)
    a, b = _lines(left, code), _lines(right, code)
    rows: list[Row] = []
    i = j = 0
    for at_left, at_right in equal_pairs(a, b, _anchor_key):
        if (i, j) != (at_left, at_right):
            rows += _rows_between_anchors(a[i:at_left], b[j:at_right], len(a) + len(b))
        rows.append(_kept(b[at_right]))
        i, j = at_left + 1, at_right + 1
    return [*rows, *_rows_between_anchors(a[i:], b[j:], len(a) + len(b))]


def edits(rows: Iterable[Row]) -> list[Edit]:
    """What turns the left text into the right one. Both must be there."""
    *pieces, last = joined(piece for row in rows for piece in row.pieces)
    # The newline that was put after each text is no part of it.
    if last.left and last.right:
        pieces.append(Piece(last.left[:-1], last.right[:-1]))
    else:
        before = pieces.pop()
        pieces.append(Piece(before.left[:-1], before.right[:-1]))
        pieces.append(Piece(("\n" + last.left)[:-1], ("\n" + last.right)[:-1]))
    found, at = [], 0
    for piece in joined(pieces):
        if not piece.kept:
            found.append(Edit(at, *piece))
        at += len(piece.left)
    return found


def _is_program(text: str) -> bool:
    """Code throughout. A long docstring hides a program from `looks_like_code`, but not its indentation."""
    if "```" in text or "~~~" in text:
        return False
    lines = [line for line in text[:8000].split("\n") if line.strip()]
    indented = sum(line.startswith(("    ", "\t")) for line in lines)
    return looks_like_code(text) or (2 * indented > len(lines) and any(map(looks_like_code, lines)))


def _lines(text: str | None, code: bool) -> list[_Line]:
    lines = []
    fence = ""
    for line in [] if text is None else text.split("\n"):
        found = _FENCE.match(line)
        lines.append(_Line(line + "\n", code or bool(fence or found)))
        if found and not fence:
            fence = found[1]
        elif found and found[1].startswith(fence) and not found[2].strip():
            fence = ""
    return lines


def _anchor_key(line: _Line) -> str | None:
    """The line, if it is distinctive. Blank lines and lone brackets would match unrelated places."""
    bare = line.text.strip()
    return line.text if len(bare) > 2 or bare.isalnum() else None


def _kept(line: _Line) -> Row:
    return Row((Piece(line.text, line.text),), line.code)


def _rows_between_anchors(a: list[_Line], b: list[_Line], total_length: int) -> Iterator[Row]:
    head = common_start(a, b)
    tail = common_start(a[head:][::-1], b[head:][::-1])
    yield from map(_kept, a[:head])
    blocks = (
        [list(block) for _, block in groupby(lines[head : len(lines) - tail], lambda line: line.code)]
        for lines in (a, b)
    )
    for old_part, new_part in align(next(blocks), next(blocks), (), _block_score):
        removed, new = ([line.text for line in block or ()] for block in (old_part, new_part))
        if any(block[0].code for block in (old_part, new_part) if block):
            yield from _code_rows(removed, new, total_length)
        else:
            yield from _prose_rows(diff_words("".join(removed), "".join(new)))
    yield from map(_kept, a[len(a) - tail :])


def _block_score(a: list[_Line], b: list[_Line]) -> float:
    return (a[0].code == b[0].code) * (1 + resemblance(a[0].text, b[0].text))


def _code_rows(removed: list[str], new: list[str], total_length: int) -> Iterator[Row]:
    for old, line in align(removed, new, (_reindented,), _line_score, total_length=total_length):
        pieces = diff_words(old or "", line or "", code=True)
        if old and line and kept_share(pieces) >= (0 if old.strip() == line.strip() else EDITED_LINE_KEPT):
            yield Row(tuple(pieces), code=True)
        else:
            yield from _replaced(old or "", line or "", code=True)


def _reindented(line: str) -> str | None:
    bare = line.strip()
    return bare if len(bare) > 2 else None


def _line_score(old: str, new: str) -> float:
    old_part, new_part = old.strip(), new.strip()
    if len(old_part) <= 2:
        return 0.1 * (old_part == new_part if old_part else old == new)
    score = resemblance(old_part, new_part)
    return score if score >= EDITED_LINE else 0


def _replaced(old: str, new: str, *, code: bool) -> Iterator[Row]:
    yield from (Row((Piece(line + "\n", ""),), code) for line in old.split("\n")[:-1])
    yield from (Row((Piece("", line + "\n"),), code) for line in new.split("\n")[:-1])


def _prose_rows(pieces: Sequence[Piece]) -> Iterator[Row]:
    """Cuts a word diff wherever both texts are at the end of a line."""
    row: list[Piece] = []
    for piece in pieces:
        if piece.kept:
            *lines, rest = piece.left.split("\n")
            for line in lines:
                yield from _prose_row([*row, Piece(line + "\n", line + "\n")])
                row = []
            row += [Piece(rest, rest)] if rest else []
        elif row:
            row.append(piece)
        elif piece.left[-1:] in "\n" and piece.right[-1:] in "\n":
            yield from _replaced(*piece, code=False)
        else:
            # Whole lines at the start of a change get rows of their own.
            old, new = (side[: side.rfind("\n") + 1] for side in piece)
            yield from _replaced(old, new, code=False)
            row = [Piece(piece.left[len(old) :], piece.right[len(new) :])]
    if row:
        yield from _prose_row(row)


def _prose_row(pieces: list[Piece]) -> Iterator[Row]:
    row = Row(tuple(joined(pieces)), code=False)
    if row.change == "kept" or any(piece.kept and piece.left.strip() for piece in row.pieces):
        yield row
    else:
        yield from _replaced(row.left, row.right, code=False)

"""The entries that show a text or a JSON document, with long unchanged stretches folded."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from reflectrace.analysis.diff.content import ContentDiff, Field, Path, as_text
from reflectrace.analysis.diff.lines import Row, diff_lines
from reflectrace.analysis.diff.words import Piece, diff_words
from reflectrace.core.values import is_hidden
from reflectrace.render.diff.page import Entry, Remark
from reflectrace.render.text import one_line
from reflectrace.text.phrases import counted

NO_SIGN = (" ", "")
HIDDEN_TEXT = "(hidden)"
# Unchanged lines shown on each side of a change.
CONTEXT_LINES = 3
# The same inside a paragraph, in characters: about a sentence.
CONTEXT_CHARACTERS = 120
# An unchanged paragraph that is only there as context takes this many lines of the screen.
CONTEXT_HEIGHT = 2
# A preview shows a few lines at most, so it need not read further than this.
PREVIEW_CHARACTERS = 2000


def content_entries(
    content: ContentDiff, *, fold: bool, context: int = CONTEXT_LINES, numbered: bool = False
) -> list[Entry | Remark]:
    if content.hidden:
        return [*previews(content, most_lines=1)]
    if content.fields:
        entries = [entry for field in content.fields for entry in _field_entries(field)]
    else:
        entries = list(_row_entries(content.rows, numbered and any(row.code for row in content.rows)))
    for before, entry in pairwise(entries):
        entry.continues = before.change != "kept"
    return [*_folded(entries, context)] if fold else [*entries]


def previews(content: ContentDiff, most_lines: int | None, style: str = "") -> list[Entry]:
    """The start of each side, with no words marked."""
    old, new = (_preview(value, whole=most_lines is None) for value in (content.left, content.right))
    if content.same:
        return [Entry("kept", [Piece(new, new)], style=style, sign=NO_SIGN, most_lines=most_lines)]
    removed = Entry("removed", [Piece(old, "")], style=style, most_lines=most_lines)
    added = Entry("added", [Piece("", new)], style=style, most_lines=most_lines, continues=bool(old))
    return [entry for entry, value in ((removed, content.left), (added, content.right)) if value is not None]


def indented(items: Iterable[Entry | Remark], by: int = 2) -> list[Entry | Remark]:
    return [replace(item, indent=item.indent + by) for item in items]


def fold_range(items: Sequence[object], index: int, last: int, context: int) -> tuple[int, int]:
    """The range to fold in a group of unchanged items, which is number `index` of 0 to `last`. Never just one."""
    start, end = context * (index > 0 or index == last), len(items) - context * (index < last)
    return (start, end) if end - start > 1 else (len(items), len(items))


def value_pieces(left: object, right: object) -> list[Piece]:
    """Two short JSON values: strings by word, and anything else whole."""
    old, new = (as_json(value) for value in (left, right))
    if old == new != as_json(None) and left != right:
        return [Piece(old, "(hidden, another)")]
    if isinstance(left, str) and isinstance(right, str):
        return diff_words(old, new, code=True)
    return [Piece(old, new)]


def as_json(value: object) -> str:
    return HIDDEN_TEXT if is_hidden(value) else json.dumps(value, ensure_ascii=False)


def _preview(value: object, *, whole: bool) -> str:
    if is_hidden(value):
        return HIDDEN_TEXT
    if value is None:
        return ""
    text = as_text(value)
    return (text if whole else one_line(text, PREVIEW_CHARACTERS)) or "(empty)"


def _row_entries(rows: Sequence[Row], numbered: bool = False, indent: int = 0) -> Iterator[Entry]:
    if len(rows) > 1 and rows[-1].pieces == (Piece("\n", "\n"),):
        rows = rows[:-1]  # both texts end in a newline, which starts no line
    left = right = 1
    for change, grouped in groupby(rows, lambda row: row.change):
        group = list(grouped)
        # Among other lines an empty one explains itself. Alone, it would look like nothing.
        label = "↵" if change != "kept" and all(row.left + row.right == "\n" for row in group) else ""
        sign = NO_SIGN if change == "kept" else None
        for row in group:
            *pieces, last = row.pieces
            ending = "\r\n" if last.kept and last.left.endswith("\r\n") else "\n"
            pieces.append(Piece(last.left.removesuffix(ending), last.right.removesuffix(ending)))
            numbers = (left, right) if numbered else (None, None)
            yield Entry(change, pieces, row.code, label, indent=indent, numbers=numbers, sign=sign)
            left, right = left + row.left.count("\n"), right + row.right.count("\n")


def _field_entries(field: Field) -> Iterator[Entry]:
    label = _path(field.left_path if field.right_path is None else field.right_path)
    sign = NO_SIGN if field.change == "kept" else None
    old, new = field.left, field.right
    texts = [value for value in (old, new) if isinstance(value, str)]
    all_text = len(texts) == (2 if field.change in ("kept", "changed") else 1)
    if all_text and any("\n" in text for text in texts):
        yield Entry(field.change, [], label=label, sign=sign)
        yield from _row_entries(diff_lines(old, new), indent=2)
    elif field.change == "added":
        yield Entry("added", [Piece("", as_json(new))], label=label)
    elif field.change == "removed":
        yield Entry("removed", [Piece(as_json(old), "")], label=label)
    else:
        yield Entry(
            field.change, value_pieces(old, new), label=label, left_label=_path(field.left_path), sign=sign
        )


def _path(path: Path | None) -> str:
    parts = (f".{key}" if str(key).isidentifier() else f"[{as_json(key)}]" for key in path or ())
    return "".join(parts).removeprefix(".") + (": " if path else "")


def _folded(entries: list[Entry], context: int) -> Iterator[Entry | Remark]:
    groups = [list(group) for _, group in groupby(entries, lambda entry: entry.change == "kept")]
    for index, group in enumerate(groups):
        if group[0].change != "kept":
            yield from (_shortened(entry) if entry.change == "changed" else entry for entry in group)
            continue
        start, end = fold_range(group, index, len(groups) - 1, context)
        yield from (replace(entry, most_lines=CONTEXT_HEIGHT) for entry in group[:start])
        if start < end:
            noun = "unchanged field" if all(entry.label for entry in group[start:end]) else "unchanged line"
            yield Remark(f"⋯ {counted(end - start, noun)}", group[start].indent)
        yield from (replace(entry, most_lines=CONTEXT_HEIGHT) for entry in group[end:])


def _shortened(entry: Entry) -> Entry:
    """Folds the long unchanged stretches inside one paragraph."""
    pieces = list(entry.pieces)
    for index, piece in enumerate(pieces):
        if piece.kept and len(piece.left) > 3 * CONTEXT_CHARACTERS:
            text = piece.left
            head = text[:CONTEXT_CHARACTERS].rsplit(" ", 1)[0] if index else ""
            tail = text[-CONTEXT_CHARACTERS:].split(" ", 1)[-1] if index < len(pieces) - 1 else ""
            fold = f"⋯ {len(text) - len(head) - len(tail):,} unchanged characters ⋯"
            text = " ".join(filter(None, (head, fold, tail)))
            pieces[index] = Piece(text, text)
    return replace(entry, pieces=pieces)

"""Diff two recorded values, each in the way that suits it: text by line and word, JSON by key."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from reflectrace.analysis.diff.alignment import Change, align, resemblance
from reflectrace.analysis.diff.lines import Row, diff_lines
from reflectrace.core.values import Json, is_hidden

Path: TypeAlias = tuple[str | int, ...]

# Anything deeper is compared as one value. No path that long could be read anyway.
MOST_DEPTH = 24
# Two strings in a list count as one edited item if they are at least this similar.
EDITED_ITEM = 0.6


class Field(NamedTuple):
    """One value in a JSON document. It has a path on each side, since a list item's index may have changed."""

    change: Change
    left_path: Path | None
    right_path: Path | None
    left: Json = None
    right: Json = None


@dataclass(frozen=True, slots=True)
class ContentDiff:
    """Either `rows` or `fields` holds the diff. Neither does where the content was hidden."""

    left: Json
    right: Json
    # None unless both sides are known.
    same: bool | None
    rows: tuple[Row, ...] = ()
    fields: tuple[Field, ...] = ()

    @property
    def hidden(self) -> bool:
        return is_hidden(self.left) or is_hidden(self.right)


class _Item(NamedTuple):
    position: int
    value: Json
    text: str


def canonical(value: Json) -> str:
    """Equal for equal values. Python's own `==` takes 1 for true."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def diff_content(left: Json, right: Json) -> ContentDiff:
    """None is a side that is unknown or not there."""
    same = None if left is None or right is None else canonical(left) == canonical(right)
    if is_hidden(left) or is_hidden(right):
        # A digest against a readable text says nothing about whether they are equal.
        return ContentDiff(left, right, same if is_hidden(left) and is_hidden(right) else None)
    a, b = document(left), document(right)
    if a is not None and b is not None:
        fields = tuple(_fields(a, b, (), ()))
        # Documents that differ only in layout or in the order of their keys are compared as text.
        if same or any(field.change != "kept" for field in fields):
            return ContentDiff(left, right, same, fields=fields)
    if (a and right is None) or (b and left is None):
        empty = type(a or b)()
        return ContentDiff(left, right, same, fields=tuple(_fields(a or empty, b or empty, (), ())))
    old, new = (None if value is None else as_text(value) for value in (left, right))
    if same is False and old == new:
        old, new = canonical(left), canonical(right)
    return ContentDiff(left, right, same, rows=tuple(diff_lines(old, new)))


def document(value: Json) -> Json:
    """The value as a dict or list, parsing it if it is JSON text. None if it is neither."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            value = json.loads(value)
            # Python reads NaN and 1e999, which could not be written out as JSON again.
            json.dumps(value, allow_nan=False)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict | list) else None


def _fields(left: Json, right: Json, at_left: Path, at_right: Path) -> Iterator[Field]:
    same = canonical(left) == canonical(right)
    descend = len(at_left) < MOST_DEPTH and (left or right) and not (same and at_left)
    if descend and isinstance(left, dict) and isinstance(right, dict):
        for key in left | right:
            if key not in right:
                yield Field("removed", (*at_left, key), None, left=left[key])
            elif key not in left:
                yield Field("added", None, (*at_right, key), right=right[key])
            else:
                yield from _fields(left[key], right[key], (*at_left, key), (*at_right, key))
    elif descend and isinstance(left, list) and isinstance(right, list):
        for old, new in align(_items(left), _items(right), (lambda item: item.text,), _item_score):
            if old and new:
                yield from _fields(old.value, new.value, (*at_left, old.position), (*at_right, new.position))
            elif old:
                yield Field("removed", (*at_left, old.position), None, left=old.value)
            elif new:
                yield Field("added", None, (*at_right, new.position), right=new.value)
    else:
        yield Field("kept" if same else "changed", at_left, at_right, left, right)


def _items(values: list[Json]) -> list[_Item]:
    return [_Item(position, value, canonical(value)) for position, value in enumerate(values)]


def _item_score(old: _Item, new: _Item) -> float:
    score = resemblance(old.text, new.text)
    if isinstance(old.value, str) or isinstance(new.value, str):
        return score if score >= EDITED_ITEM else 0
    return 0.1 + score

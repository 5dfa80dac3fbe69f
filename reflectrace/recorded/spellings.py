"""Notes on the few texts whose recorded form does not say what they were.

A lone surrogate is recorded as `\\ud800`, which a text may also hold as six characters. And a text may hold
`[masked]` or `[cut: ` without our having put it there. A note, under the digest of the recorded text, lists where the
surrogates are, and so also says that nothing was masked or cut. It is None where one recorded text stood for two.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Self, TypeAlias

from reflectrace.core import signals
from reflectrace.core.values import CUT, Json, digest
from reflectrace.recorded.credentials import MASK

Note: TypeAlias = list[int] | None

# The key of the notes in a step's content. They hold for all the steps of its episode.
SPELLINGS = "spellings"

_SURROGATE = re.compile("[\ud800-\udfff]")
_MARKER = re.compile(f"{re.escape(MASK)}|{re.escape(CUT)}")
_SPELLED_LENGTH = len("\\ud800")
# An endless agent's memory stays flat. Past this many, a text's earlier note is no longer compared with.
_MOST_KNOWN = 10_000


def is_ambiguous(recorded: str) -> bool:
    # Every recorded text comes through here, and one character is found ten times as fast as several.
    has_marker = "[" in recorded and _MARKER.search(recorded) is not None
    return has_marker or ("\\" in recorded and "\\ud" in recorded)


class Spellings:
    """The notes of one episode, as they are made."""

    def __init__(self) -> None:
        self.unwritten: dict[str, Note] = {}
        self._known: dict[str, Note] = {}

    def add(self, text: str, masked: str, recorded: str) -> None:
        """`masked` is the text after masking, and `recorded` is that with its surrogates spelled out."""
        has_marker = MASK in recorded or CUT in recorded
        places = [
            found.start() + number * (_SPELLED_LENGTH - 1)
            for number, found in enumerate(_SURROGATE.finditer(masked))
        ]
        key, note = digest(recorded), None if has_marker and masked != text else places
        if key not in self._known:
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            self._known[key] = note
            # With no note, a marker is taken for ours and a backslash for a backslash.
            if note or (has_marker and note is not None):
                self.unwritten[key] = note
        elif self._known[key] not in (None, note):
            self._known[key] = self.unwritten[key] = None


class Spelled(str):
    """A recorded text that has a note. `exact` is what it was, or None if that cannot be told."""

    exact: str | None

    @classmethod
    def of(cls, recorded: str, note: Json) -> Self:
        spelled = cls(recorded)
        try:
            parts, done = [], 0
            for place in note:
                parts += [recorded[done:place], chr(int(recorded[place + 2 : place + _SPELLED_LENGTH], 16))]
                done = place + _SPELLED_LENGTH
            spelled.exact = "".join(parts) + recorded[done:]
        except (TypeError, ValueError) as error:
            signals.let_through(error)
            spelled.exact = None
        return spelled


def notes_in(contents: Iterable[Mapping[str, Json]]) -> dict[str, Note]:
    notes: dict[str, Note] = {}
    for content in contents:
        for key, note in found.items() if isinstance(found := content.get(SPELLINGS), dict) else ():
            notes[key] = note if notes.get(key, note) == note else None
    return notes


def with_notes(value: Json, notes: Mapping[str, Note]) -> Json:
    """The value with a `Spelled` for each text that has a note."""
    if isinstance(value, list):
        return [with_notes(item, notes) for item in value]
    if isinstance(value, dict):
        return {with_notes(key, notes): with_notes(item, notes) for key, item in value.items()}
    if isinstance(value, str) and is_ambiguous(value) and (key := digest(value)) in notes:
        return Spelled.of(value, notes[key])
    return value

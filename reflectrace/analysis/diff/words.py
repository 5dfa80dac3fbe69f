"""The word diff. It aims at what a reader would call the change, which is seldom the shortest edit."""

import re
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from reflectrace.analysis.diff.matching import Run, common_runs, common_start
from reflectrace.text.similarity import UNSPACED

# Marks that belong to the character before: accents, Indic, Thai, Lao, Burmese and Khmer vowels, emoji modifiers.
_MARKS = (
    "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0df3\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u0eb1"
    "\u0eb4-\u0ebc\u0ec8-\u0ecd\u102b-\u103e\u17b4-\u17d3\u3099\u309a\ufe0f\u20e3\U0001f3fb-\U0001f3ff"
)
_LETTERS = rf"[^\W{UNSPACED}]+"
TOKEN = re.compile(
    rf"\d+(?:[.,]\d+)+|{_LETTERS}(?:[{_MARKS}]+(?:{_LETTERS})?|(?<=\w\w)['’](?:s|t|d|m|re|ve|ll)\b)*"
    rf"|[=!<>]=|[\U0001f1e6-\U0001f1ff]{{2}}|\S(?:[{_MARKS}]|\u200d\S)*"
)
_SPLITTER = re.compile(f"({TOKEN.pattern})")
_IDEOGRAPH = re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")

# A match of this many letters, four words or so, is no accident. A Han or kana character counts as three.
PHRASE_LETTERS = 18
IDEOGRAPH_LETTERS = 3
# Texts that share less than this are unrelated, so only whole phrases in common are shown as kept.
RELATED_SHARE = 0.3
# How far an insertion is moved in search of the start of a line or sentence.
MAX_SHIFT = 30


class Piece(NamedTuple):
    """A stretch of both texts. It was kept if the two are equal."""

    left: str
    right: str

    @property
    def kept(self) -> bool:
        return self.left == self.right


class _Words:
    """A text's tokens, with the white space before each and after the last."""

    def __init__(self, text: str) -> None:
        self.parts: list[str] = _SPLITTER.split(text)
        self.tokens, self.spaces = self.parts[1::2], self.parts[::2]
        sizes = map(len, self.tokens) if text.isascii() else map(_letters, self.tokens)
        self.letters_before = [0, *accumulate(sizes)]

    def letters(self, start: int, end: int) -> int:
        return self.letters_before[end] - self.letters_before[start]

    def around(self, start: int, end: int) -> str:
        """These tokens, with the white space on both sides."""
        return "".join(self.parts[2 * start : 2 * end + 1])

    def break_before(self, position: int) -> int:
        """How natural it is for a change to start or end here."""
        if position in (0, len(self.tokens)) or "\n" in self.spaces[position]:
            return 3
        return 2 if self.tokens[position - 1] in ".!?。！？" else int(bool(self.spaces[position]))


def _letters(token: str) -> int:
    return IDEOGRAPH_LETTERS if _IDEOGRAPH.match(token) else len(token)


def diff_words(left: str, right: str, *, code: bool = False) -> list[Piece]:
    """Kept and changed pieces in turn. In `code`, a common start and end stay however short they are."""
    if left == right or not left or not right:
        return joined([Piece(left, right)])
    a, b = _Words(left), _Words(right)
    # Empty runs at both ends mean that every change lies between two runs.
    runs = [Run(0, 0, 0), *common_runs(a.tokens, b.tokens), Run(len(a.tokens), len(b.tokens), 0)]
    runs = _extend_matches(a, b, _without_chance_matches(a, b, runs))
    shared = sum(a.letters(run.left, run.left + run.size) for run in runs)
    if not code and shared < RELATED_SHARE * min(a.letters_before[-1], b.letters_before[-1]):
        phrases = (run for run in runs if a.letters(run.left, run.left + run.size) >= PHRASE_LETTERS)
        runs = [Run(0, 0, 0), *phrases, Run(len(a.tokens), len(b.tokens), 0)]
    return joined(_pieces(a, b, _shift_to_boundaries(a, b, runs)))


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """Neighbours of one sort as one piece, and no empty ones."""
    groups: list[list[Piece]] = []
    for piece in pieces:
        if not piece.left and not piece.right:
            continue
        if groups and groups[-1][0].kept == piece.kept:
            groups[-1].append(piece)
        else:
            groups.append([piece])
    return [Piece("".join(p.left for p in group), "".join(p.right for p in group)) for group in groups]


def kept_share(pieces: Iterable[Piece]) -> float:
    kept = total = 0
    for piece in pieces:
        total += len(piece.left) + len(piece.right)
        kept += 2 * len(piece.left) * piece.kept
    return kept / total if total else 1.0


def _without_chance_matches(a: _Words, b: _Words, runs: list[Run]) -> list[Run]:
    """Drops each short match that is smaller than the changes on both sides of it."""

    def change(before: Run, after: Run) -> int:
        removed = a.letters(before.left + before.size, after.left)
        return max(removed, b.letters(before.right + before.size, after.right))

    kept: list[Run] = []
    for run in runs:
        while len(kept) > 1:
            letters = a.letters(kept[-1].left, kept[-1].left + kept[-1].size)
            if letters >= PHRASE_LETTERS or letters > min(change(kept[-2], kept[-1]), change(kept[-1], run)):
                break
            kept.pop()
        kept.append(run)
    return kept


def _extend_matches(a: _Words, b: _Words, runs: list[Run]) -> list[Run]:
    """Extend each match over equal words beside it, which may have been part of a match that was dropped."""
    grown = [runs[0]]
    for run in runs[1:]:
        last = grown[-1]
        removed = a.tokens[last.left + last.size : run.left]
        new = b.tokens[last.right + last.size : run.right]
        head = common_start(removed, new)
        tail = common_start(removed[head:][::-1], new[head:][::-1])
        if head == len(removed) == len(new):
            grown[-1] = Run(last.left, last.right, last.size + head + run.size)
        else:
            grown[-1] = Run(last.left, last.right, last.size + head)
            grown.append(Run(run.left - tail, run.right - tail, run.size + tail))
    return grown


def _shift_to_boundaries(a: _Words, b: _Words, runs: list[Run]) -> list[Run]:
    """Of "A [cat. A] dog" and "[A cat.] A dog", which are the same edit, chooses the second."""
    for index in range(1, len(runs)):
        last, run = runs[index - 1], runs[index]
        removed, new = (last.left + last.size, run.left), (last.right + last.size, run.right)
        if (removed[0] == removed[1]) == (new[0] == new[1]):
            continue
        side, (start, end) = (b, new) if removed[0] == removed[1] else (a, removed)
        shifts = [0]
        for back in range(1, min(last.size, MAX_SHIFT) + 1):
            if side.tokens[start - back] != side.tokens[end - back]:
                break
            shifts.append(-back)
        shift = max((side.break_before(start + by) + side.break_before(end + by), by) for by in shifts)[1]
        runs[index - 1] = Run(last.left, last.right, last.size + shift)
        runs[index] = Run(run.left + shift, run.right + shift, run.size - shift)
    return runs


def _pieces(a: _Words, b: _Words, runs: list[Run]) -> Iterable[Piece]:
    i = j = 0
    for run in runs:
        if not run.size:
            continue
        yield from _trimmed(a.around(i, run.left), b.around(j, run.right))
        i, j = run.left + run.size, run.right + run.size
        ours, theirs = a.parts[2 * run.left + 1 : 2 * i], b.parts[2 * run.right + 1 : 2 * j]
        if ours == theirs:
            yield Piece("".join(ours), "".join(theirs))
        else:
            yield from (piece for pair in zip(ours, theirs, strict=True) for piece in _trimmed(*pair))
    yield from _trimmed(a.around(i, len(a.tokens)), b.around(j, len(b.tokens)))


def _trimmed(left: str, right: str) -> list[Piece]:
    """A change, without the white space that both sides start or end with."""
    if left == right:
        return [Piece(left, right)]
    head = common_start(left[: len(left) - len(left.lstrip())], right)
    start, left, right = left[:head], left[head:], right[head:]
    tail = common_start(left[len(left.rstrip()) :][::-1], right[::-1])
    end = left[len(left) - tail :]
    return [Piece(start, start), Piece(left[: len(left) - tail], right[: len(right) - tail]), Piece(end, end)]

"""The common subsequence of two sequences: the longest while they are short, and in near-linear time beyond."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

# The exact method keeps a bit for each pair of items, so this costs 2 MB and a few milliseconds.
WINDOW = 4000
# An anchor is a run of this many items that occurs exactly once on each side.
ANCHOR_LENGTH = 4
# If anchors match less than this share, they may have followed a moved passage, so `_windowed` is tried too.
GOOD_SHARE = 0.9


class Run(NamedTuple):
    """`size` equal items, from these positions on."""

    left: int
    right: int
    size: int


def common_runs(left: Sequence[Hashable], right: Sequence[Hashable]) -> list[Run]:
    """In order, and no run touches the next on both sides. A common start is always matched as such."""
    numbers: dict[Hashable, int] = {}
    a = [numbers.setdefault(item, len(numbers)) for item in left]
    b = [numbers.setdefault(item, len(numbers)) for item in right]
    head = common_start(a, b)
    tail = common_start(a[head:][::-1], b[head:][::-1])
    middle = _moved(_middle(a[head : len(a) - tail], b[head : len(b) - tail]), head, head)
    runs: list[Run] = []
    for run in (Run(0, 0, head), *middle, Run(len(a) - tail, len(b) - tail, tail)):
        if runs and run.left - runs[-1].left == run.right - runs[-1].right == runs[-1].size:
            runs[-1] = Run(runs[-1].left, runs[-1].right, runs[-1].size + run.size)
        elif run.size:
            runs.append(run)
    return runs


def common_start(left: Sequence[object], right: Sequence[object]) -> int:
    unequal = (index for index, (item, other) in enumerate(zip(left, right, strict=False)) if item != other)
    return next(unequal, min(len(left), len(right)))


def _middle(a: list[int], b: list[int]) -> list[Run]:
    if len(a) * len(b) <= WINDOW**2:
        return _exact(a, b)
    anchors = _anchors(a, b)
    runs = _between(a, b, anchors)
    if anchors and _matched(runs) < GOOD_SHARE * min(len(a), len(b)):
        return max(runs, _windowed(a, b), key=_matched)
    return runs


def _exact(a: list[int], b: list[int]) -> list[Run]:
    if not a or not b:
        return []
    return [Run(run.a, run.b, run.size) for run in Indel.editops(a, b).as_matching_blocks() if run.size]


def _between(a: list[int], b: list[int], anchors: list[tuple[int, int]]) -> list[Run]:
    runs: list[Run] = []
    i = j = start = 0
    for at_left, at_right in (*anchors, (len(a), len(b))):
        if (at_left, at_right) != (i, j):
            runs.append(Run(start, j - (i - start), i - start))
            runs += _moved(_windowed(a[i:at_left], b[j:at_right]), i, j)
            start = at_left
        i, j = at_left + 1, at_right + 1
    return [*runs, Run(start, len(b) - (len(a) - start), len(a) - start)]


def _windowed(a: list[int], b: list[int]) -> list[Run]:
    """Match one window at a time, keeping only its first half, since cutting the input distorts matches near the
    end.
    """
    runs: list[Run] = []
    i = j = 0
    half = WINDOW // 2
    while (len(a) - i) * (len(b) - j) > WINDOW**2:
        found = _exact(a[i : i + WINDOW], b[j : j + WINDOW])
        early = [run for run in found if run.left < half and run.right < half]
        runs += _moved(early, i, j)
        left, right = (early[-1].left + early[-1].size, early[-1].right + early[-1].size) if early else (0, 0)
        if max(left, right) < half // 2:
            ahead = found[len(early) :]
            left, right = (ahead[0].left, ahead[0].right) if ahead else (max(left, half), max(right, half))
        i, j = min(len(a), i + left), min(len(b), j + right)
    return [*runs, *_moved(_exact(a[i:], b[j:]), i, j)]


def _anchors(a: list[int], b: list[int]) -> list[tuple[int, int]]:
    """The longest series of unique places that are in the same order on both sides."""
    in_right = _unique_places(b)
    pairs = [
        (i, j)
        for gram, i in _unique_places(a).items()
        if i is not None and (j := in_right.get(gram)) is not None
    ]
    ends: list[int] = []
    lengths = []
    for _, j in pairs:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]


def _unique_places(items: list[int]) -> dict[tuple[int, ...], int | None]:
    places: dict[tuple[int, ...], int | None] = {}
    for index, gram in enumerate(zip(*(items[skip:] for skip in range(ANCHOR_LENGTH)), strict=False)):
        places[gram] = None if gram in places else index
    return places


def _moved(runs: list[Run], left: int, right: int) -> Iterator[Run]:
    return (Run(run.left + left, run.right + right, run.size) for run in runs)


def _matched(runs: list[Run]) -> int:
    return sum(run.size for run in runs)

"""Pair the items of two sequences: equal ones first, then the most alike among those left between them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal, TypeAlias, TypeVar

from rapidfuzz.distance import Indel

from reflectrace.analysis.diff.matching import common_runs

Change = Literal["kept", "changed", "added", "removed"]
Item = TypeVar("Item")
_Chain: TypeAlias = "tuple[int, int, _Chain] | None"

# About this many pairs are scored in one alignment, so a longer one compares only items that are close together.
SCORED_PAIRS = 200_000
MIN_BAND, MAX_BAND = 2, 40
# The start of a text is enough to choose its partner.
SAMPLE_CHARACTERS = 300


def resemblance(left: str, right: str) -> float:
    """A quick measure from 0 to 1. Unrelated English gets about 0.4."""
    return Indel.normalized_similarity(left[:SAMPLE_CHARACTERS], right[:SAMPLE_CHARACTERS])


def change_of(left: object, right: object, *, same: bool) -> Change:
    return "added" if left is None else "removed" if right is None else "kept" if same else "changed"


def align(
    left: Sequence[Item],
    right: Sequence[Item],
    keys: Sequence[Callable[[Item], Hashable]],
    score: Callable[[Item, Item], float],
    *,
    total_length: int = 0,
) -> list[tuple[Item | None, Item | None]]:
    """Pair up the items of two sequences. Every item appears once, in order, with None if it has no partner.

    Each of `keys` in turn pairs equal items among those still unpaired; a key of None pairs nothing. The rest are
    paired for the highest total `score`, where 0 forbids a pair. If the items are part of something longer, pass
    its `total_length`, so that all the parts share one budget of work.
    """
    band = max(MIN_BAND, min(MAX_BAND, SCORED_PAIRS // max(total_length, len(left) + len(right), 1)))

    def paired(a: Sequence[Item], b: Sequence[Item], level: int) -> Iterator[tuple[Item | None, Item | None]]:
        if not a or not b or level > len(keys):
            yield from ((item, None) for item in a)
            yield from ((None, item) for item in b)
            return
        pairs = equal_pairs(a, b, keys[level]) if level < len(keys) else _best_pairs(a, b, score, band)
        i = j = 0
        for at_left, at_right in pairs:
            if (i, j) != (at_left, at_right):
                yield from paired(a[i:at_left], b[j:at_right], level + 1)
            yield a[at_left], b[at_right]
            i, j = at_left + 1, at_right + 1
        yield from paired(a[i:], b[j:], level + 1)

    return list(paired(left, right, 0))


def equal_pairs(
    left: Sequence[Item], right: Sequence[Item], key: Callable[[Item], Hashable]
) -> list[tuple[int, int]]:
    a, b = (
        [(index, found) for index, item in enumerate(items) if (found := key(item)) is not None]
        for items in (left, right)
    )
    runs = common_runs([found for _, found in a], [found for _, found in b])
    return [(a[run.left + step][0], b[run.right + step][0]) for run in runs for step in range(run.size)]


def _best_pairs(
    left: Sequence[Item], right: Sequence[Item], score: Callable[[Item, Item], float], band: int
) -> list[tuple[int, int]]:
    """Needleman-Wunsch in a band around the diagonal. `best[j]` is the best use of `right[:j]` so far."""
    best: list[tuple[float, _Chain]] = [(0.0, None)]
    for i, item in enumerate(left):
        low = max(0, i * len(right) // len(left) - band)
        high = min(len(right), (i + 1) * len(right) // len(left) + band)
        best += [best[-1]] * (high + 1 - len(best))
        diagonal = best[low]
        for j in range(low, high):
            above = best[j + 1]
            winner = above if above[0] >= best[j][0] else best[j]
            gain = score(item, right[j])
            if gain and diagonal[0] + gain > winner[0]:
                winner = diagonal[0] + gain, (i, j, diagonal[1])
            best[j + 1], diagonal = winner, above
    pairs = []
    chain = best[-1][1]
    while chain:
        i, j, chain = chain
        pairs.append((i, j))
    return pairs[::-1]

"""Pair the items of two sequences: equal ones first, then the most alike among those left between them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal, TypeAlias, TypeVar

from rapidfuzz.distance import Indel

from reflectrace.analysis.diff.matching import common_runs

Change = Literal["kept", "changed", "added", "removed"]
Item = TypeVar("Item")
_Chain: TypeAlias = "tuple[int, int, _Chain] | None"

# About this many pairs are scored in one alignment: the longer it is, the nearer a partner must be.
SCORED_PAIRS = 200_000
LEAST_REACH, MOST_REACH = 2, 40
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
    among: int = 0,
) -> list[tuple[Item | None, Item | None]]:
    """Every item once, in order. Each key pairs what those before it left over, and a key of None pairs nothing.

    What remains is paired for the highest total score; a score of 0 forbids a pair. Where these items are
    part of something longer, `among` is its length, so that the parts share one budget.
    """
    reach = max(LEAST_REACH, min(MOST_REACH, SCORED_PAIRS // max(among, len(left) + len(right), 1)))

    def paired(a: Sequence[Item], b: Sequence[Item], level: int) -> Iterator[tuple[Item | None, Item | None]]:
        if not a or not b or level > len(keys):
            yield from ((item, None) for item in a)
            yield from ((None, item) for item in b)
            return
        pairs = equal_pairs(a, b, keys[level]) if level < len(keys) else _best_pairs(a, b, score, reach)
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
        [(at, found) for at, item in enumerate(items) if (found := key(item)) is not None]
        for items in (left, right)
    )
    runs = common_runs([found for _, found in a], [found for _, found in b])
    return [(a[run.left + step][0], b[run.right + step][0]) for run in runs for step in range(run.size)]


def _best_pairs(
    left: Sequence[Item], right: Sequence[Item], score: Callable[[Item, Item], float], reach: int
) -> list[tuple[int, int]]:
    """Needleman-Wunsch in a band around the diagonal. `best[j]` is the best use of `right[:j]` so far."""
    best: list[tuple[float, _Chain]] = [(0.0, None)]
    for i, item in enumerate(left):
        low = max(0, i * len(right) // len(left) - reach)
        high = min(len(right), (i + 1) * len(right) // len(left) + reach)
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

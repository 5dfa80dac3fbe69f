"""How alike every two attempts of an episode are, so that a cycle shows as a pattern."""

from bisect import bisect_right
from heapq import nsmallest
from itertools import pairwise

from reflectrace.analysis.diff.words import TOKEN
from reflectrace.analysis.loop.repeats import call_key
from reflectrace.core.values import is_hidden
from reflectrace.model import Attempt, Episode

# The grid compares about this many features in all. Where texts have more, an even sample stands for them.
COMPARED_FEATURES = 20_000_000
# A larger sample would be no more exact to the nearest per cent, and sorting it holds up the UI.
LEAST_SAMPLE, MOST_SAMPLE = 64, 10_000
# Attempts further apart than this are tested only for equality: no screen shows them together.
MOST_APART = 100
# 1 is kept for equal texts, so that a one-character fix never looks like a repeat.
MOST_IF_DIFFERENT = 0.99


class _Sketch:
    """A bottom-k sketch of a text: its words and word pairs with the lowest hashes, as a sample of them all."""

    def __init__(self, text: str, size: int, numbers: dict[str, int]) -> None:
        words = [numbers.setdefault(word, len(numbers)) for word in TOKEN.findall(text)]
        # Unlike those of strings, the hashes of tuples of integers are the same in every process.
        features = {hash((word, -1)) for word in set(words)} | set(map(hash, pairwise(words)))
        self.ordered = nsmallest(size, features)
        self.members = frozenset(self.ordered)
        self.complete_to = self.ordered[-1] if len(features) > size else float("inf")

    def share_with(self, other: "_Sketch") -> float:
        limit = min(self.complete_to, other.complete_to)
        seen = bisect_right(self.ordered, limit) + bisect_right(other.ordered, limit)
        return min(MOST_IF_DIFFERENT, 2 * len(self.members & other.members) / seen if seen else 1)


def similarity_grid(episode: Episode) -> list[list[float | None]]:
    """From 0 to 1, by output or, between attempts that have none, by tool calls. None is unknown."""
    states = [_state(attempt) for attempt in episode.attempts]
    distinct = {state: number for number, state in enumerate(dict.fromkeys(filter(None, states)))}
    ids = [distinct[state] if state else None for state in states]
    pairs = min(len(distinct) ** 2 // 2, len(states) * MOST_APART)
    size = min(MOST_SAMPLE, max(LEAST_SAMPLE, COMPARED_FEATURES // (pairs + 1)))
    numbers: dict[str, int] = {}
    sources = [source for source, _ in distinct]
    sketches = [None if is_hidden(text) else _Sketch(text, size, numbers) for _, text in distinct]
    shares: dict[tuple[int, int], float | None] = {}

    def share(a: int | None, b: int | None) -> float | None:
        if a is None or b is None or sources[a] != sources[b]:
            return None
        if (pair := (min(a, b), max(a, b))) not in shares:
            ours, theirs = sketches[a], sketches[b]
            shares[pair] = ours.share_with(theirs) if ours and theirs else None
        return shares[pair]

    grid: list[list[float | None]] = [[1.0 if a == b and a is not None else None for b in ids] for a in ids]
    for row, a in enumerate(ids):
        for column in range(max(0, row - MOST_APART), row):
            if a != ids[column]:
                grid[row][column] = grid[column][row] = share(a, ids[column])
    return grid


def _state(attempt: Attempt) -> tuple[str, str] | None:
    if attempt.output is not None:
        return "output", attempt.output
    calls = [call for step in attempt.actions if (call := call_key(step))]
    return ("actions", "\n".join(calls)) if calls and len(calls) == len(attempt.actions) else None

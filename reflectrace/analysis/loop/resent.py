"""Read a conversation that is sent again with each request only where it has grown."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")
Reading = TypeVar("Reading")

# So many conversations may take turns, as those of a writer and its critics do.
CONVERSATIONS = 16
# An agent may still change its last few messages, for example by moving a mark for the provider's cache.
_CHANGING_END = 4


class ResentLists(Generic[Item, Reading]):
    """`extended` takes the reading of a list's start and the items after it, and must change neither."""

    def __init__(self, empty: Reading, extended: Callable[[Reading, list[Item]], Reading]) -> None:
        self._empty, self._extended = empty, extended
        self._recent: deque[tuple[list[Item], Reading]] = deque(maxlen=CONVERSATIONS)

    def read(self, items: list[Item]) -> Reading:
        if len(items) <= 2 * _CHANGING_END:
            return self._extended(self._empty, items)
        lasting, reading, done = items[:-_CHANGING_END], self._empty, 0
        for position, (start, its_reading) in enumerate(self._recent):
            if start == lasting[: len(start)]:
                reading, done = its_reading, len(start)
                del self._recent[position]
                break
        reading = self._extended(reading, lasting[done:])
        self._recent.appendleft((lasting, reading))
        return self._extended(reading, items[-_CHANGING_END:])

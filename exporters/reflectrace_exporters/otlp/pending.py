"""Steps that wait for live export until their episode's call has ended, in a bounded amount of memory."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import orjson

from reflectrace.core import attributes as attr
from reflectrace.model import Step

# With more than this waiting, finished steps are sent before their episode ends.
EARLY_BYTES = 32 * 1024 * 1024
# With more than this waiting, further episodes are not sent live.
MOST_BYTES = 64 * 1024 * 1024
# An episode may return a stream that its caller has yet to read, and the tokens come last.
_STREAM_WAIT_S = 30
# About what a step takes in memory besides its content.
_STEP_BYTES = 1000
_MOST_GIVEN_UP = 100_000


def size_of(step: Step) -> int:
    return len(orjson.dumps(step.content)) + _STEP_BYTES


@dataclass(slots=True)
class _Waiting:
    steps: dict[str, Step] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    running: set[str] = field(default_factory=set)
    streaming: set[str] = field(default_factory=set)


class PendingSteps:
    """Grouped by unit: the id of an episode, or of the trace of steps that are outside any."""

    def __init__(self) -> None:
        # Re-entrant, since the garbage collector may close a traced generator at any point.
        self.lock = threading.RLock()
        self.overflowed = False
        self._units: dict[str, _Waiting] = {}
        self._due_at: dict[str, float] = {}
        # Units that lost steps. A verdict from the rest could be wrong, so they are left to `export`.
        self._given_up: OrderedDict[str, None] = OrderedDict()
        self._size = 0
        self._sending = False

    @property
    def empty(self) -> bool:
        return not self._units

    @property
    def has_work(self) -> bool:
        with self.lock:
            return self._sending or bool(self._due_at)

    def add(self, step: Step) -> bool:
        """`step` has only the content that is new since it was last added. True if there is now something to send."""
        size, unit = size_of(step), step.unit
        with self.lock:
            if unit in self._given_up:
                return False
            if self._size + size > MOST_BYTES:
                self.overflowed = True
                self.give_up(unit)
                return False
            waiting = self._units.get(unit) or self._units.setdefault(unit, _Waiting())
            if known := waiting.steps.get(step.id):
                step = replace(step, content={**known.content, **step.content})
            waiting.steps[step.id] = step
            waiting.sizes[step.id] = waiting.sizes.get(step.id, 0) + size
            self._size += size
            if step.status == "running":
                waiting.running.add(step.id)
                return False
            waiting.running.discard(step.id)
            unread = step.kind == "llm" and attr.ABANDONED in step.attributes
            (waiting.streaming.add if unread else waiting.streaming.discard)(step.id)
            crowded = self._size > EARLY_BYTES
            if waiting.running and step.role != "episode" and not crowded:
                return False
            self._due_at[unit] = time.monotonic() + (
                _STREAM_WAIT_S if waiting.streaming and not crowded else 0
            )
            return True

    def stop_waiting_for_streams(self) -> None:
        """Make the episodes that wait for an unread stream due now."""
        with self.lock:
            self._due_at = dict.fromkeys(self._due_at, 0)

    def give_up(self, unit: str) -> None:
        with self.lock:
            self._size -= sum(self._units.pop(unit, _Waiting()).sizes.values())
            self._due_at.pop(unit, None)
            self._given_up[unit] = None
            if len(self._given_up) > _MOST_GIVEN_UP:
                self._given_up.popitem(last=False)

    @contextmanager
    def due(self) -> Iterator[list[list[Step]]]:
        """Take out the steps of each unit that is due. Running steps are included, but also stay here."""
        with self.lock:
            now, before = time.monotonic(), self._size
            units = [self._take(unit) for unit, at in self._due_at.copy().items() if at <= now]
            # They count against the bound for as long as a slow backend keeps them in memory.
            taken = before - self._size
            self._size, self._sending = before, bool(units)
        try:
            yield units
        finally:
            with self.lock:
                self._size, self._sending = self._size - taken, False

    def _take(self, unit: str) -> list[Step]:
        del self._due_at[unit]
        waiting = self._units[unit]
        steps = list(waiting.steps.values())
        for step in steps:
            if step.status != "running":
                del waiting.steps[step.id]
                waiting.streaming.discard(step.id)
                self._size -= waiting.sizes.pop(step.id)
        if not waiting.steps:
            del self._units[unit]
        return steps

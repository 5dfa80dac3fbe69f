"""Which episode a thread is in the middle of. The calls that make up an episode are a series."""

import re
from collections import OrderedDict
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from reflectrace.capture import interception, settings, sinks
from reflectrace.capture.recording import MOST_SERIES
from reflectrace.core import faults, signals
from reflectrace.core.values import digest
from reflectrace.journal import location

_SERIES = re.compile(r"[\da-f]{16}")


class Turn(NamedTuple):
    """The work on one question, from its input to the graph's end."""

    series: str
    task: list[str] | None


_unfinished: WeakKeyDictionary[Any, OrderedDict[str, Turn]] = WeakKeyDictionary()
_lock = Lock()


class Thread:
    def __init__(self, checkpointer: Any, thread_id: object) -> None:
        self._id = str(thread_id)
        self._turns = _unfinished.setdefault(checkpointer, OrderedDict())
        self._outlives_process = type(checkpointer).__name__ != "InMemorySaver"

    def resumed(self, checkpoint: str | None) -> Turn | None:
        """A note counts for more than our memory, since another process may have had the thread in between."""
        turn = self._turns.get(self._id)
        if checkpoint and (note := self._note(checkpoint)):
            with signals.suppress(OSError, ValueError):
                series = note.read_text(encoding="ascii")
                note.unlink()
                if _SERIES.fullmatch(series) and not (turn and turn.series == series):
                    return Turn(series, None)
        return turn

    def begin(self, turn: Turn) -> None:
        with _lock:
            self._turns[self._id] = turn
            if len(self._turns) > MOST_SERIES:
                self._turns.popitem(last=False)

    def pause(self, turn: Turn, checkpoint: str) -> None:
        """Leaves a note in the store, so that nothing of ours has to go into the user's checkpoints."""
        if note := self._note(checkpoint):
            with faults.guarded("note a paused thread, so another process would resume it as a new episode"):
                location.create(note.parents[1])
                note.parent.mkdir(mode=0o700, exist_ok=True)
                note.touch(mode=0o600)
                note.write_text(turn.series, encoding="ascii")

    def finish(self) -> None:
        with _lock:
            self._turns.pop(self._id, None)

    def _note(self, checkpoint: str) -> Path | None:
        if not self._outlives_process or interception.session is not None:
            return None
        store = sinks.journal_for(settings.current().store).store
        return Path(store, location.PAUSED, digest(f"{self._id} {checkpoint}"))

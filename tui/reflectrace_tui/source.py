"""The store as the UI sees it: it may not exist yet, and may be deleted at any time. For worker threads only."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from reflectrace.core.errors import MissingStoreError, ReflectraceError
from reflectrace.journal import location
from reflectrace.model import Episode
from reflectrace.store.interface import EpisodeReader
from reflectrace.store.opening import open_reader
from reflectrace.store.selection import Selection

# Differs whenever the contents do. The file's time tells a new store from a deleted one of the same revision.
Version: TypeAlias = tuple[int, int]

# DuckDB must not be in a query when the interpreter ends, but a store that someone else holds is not waited for.
_CLOSING_S = 10
# A server takes several queries at once, so a long report holds up no episode. Nor does it hold up quitting.
_REMOTE_TURNS, _REMOTE_CLOSING_S = 4, 1


class Source:
    """Of a folder, or of a URL."""

    def __init__(self, store: Path | str) -> None:
        self._folder = store if isinstance(store, Path) else None
        self._reader = None if self._folder else open_reader(store)
        self.name = self._reader.name if self._reader else str(store)
        self.window = self._reader.window if self._reader else None
        self._turns = 1 if self._folder else _REMOTE_TURNS
        self._turn = threading.Semaphore(self._turns)
        self._closed = False

    @contextmanager
    def reading(self) -> Iterator[EpisodeReader]:
        with self._turn:
            self._stop_if_closed()
            # Checked each time, since a reader would make a new store in a folder that has been emptied.
            if self._folder and not location.is_store(self._folder):
                raise MissingStoreError(f"The store at {self.name} was deleted.")
            self._reader = self._reader or open_reader(self._folder)
            yield self._reader

    def poll(self) -> Version | None:
        """Brings in what agents have written. None while there is no store."""
        try:
            with self.reading() as reader:
                revision = reader.refresh(lambda done, total: self._stop_if_closed())
                return revision, (self._folder / location.DATABASE).stat().st_mtime_ns if self._folder else 0
        except (MissingStoreError, FileNotFoundError):
            return None

    def episode(self, episode_id: str, known: Episode | None = None) -> Episode:
        """The `known` one itself, if it has ended and nothing was added since."""
        with self.reading() as reader:
            if known and known.status != "running":
                found = reader.summaries(Selection(ids=[episode_id]))
                if [(one.span_count, one.status) for one in found] == [(known.span_count, known.status)]:
                    return known
            if not reader.known_ids([episode_id]):
                raise ReflectraceError(f"Episode {episode_id[:8]} is no longer in the store.")
            return reader.episode(episode_id)

    def close(self) -> None:
        self._closed = True
        deadline = time.monotonic() + (_CLOSING_S if self._folder else _REMOTE_CLOSING_S)
        taken = sum(
            self._turn.acquire(timeout=max(0, deadline - time.monotonic())) for _ in range(self._turns)
        )
        if taken == self._turns and self._reader:
            self._reader.close()
        for _ in range(taken):
            self._turn.release()

    def _stop_if_closed(self) -> None:
        if self._closed:
            raise ReflectraceError("The UI was closed.")

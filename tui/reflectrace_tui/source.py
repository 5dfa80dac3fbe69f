"""The store as the UI sees it: it may not exist yet, and may be deleted at any time. For worker threads only."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from rich.text import Text

from reflectrace.core.errors import MissingStoreError, ReflectraceError
from reflectrace.journal import location
from reflectrace.model import Episode
from reflectrace.render.episode.listing import task_title
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.interface import EpisodeReader
from reflectrace.store.opening import open_reader
from reflectrace.store.selection import Selection

# Differs whenever the contents do. The file's time tells a new store from a deleted one of the same revision.
Version: TypeAlias = tuple[int, int]

# Wait this long for queries when quitting: DuckDB must be idle at exit, but another process may hold the store.
_CLOSING_S = 10
# A server takes several queries at once, so a long report delays nothing else, and quitting need not wait for it.
_REMOTE_SLOTS, _REMOTE_CLOSING_S = 4, 1


def task_titles(reader: EpisodeReader, episode_ids: Sequence[str]) -> dict[str, Text]:
    """As the list shows them, for the reports that know only an episode's `task`."""
    found = reader.summaries(Selection(ids=episode_ids)) if episode_ids else []
    return {episode.id: task_title(episode) for episode in found}


class Source:
    """Serialises the workers' access to a store, which is a folder or a URL."""

    def __init__(self, store: Path | str) -> None:
        self._folder = store if isinstance(store, Path) else None
        self._reader = None if self._folder else open_reader(store)
        self.name = self._reader.name if self._reader else str(store)
        self.window = self._reader.window if self._reader else None
        self._slot_count = 1 if self._folder else _REMOTE_SLOTS
        self._slots = threading.Semaphore(self._slot_count)
        self._closed = False

    @property
    def shortfall(self) -> str:
        """What a full disk kept the last poll from reading in, as a message. Any thread may ask."""
        return self._reader.database.shortfall if isinstance(self._reader, Reader) else ""

    @contextmanager
    def reading(self) -> Iterator[EpisodeReader]:
        with self._slots:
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
                if found and (found[0].span_count, found[0].status) == (known.span_count, known.status):
                    return known
            if not reader.known_ids([episode_id]):
                raise ReflectraceError(f"Episode {episode_id[:8]} is no longer in the store.")
            return reader.episode(episode_id)

    def close(self) -> None:
        self._closed = True
        deadline = time.monotonic() + (_CLOSING_S if self._folder else _REMOTE_CLOSING_S)
        taken = sum(
            self._slots.acquire(timeout=max(0, deadline - time.monotonic())) for _ in range(self._slot_count)
        )
        if taken == self._slot_count and self._reader:
            self._reader.close()
        for _ in range(taken):
            self._slots.release()

    def _stop_if_closed(self) -> None:
        if self._closed:
            raise ReflectraceError("The UI was closed.")

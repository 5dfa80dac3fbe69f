"""Typed read access for scripts and notebooks."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Self

from reflectrace.model import Episode, EpisodeSummary
from reflectrace.store import location
from reflectrace.store.reader import Reader
from reflectrace.store.selection import Selection, parse_time
from reflectrace.store.sql import Rows, run_query


class Store:
    """Each call sees all that agents have written so far. No file is held between calls."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._reader = Reader(location.locate(path))
        self._reader.refresh()

    @property
    def path(self) -> Path:
        return self._reader.path

    def episodes(
        self,
        *,
        agent: str | None = None,
        variant: str | None = None,
        task: str | None = None,
        labels: Mapping[str, str] | None = None,
        verdict: str | None = None,
        finding: str | None = None,
        since: datetime | str | None = None,
        search: str | None = None,
        limit: int | None = None,
    ) -> list[EpisodeSummary]:
        """Newest first. The filters are those of the command line."""
        selection = Selection(
            agent=agent,
            variant=variant,
            task=task,
            labels={name: str(value) for name, value in (labels or {}).items()},
            verdicts=[verdict] if verdict else [],
            findings=[finding] if finding else [],
            since=parse_time(since) if isinstance(since, str) else since,
            search=[search] if search else [],
        )
        self._reader.refresh()
        return self._reader.summaries(selection, limit=limit or None)

    def episode(self, episode_id: str) -> Episode:
        """One whole episode, by any unambiguous start of its id, or `last`."""
        self._reader.refresh()
        return self._reader.episode(episode_id)

    def sql(self, query: str, parameters: Sequence[object] = ()) -> Rows:
        """One read-only query over the views, with `?` for each parameter."""
        self._reader.refresh()
        return run_query(self._reader.database, query, parameters)

    def close(self) -> None:
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

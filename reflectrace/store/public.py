"""Typed read access for scripts and notebooks."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Self, TypedDict, Unpack

from reflectrace.analysis.causes.cause import CauseReport
from reflectrace.analysis.diff.comparison import Diff, require_attempts
from reflectrace.analysis.reporting.comparison import VariantComparison
from reflectrace.analysis.reporting.figures import Report
from reflectrace.analysis.reporting.lessons import LessonReport
from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode, EpisodeSummary
from reflectrace.store import reports
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.duckdb.sql import Rows, run_query
from reflectrace.store.interface import EpisodeReader
from reflectrace.store.opening import open_reader
from reflectrace.store.selection import Selection, build_selection


class Filters(TypedDict, total=False):
    """Those of the command line."""

    agent: str | None
    variant: str | None
    task: str | None
    labels: Mapping[str, str] | None
    verdict: str | None
    finding: str | None
    cause: str | None
    since: datetime | str | None
    search: str | None


class Store:
    """Each call sees all that agents have written so far. No file is held between calls."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._reader = open_reader(path)
        self._reader.refresh()

    @property
    def path(self) -> Path:
        return self._local("has no path").path

    def episodes(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> list[EpisodeSummary]:
        """Newest first."""
        return self._refreshed().summaries(selection_of(filters), limit=limit or None)

    def episode(self, episode_id: str) -> Episode:
        """One whole episode, by any unambiguous start of its id, or `last`."""
        return self._refreshed().episode(episode_id)

    def diff(self, episode_id: str, a: int | str | None = None, b: int | None = None) -> Diff:
        """For a notebook: each attempt against the next, attempt `a` against `b`, or this episode against `a`."""
        episode = self.episode(episode_id)
        match a, b:
            case None, None:
                return Diff(episode, tuple(pairwise(range(1, len(episode.attempts) + 1))))
            case int(left), int(right):
                require_attempts(episode, left, right)
                return Diff(episode, ((left, right),))
            case str(other), None:
                return Diff(episode, (self.episode(other),))
        raise ReflectraceError('Give two attempt numbers, as in diff("last", 1, 3), or one other episode.')

    def report(
        self, *, by: str | Sequence[str] = (), latency_budget: float | None = None, **filters: Unpack[Filters]
    ) -> Report:
        """Whether reflection pays. `by` is any of `agent`, `variant`, `model`, `day` and `label:NAME`."""
        keys = [by] if isinstance(by, str) else by
        reader, selection = self._refreshed(), selection_of(filters)
        return reports.with_causes(reports.report(reader, selection, keys, latency_budget), reader, selection)

    def causes(self, *, limit: int | None = 5, **filters: Unpack[Filters]) -> CauseReport:
        """What sets stuck episodes apart from those that recovered. `limit` is for each agent."""
        return reports.causes(self._refreshed(), selection_of(filters), limit or None)

    def compare(self, a: str, b: str, **filters: Unpack[Filters]) -> VariantComparison:
        """Two variants, paired by task. Differences are `b` less `a`."""
        return reports.compare(self._refreshed(), selection_of(filters), a, b)

    def lessons(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> LessonReport:
        """The lessons that the episodes wrote or recalled, with their health. Flagged ones come first."""
        return reports.lessons(self._refreshed(), selection_of(filters), limit or None)

    def sql(self, query: str, parameters: Sequence[object] = ()) -> Rows:
        """One read-only query over the views, with `?` for each parameter."""
        self._reader.refresh()
        return run_query(self._local("has none of the views that `sql` reads").database, query, parameters)

    def close(self) -> None:
        self._reader.close()

    def _refreshed(self) -> EpisodeReader:
        self._reader.refresh()
        return self._reader

    def _local(self, lacks: str) -> Reader:
        if not isinstance(self._reader, Reader):
            raise ReflectraceError(f"{self._reader.name} is not a local store, and {lacks}.")
        return self._reader

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def selection_of(filters: Filters) -> Selection:
    if unknown := sorted(filters.keys() - Filters.__optional_keys__):
        raise TypeError(f"{unknown[0]!r} is not a filter: choose from {', '.join(Filters.__annotations__)}")
    verdict, finding, search = filters.get("verdict"), filters.get("finding"), filters.get("search")
    return build_selection(
        agent=filters.get("agent"),
        variant=filters.get("variant"),
        task=filters.get("task"),
        labels=filters.get("labels") or {},
        verdicts=[verdict] if verdict else [],
        findings=[finding] if finding else [],
        causes=[cause] if (cause := filters.get("cause")) else [],
        since=filters.get("since"),
        search=[search] if search else [],
    )

"""The collector's table as an `EpisodeReader`."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import datetime
from typing import Any

from reflectrace.analysis.causes.many import Signals, gather
from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode
from reflectrace.spans.summary import SHORT_ID_LENGTH
from reflectrace.store import listing
from reflectrace.store.clickhouse import lessons, spans, summaries
from reflectrace.store.clickhouse.address import parse
from reflectrace.store.clickhouse.connection import TABLE, Connection
from reflectrace.store.clickhouse.split_episodes import SplitEpisodes
from reflectrace.store.clickhouse.summaries import EPISODE_ID, IS_CALL, IS_OUTCOME, MOMENT, Clause
from reflectrace.store.queries.aggregates import Aggregates
from reflectrace.store.queries.lessons import LessonQueries
from reflectrace.store.selection import Selection, parse_time

# Each change makes the UI run all its queries again, and a busy table always has one. So poll rarely, and wait at
# least this many times as long as the queries since the last poll took.
LOOK_EVERY_S = 10
_REST_FACTOR = 10
# Whole episodes are fetched about this many spans at a time.
_PAGE_SPANS = 5000
# Count each episode as at least this many spans, so that a page's ids fit the server's 128 KiB parameter limit.
_LEAST_SPANS = 10


class ClickHouseReader(listing.ListingReader):
    """Several threads may use it at once, so that a long report holds up nothing else."""

    keeps_signals = False

    def __init__(self, url: str, clock: Callable[[], float] = time.monotonic) -> None:
        address = parse(url)
        self.name, self.window = str(address), address.window
        self._connection = Connection(address)
        self._split_episodes = SplitEpisodes(self._connection)
        self._clock = clock
        self._watched_from = summaries.nanoseconds(self._window_start())
        self._revision = 0
        self._looked_at: float | None = None

    def refresh(self, progress: Callable[[int, int], None] | None = None) -> int:
        """The revision is the number of spans that carry summaries, which the sorting key alone can count."""
        connection = self._connection
        rest = max(LOOK_EVERY_S, _REST_FACTOR * connection.busy_s)
        if self._looked_at is None or (not connection.waiting and self._clock() >= self._looked_at + rest):
            connection.check_table()
            query = f"SELECT count() FROM {TABLE} WHERE ({IS_CALL} OR {IS_OUTCOME}) AND Timestamp >= {MOMENT}"
            [(self._revision,)] = connection.rows(query, [self._watched_from])
            self._looked_at, connection.busy_s = self._clock(), 0
        return self._revision

    def close(self) -> None:
        self._connection.close()

    def known_ids(self, ids: Iterable[str]) -> set[str]:
        if not (wanted := list(ids)):
            return set()
        source, values = summaries.selected(self._connection, Selection(ids=wanted), ())
        return {found for (found,) in self._connection.rows(f"SELECT id FROM {source}", values)}

    def resolve(self, name: str) -> str:
        name = name.strip().lower()
        if name == "last":
            return self._last()
        ids = []
        if re.fullmatch("[0-9a-f]+", name):
            where, values = summaries.starting_with(self._connection, name)
            if len(name) < SHORT_ID_LENGTH:
                where += f" AND Timestamp >= {MOMENT}"
                values = [*values, summaries.nanoseconds(self._window_start())]
            query = f"SELECT DISTINCT {EPISODE_ID} AS id FROM {TABLE} WHERE {where} ORDER BY id"
            ids = [found for (found,) in self._connection.rows(query, values)]
            if not ids and len(name) < SHORT_ID_LENGTH:
                raise ReflectraceError(
                    f'No episode of the last {self.window} has an id that starts with "{name}":'
                    f" give {SHORT_ID_LENGTH} digits or more to look further back."
                )
        listing.check_one_match(name, ids)
        return str(ids[0])

    def episode(self, name: str) -> Episode:
        for found in spans.fetch(self._connection, [self.resolve(name)]):
            return found
        raise ReflectraceError(f'No span of the episode "{name}" can be read from {self.name}.')

    def episodes(self, selection: Selection) -> Iterator[Episode]:
        source, values = self._selected(selection)
        query = f"""SELECT arrayMap(one -> one.2, arraySort(groupArray((start_ns, id)))),
                min(start_ns), max(latest_call_ns), max(series)
            FROM (SELECT id, start_ns, latest_call_ns, series,
                intDiv(sum(greatest(span_count, {_LEAST_SPANS})) OVER (ORDER BY start_ns, id), {_PAGE_SPANS}) AS page
                FROM {source})
            GROUP BY page ORDER BY page"""
        for ids, first, last, any_series in self._connection.rows(query, values):
            # Another process may have made a call of a series at any time, so a series has no bounds on its time.
            yield from spans.fetch(self._connection, ids, None if any_series else (first, last))

    def aggregates(self, selection: Selection) -> AbstractContextManager[Aggregates]:
        return nullcontext(Aggregates(self._rows, *self._selected(selection), summaries.CLICKHOUSE))

    def lesson_queries(self, selection: Selection) -> AbstractContextManager[LessonQueries]:
        return lessons.lesson_queries(self._connection, self._bounded(selection), self._selected)

    def launch(self, episode_id: str) -> None:
        """Commands are never exported."""

    def signals(self, selection: Selection) -> AbstractContextManager[Signals]:
        return nullcontext(gather(self.episodes(selection)))

    def _rows(self, query: str, values: Sequence[object]) -> list[tuple[Any, ...]]:
        return self._connection.rows(query, values)

    def _last(self) -> str:
        # Find the latest call through the sorting key first, to avoid reading every summary in the window.
        query = f"SELECT maxOrNull(toUnixTimestamp(Timestamp)) FROM {TABLE} WHERE {IS_CALL} AND Timestamp >= {MOMENT}"
        start = self._window_start()
        [(second,)] = self._connection.rows(query, [summaries.nanoseconds(start)])
        for since in (datetime.fromtimestamp(second, start.tzinfo), start) if second else ():
            if found := self.summaries(Selection(since=since), limit=1):
                return found[0].id
        raise ReflectraceError(f"{self.name} has no episode of the last {self.window}: name one by its id.")

    def _window_start(self) -> datetime:
        """To the minute, so that the queries of one screen agree."""
        return parse_time(self.window).replace(second=0, microsecond=0)

    def _bounded(self, selection: Selection) -> Selection:
        if selection.causes:
            raise ReflectraceError(
                f"{self.name} keeps no causes to filter by: use --finding or --search,"
                " or copy the episodes with `reflectrace import --from`."
            )
        is_bounded = selection.since or selection.ids
        return selection if is_bounded else replace(selection, since=self._window_start())

    def _selected(self, selection: Selection) -> Clause:
        selection = self._bounded(selection)
        return summaries.selected(self._connection, selection, self._split_episodes.summaries(selection))

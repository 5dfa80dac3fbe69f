"""Summarise episodes that are split over processes, because a grade or a call of a series came from another one.

Each process summarises only what it saw. So these episodes are fetched and analysed here, and their summaries are
sent to ClickHouse with the query, where they count like any other.
"""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson

from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.spans.summary import PIECES, summary_attributes
from reflectrace.store.clickhouse import spans
from reflectrace.store.clickhouse.connection import TABLE, Connection
from reflectrace.store.clickhouse.summaries import (
    COMPLETENESS,
    END,
    EPISODE_ID,
    IS_CALL,
    IS_OUTCOME,
    SUMMARY_ATTRIBUTES,
    Clause,
    all_of,
    candidate_spans,
    summary_attribute,
)
from reflectrace.store.selection import Selection

# Each is fetched once, and then adds about 3 KB to every query.
MAX_SPLIT_EPISODES = 1000
_PAGE_EPISODES = 250

_ABOUT = summary_attribute("about")
_IS_GRADE = f"{IS_OUTCOME} AND mapContains(SpanAttributes, '{attr.OF_RESULT}')"
_IS_PIECE = f"({IS_CALL} AND SpanAttributes['{attr.ROLE}'] = 'episode') OR ({_IS_GRADE})"


class _Cached(NamedTuple):
    summary: dict[str, str]
    pieces: int
    until_ns: int


class SplitEpisodes:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._cache: dict[str, _Cached] = {}

    def summaries(self, selection: Selection) -> list[dict[str, str]]:
        """The summary attributes of each split episode that `selection` might include."""
        split = self._find_split(selection)
        if len(split) > MAX_SPLIT_EPISODES:
            faults.warn_once(
                "reflectrace counts some episodes without a grade or a call from another process",
                f"it puts only the newest {MAX_SPLIT_EPISODES:,} such episodes together, so narrow the agent or the"
                " time, or judge a copy made by `reflectrace import --from`",
            )
        wanted = {key: (pieces, ended) for key, pieces, ended in split[:MAX_SPLIT_EPISODES]}
        now, before = time.time_ns(), self._cache
        found = {
            key: cached
            for key, (pieces, _) in wanted.items()
            if (cached := before.get(key)) and cached.pieces == pieces and now < cached.until_ns
        }
        for key, summary in self._summarise([key for key in wanted if key not in found]):
            pieces, ended = wanted[key]
            # More steps may still arrive, so cache the summary only for as long as the episode has been over.
            found[key] = _Cached(summary, pieces, time.time_ns() + now - ended)
        self._cache = dict([*(before | found).items()][-2 * MAX_SPLIT_EPISODES :])
        return [cached.summary for cached in found.values()]

    def _find_split(self, selection: Selection) -> list[tuple[str, int, int]]:
        """Each split episode's id, its number of calls and grades, and when the last of those ended. Newest first."""
        candidates = candidate_spans(self._connection, selection)
        # Many tables have no late grades or series, which the index on attribute names shows quickly.
        is_split = (
            f"({_IS_GRADE} AND {_ABOUT} = '') OR ({IS_CALL} AND mapContains(SpanAttributes, '{attr.SERIES}'))"
        )
        where, values = all_of((is_split, ()), candidates)
        if not self._connection.rows(f"SELECT 1 FROM {TABLE} WHERE {where} LIMIT 1", values):
            return []
        where, values = all_of((_IS_PIECE, ()), candidates)
        named = (("agent", selection.agent), ("variant", selection.variant))
        filters: list[Clause] = [
            (f"JSONExtractString(about, '{key}') = ?", [value]) for key, value in named if value is not None
        ]
        # The count alone would miss a grade if the summary includes calls from before the window.
        lacking = f"pieces > greatest(1, JSONExtractUInt(about, '{PIECES}')) OR ended > stated_until"
        having, more = all_of(("about != ''", ()), (lacking, ()), *filters)
        return self._connection.rows(
            f"""SELECT id, pieces, ended FROM (
                SELECT {EPISODE_ID} AS id, uniqExact(SpanId) AS pieces, max({END}) AS ended,
                    argMax({_ABOUT}, {COMPLETENESS}) AS about, argMax({END}, {COMPLETENESS}) AS stated_until
                FROM {TABLE} WHERE {where} GROUP BY id)
            WHERE {having} ORDER BY ended DESC, id LIMIT {MAX_SPLIT_EPISODES + 1}""",
            [*values, *more],
        )

    def _summarise(self, ids: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
        for episode in spans.fetch_in_pages(self._connection, ids, _PAGE_EPISODES):
            as_text = {
                key: value if isinstance(value, str) else orjson.dumps(value).decode()
                for key, value in summary_attributes(episode).items()
                if key.removeprefix(attr.EPISODE_PREFIX) in SUMMARY_ATTRIBUTES
            }
            yield episode.id, {attr.EPISODE_ID: episode.id, **as_text}

"""Episodes that no span states whole: a grade or a call of a series came from another process.

Each process states only what it saw. So these are fetched and analysed here, and their statements go to
ClickHouse with the query, where they count like any other.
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
    END,
    EPISODE_ID,
    FULLNESS,
    IS_CALL,
    IS_OUTCOME,
    STATED,
    Clause,
    all_of,
    in_reach,
    stated,
)
from reflectrace.store.selection import Selection

# Each is fetched once, and then adds about 3 KB to every query.
MOST_RESTATED = 1000
_PAGE_EPISODES = 250

_ABOUT = stated("about")
_IS_GRADE = f"{IS_OUTCOME} AND mapContains(SpanAttributes, '{attr.OF_RESULT}')"
_IS_PIECE = f"({IS_CALL} AND SpanAttributes['{attr.ROLE}'] = 'episode') OR ({_IS_GRADE})"


class _Kept(NamedTuple):
    statement: dict[str, str]
    pieces: int
    until_ns: int


class Restater:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._kept: dict[str, _Kept] = {}

    def statements(self, selection: Selection) -> list[dict[str, str]]:
        """The attributes of a span for each episode that needs one, and that `selection` might choose."""
        split = self._split(selection)
        if len(split) > MOST_RESTATED:
            faults.warn_once(
                "reflectrace counts some episodes without a grade or a call from another process",
                f"it puts only the newest {MOST_RESTATED:,} such episodes together, so narrow the agent or the"
                " time, or judge a copy made by `reflectrace import --from`",
            )
        wanted = {key: (pieces, ended) for key, pieces, ended in split[:MOST_RESTATED]}
        now, before = time.time_ns(), self._kept
        found = {
            key: kept
            for key, (pieces, _) in wanted.items()
            if (kept := before.get(key)) and kept.pieces == pieces and now < kept.until_ns
        }
        for key, statement in self._fetched([key for key in wanted if key not in found]):
            pieces, ended = wanted[key]
            # Its steps may still be on their way, so it is trusted only for as long as it has been over.
            found[key] = _Kept(statement, pieces, time.time_ns() + now - ended)
        self._kept = dict([*(before | found).items()][-2 * MOST_RESTATED :])
        return [kept.statement for kept in found.values()]

    def _split(self, selection: Selection) -> list[tuple[str, int, int]]:
        """Each one's id, its count of pieces, and when the last of them ended. Newest first."""
        reach = in_reach(self._connection, selection)
        # Many fleets have neither, which the index on the attributes' names tells at once.
        signs = (
            f"({_IS_GRADE} AND {_ABOUT} = '') OR ({IS_CALL} AND mapContains(SpanAttributes, '{attr.SERIES}'))"
        )
        where, values = all_of((signs, ()), reach)
        if not self._connection.rows(f"SELECT 1 FROM {TABLE} WHERE {where} LIMIT 1", values):
            return []
        where, values = all_of((_IS_PIECE, ()), reach)
        named = (("agent", selection.agent), ("variant", selection.variant))
        filters: list[Clause] = [
            (f"JSONExtractString(about, '{key}') = ?", [value]) for key, value in named if value is not None
        ]
        # The count alone would miss a grade where the statement counts calls from before the window.
        lacking = f"pieces > greatest(1, JSONExtractUInt(about, '{PIECES}')) OR ended > stated_until"
        having, more = all_of(("about != ''", ()), (lacking, ()), *filters)
        return self._connection.rows(
            f"""SELECT id, pieces, ended FROM (
                SELECT {EPISODE_ID} AS id, uniqExact(SpanId) AS pieces, max({END}) AS ended,
                    argMax({_ABOUT}, {FULLNESS}) AS about, argMax({END}, {FULLNESS}) AS stated_until
                FROM {TABLE} WHERE {where} GROUP BY id)
            WHERE {having} ORDER BY ended DESC, id LIMIT {MOST_RESTATED + 1}""",
            [*values, *more],
        )

    def _fetched(self, ids: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
        for episode in spans.fetch_in_pages(self._connection, ids, _PAGE_EPISODES):
            as_text = {
                key: value if isinstance(value, str) else orjson.dumps(value).decode()
                for key, value in summary_attributes(episode).items()
                if key.removeprefix(attr.EPISODE_PREFIX) in STATED
            }
            yield episode.id, {attr.EPISODE_ID: episode.id, **as_text}

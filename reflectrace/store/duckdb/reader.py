"""The local store as an `EpisodeReader`, and the little more that only it can answer."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from reflectrace.analysis.causes.many import Signals
from reflectrace.analysis.loop.implied import Habit
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import launch, location
from reflectrace.model import Edge, Episode
from reflectrace.store import listing
from reflectrace.store.duckdb import fold, habits, refreshing, schema, signals, units
from reflectrace.store.duckdb.database import Database
from reflectrace.store.duckdb.rows import episode_of
from reflectrace.store.queries.aggregates import Aggregates
from reflectrace.store.queries.lessons import LessonQueries
from reflectrace.store.selection import Selection

# Whole episodes are fetched about this many spans at a time, and the file is let go in between.
_PAGE_SPANS = 5000


class Reader(listing.ListingReader):
    """Reads the database as it stands. `refresh` brings in what agents have written since."""

    keeps_signals = True

    def __init__(self, store: Path) -> None:
        self.path = location.require(store)
        self.database = Database(store)
        self.name = str(store)
        self.window = None

    def refresh(self, progress: fold.Progress | None = None) -> int:
        return refreshing.refresh(self.database, progress)

    def close(self) -> None:
        self.database.close()

    def known_ids(self, ids: Iterable[str]) -> set[str]:
        with self.database.reading() as db:
            return set(units.numbers_of(db, ids))

    def resolve(self, name: str) -> str:
        with self.database.reading() as db:
            return self._resolve(db, name)[1]

    def episode(self, name: str) -> Episode:
        with self.database.reading() as db:
            number, _ = self._resolve(db, name)
            [unit], outside = units.load(db, [number]), _edges_across(db, [number])
            habit = habits.used_for(db, [number])[number]
        return _episode_with_edges(unit, habit, outside)

    def launch(self, episode_id: str) -> launch.Launch | None:
        """The command that recorded the episode, if it did so into this very store."""
        query = "SELECT launch FROM internal.launches JOIN internal.units USING (unit) WHERE id = ?"
        found = self._rows(query, [episode_id])
        return launch.trusted(json.loads(found[0][0]), self.path) if found else None

    def episodes(self, selection: Selection) -> Iterator[Episode]:
        """Whole episodes, in the order in which they were stored, and in bounded memory."""
        for page in self._pages(selection):
            with self.database.reading() as db:
                loaded, outside = units.load(db, page), _edges_across(db, page)
                used = habits.used_for(db, page)
            yield from (_episode_with_edges(unit, used[unit.number], outside) for unit in loaded)

    def recorded_lines(self, selection: Selection) -> Iterator[bytes]:
        """Each episode's lines in the store's own format."""
        for page in self._pages(selection):
            with self.database.reading() as db:
                loaded = units.load(db, page)
            yield from (b"".join(unit.lines()) for unit in loaded)

    @contextmanager
    def aggregates(self, selection: Selection) -> Iterator[Aggregates]:
        with self.database.reading() as db:
            yield Aggregates(
                lambda sql, values: db.execute(sql, values).fetchall(), *self._selected(selection)
            )

    def lesson_queries(self, selection: Selection) -> AbstractContextManager[LessonQueries]:
        return nullcontext(LessonQueries(self.database.reading, *selection.condition()))

    @contextmanager
    def signals(self, selection: Selection) -> Iterator[Signals]:
        episodes = self.summaries(selection)
        with self.database.reading() as db:
            yield Signals(episodes, signals.marks(db, selection), partial(signals.examples, db))

    def _pages(self, selection: Selection) -> list[list[int]]:
        where, values = selection.condition()
        query = f"""SELECT list(unit) FROM (
                SELECT unit, sum(span_count) OVER (ORDER BY unit) // {_PAGE_SPANS} AS page
                FROM internal.summaries WHERE {where}
            ) GROUP BY page ORDER BY page"""
        return [page for (page,) in self._rows(query, values)]

    def _selected(self, selection: Selection) -> tuple[str, Sequence[object]]:
        where, values = selection.condition()
        return f"internal.summaries WHERE {where}", values

    def _rows(self, query: str, values: Sequence[object]) -> list[tuple[Any, ...]]:
        with self.database.reading() as db:
            return db.execute(query, values).fetchall()

    def _resolve(self, db: DuckDBPyConnection, name: str) -> tuple[int, str]:
        name = name.strip().lower()
        if name == "last":
            query = "SELECT unit, id FROM internal.summaries WHERE NOT loose ORDER BY latest_call_ns DESC, id LIMIT 1"
            if not (found := db.execute(query).fetchall()):
                raise ReflectraceError(
                    f"The store at {self.path} has no episodes yet. {location.HOW_TO_RECORD}"
                )
            return found[0][0], found[0][1]
        query = "SELECT unit, id FROM internal.summaries WHERE starts_with(id, ?) ORDER BY id"
        found = db.execute(query, [name]).fetchall() if name and name.isascii() else []
        listing.check_one_match(name, [unit_id for _, unit_id in found])
        return found[0][0], found[0][1]


def _episode_with_edges(unit: units.Unit, habit: Habit, outside: dict[int, list[Edge]]) -> Episode:
    episode = episode_of(unit, habit)
    return replace(episode, lineage=(*episode.lineage, *outside.get(unit.number, ())))


def _edges_across(db: DuckDBPyConnection, numbers: list[int]) -> dict[int, list[Edge]]:
    """The edges with one end in these units and the other in another."""
    here = schema.among(numbers)
    if not db.execute(
        f"""SELECT 1 FROM internal.lesson_rows WHERE {here} UNION ALL
        SELECT 1 FROM internal.edge_rows WHERE {here} AND source_episode IS NOT NULL LIMIT 1"""
    ).fetchall():
        return {}
    rows = db.execute(
        f"""WITH near AS (
            SELECT unit, lesson_id, operation, step, start_ns FROM internal.lesson_rows
            WHERE lesson_id IN (SELECT lesson_id FROM internal.lesson_rows WHERE {here})
        ), edges AS (
            SELECT DISTINCT r.unit AS source_unit, r.step AS source, 'recalls' AS relation,
                w.unit AS target_unit, w.step AS target
            FROM (FROM near WHERE operation = 'read') r
            ASOF JOIN (FROM near WHERE operation IN ('write', 'update')) w
                ON w.lesson_id = r.lesson_id AND w.start_ns <= r.start_ns
            UNION ALL
            SELECT u.unit, e.source, e.relation, e.unit, e.target
            FROM internal.edge_rows e JOIN internal.units u ON u.id = e.source_episode
            WHERE e.source_episode IS NOT NULL
        )
        SELECT source_unit, s.id, source, relation, target_unit, t.id, target
        FROM edges JOIN internal.units s ON s.unit = source_unit JOIN internal.units t ON t.unit = target_unit
        WHERE source_unit <> target_unit
            AND ({schema.among(numbers, "source_unit")} OR {schema.among(numbers, "target_unit")})
        ORDER BY source_unit, target_unit, source, target"""
    ).fetchall()
    found: dict[int, list[Edge]] = {}
    for source_unit, source_id, source, relation, target_unit, target_id, target in rows:
        found.setdefault(source_unit, []).append(Edge(source, relation, target, target_episode=target_id))
        found.setdefault(target_unit, []).append(Edge(source, relation, target, source_episode=source_id))
    return found

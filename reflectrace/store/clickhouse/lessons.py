"""`lessons` over ClickHouse: copy the lesson rows from episode spans into DuckDB, and run the local queries."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import duckdb
import orjson

from reflectrace.analysis.reporting.lessons import Source
from reflectrace.core.errors import ReflectraceError
from reflectrace.store.clickhouse import spans
from reflectrace.store.clickhouse.connection import Connection
from reflectrace.store.clickhouse.summaries import Clause
from reflectrace.store.duckdb import schema
from reflectrace.store.duckdb.files import connect
from reflectrace.store.queries.lessons import LessonQueries
from reflectrace.store.selection import Selection

_OF_EPISODES = ("id", "agent", "variant", "results", "timed", "start_ns", "attempt_count")
# For each table, the key under which a span has its rows. The columns below are filled from the episode.
_SPAN_KEYS = {"lesson_rows": "uses", "recall_rows": "recalls"}
_EPISODE_COLUMNS = ("unit", "agent", "text")
# Episodes that are opened at once, for the critiques behind the lessons that are shown.
_PAGE_EPISODES = 100


class _Queries(LessonQueries):
    follows_reflections = False

    def __init__(self, db: duckdb.DuckDBPyConnection, connection: Connection) -> None:
        super().__init__(lambda: nullcontext(db), "id IN (SELECT id FROM picked)", ())
        self._connection = connection

    def sources(self, lesson_ids: Iterable[str]) -> dict[str, Source]:
        found = super().sources(lesson_ids)
        ids = sorted({source.episode for source in found.values()})
        critiques = {
            (episode.id, attempt.index): attempt.feedback
            for episode in spans.fetch_in_pages(self._connection, ids, _PAGE_EPISODES)
            for attempt in episode.attempts
        }
        return {
            key: replace(source, critique=critiques.get((source.episode, source.attempt or 0)))
            for key, source in found.items()
        }


@contextmanager
def lesson_queries(
    connection: Connection, selection: Selection, selected: Callable[[Selection], Clause]
) -> Iterator[LessonQueries]:
    """Whether a lesson is in use is asked of every episode in the window, of the same agent if one is named."""
    wider = Selection(since=selection.since, ids=selection.ids, agent=selection.agent, reruns=False)
    with (
        tempfile.TemporaryDirectory(prefix="reflectrace-lessons-") as name,
        closing(connect(Path(name))) as db,
    ):

        def copy(table: str, chosen: Selection, columns: dict[str, str]) -> None:
            source, values = selected(chosen)
            path = Path(name) / f"{table}.jsonl"
            connection.save(f"SELECT {', '.join(columns)} FROM {source}", values, path)
            try:
                db.execute(
                    f"CREATE TABLE {table} AS FROM read_ndjson(?, columns = ?, hive_partitioning = false)",
                    [str(path), columns],
                )
                # An error in mid-answer comes as plain text or, from some versions, as a row of its own.
                complete = not db.execute(f"FROM {table} WHERE id IS NULL").fetchall()
            except duckdb.InvalidInputException:
                complete = False
            if not complete:
                raise ReflectraceError(
                    f"ClickHouse at {connection.address.server} broke off its answer: look at less with --since."
                )

        kinds = schema.DERIVED["summaries"]
        copy("stated", wider, {column: kinds[column] for column in _OF_EPISODES} | {"lessons": "VARCHAR"})
        if selection == wider:
            db.execute("CREATE VIEW picked AS FROM stated")
        else:
            copy("picked", selection, {"id": "VARCHAR"})
        _fill_tables(db)
        yield _Queries(db, connection)


def _fill_tables(db: duckdb.DuckDBPyConnection) -> None:
    schema.create_all(db)
    db.execute("INSERT INTO internal.units SELECT rowid, id FROM stated")
    db.execute(
        "INSERT INTO internal.summaries BY NAME SELECT rowid AS unit, false AS loose, * EXCLUDE lessons FROM stated"
    )
    for table, key in _SPAN_KEYS.items():
        shape = {name: kind for name, kind in schema.DERIVED[table].items() if name not in _EPISODE_COLUMNS}
        more = ", agent, coalesce(texts[one.lesson_id], '') AS text" if table == "lesson_rows" else ""
        db.execute(
            f"""INSERT INTO internal.{table} BY NAME SELECT unit, one.*{more} FROM (
                SELECT unit, agent, said.texts, unnest(said.{key}) AS one FROM (
                    SELECT rowid AS unit, agent, from_json(try_cast(lessons AS JSON), ?) AS said
                    FROM stated WHERE lessons <> ''))""",
            [orjson.dumps({"texts": "MAP(VARCHAR, VARCHAR)", key: [shape]}).decode()],
        )

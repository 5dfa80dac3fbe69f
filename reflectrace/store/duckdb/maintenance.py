"""The state of a store, and making it smaller."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from duckdb import DuckDBPyConnection

from reflectrace.journal import location
from reflectrace.store.duckdb import backlog, schema
from reflectrace.store.duckdb.database import Database
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection

_PER_UNIT = ("units", "launches", "spans", "texts", *schema.DERIVED)
# Sizes by episode are estimates, so each round of pruning to a size aims a little below it.
_SIZE_MARGIN = 0.95


@dataclass(frozen=True, slots=True)
class StoreStatus:
    path: str
    format: int
    episodes: int
    stuck: int
    running: int
    spans: int
    loose_spans: int
    writers: int
    rejected_lines: int
    bytes: int


@dataclass(frozen=True, slots=True)
class Pruned:
    episodes: int
    spans: int
    bytes_before: int
    # None after a dry run.
    bytes_after: int | None = None


def status(reader: Reader) -> StoreStatus:
    episodes, loose = reader.totals(Selection()), reader.totals(Selection(loose=True))
    with reader.database.reading() as db:
        version = schema.read_meta(db)[schema.FORMAT]
    return StoreStatus(
        path=str(reader.path),
        format=version,
        episodes=episodes.episodes,
        stuck=episodes.stuck,
        running=episodes.running,
        spans=episodes.spans + loose.spans,
        loose_spans=loose.spans,
        writers=sum(not segment.closed for segment in backlog.list_segments(reader.path)),
        rejected_lines=sum(
            path.read_bytes().count(b"\n") for path in reader.path.glob(f"{backlog.REJECTED}/*")
        ),
        bytes=disk_bytes(reader.path),
    )


def disk_bytes(store: Path) -> int:
    size = 0
    folders = (location.JOURNALS, backlog.REJECTED, location.SENT)
    for pattern in ("*.duckdb*", location.WAITING, *(f"{folder}/*" for folder in folders)):
        for path in store.glob(pattern):
            with suppress(FileNotFoundError):
                size += path.stat().st_size
    return size


def reanalyse(reader: Reader) -> None:
    with reader.database.writing() as writing:
        schema.reset_derived(writing.db)
    reader.refresh()


def prune(reader: Reader, selection: Selection, most_bytes: int | None = None, *, dry_run: bool) -> Pruned:
    """Delete the selected episodes or, given a size, the oldest of them until the database fits.

    Steps outside any episode go by the same rules. Whatever is still running stays.
    """
    database, before = reader.database, disk_bytes(reader.path)
    selection = replace(selection, task_may_be_part=False)
    if not dry_run:
        database.require_free()
        if most_bytes is not None and database.file.stat().st_size > most_bytes:
            database.compact()
    episodes = spans = 0
    while True:
        with database.reading() as db:
            to_delete = _units_to_delete(db, database, selection, most_bytes)
        episodes += sum(not loose for _, loose, _ in to_delete)
        spans += sum(count for _, _, count in to_delete)
        if dry_run:
            return Pruned(episodes, spans, before)
        if to_delete:
            _delete(database, [unit for unit, _, _ in to_delete])
        if not to_delete or most_bytes is None:
            return Pruned(episodes, spans, before, disk_bytes(reader.path))


def _delete(database: Database, units: list[int]) -> None:
    with database.writing() as writing:
        for table in _PER_UNIT:
            writing.db.execute(f"DELETE FROM internal.{table} WHERE {schema.among(units)}")
        schema.note_change(writing.db)
    database.compact()


def _units_to_delete(
    db: DuckDBPyConnection, database: Database, selection: Selection, most_bytes: int | None
) -> list[tuple[int, bool, int]]:
    (inside, values), (outside, more) = selection.condition(), replace(selection, loose=True).condition()
    chosen = db.execute(
        f"""SELECT unit, loose, span_count FROM internal.summaries WHERE ({inside} OR {outside})
            AND unit NOT IN (SELECT unit FROM internal.spans WHERE open_by IS NOT NULL)
        ORDER BY latest_call_ns""",
        [*values, *more],
    ).fetchall()
    if most_bytes is None:
        return chosen
    size = database.file.stat().st_size
    if size <= most_bytes:
        return []
    weights: dict[int, int] = dict(
        db.execute(
            """SELECT unit, sum(size) FROM (
                SELECT unit, strlen(record) AS size FROM internal.spans
                UNION ALL SELECT unit, strlen(coalesce(text, items)) FROM internal.texts
            ) GROUP BY unit"""
        ).fetchall()
    )
    excess = sum(weights.values()) * (1 - _SIZE_MARGIN * most_bytes / size)
    for count, (unit, _, _) in enumerate(chosen, 1):
        if (excess := excess - weights[unit]) <= 0:
            return chosen[:count]
    return chosen

"""The state of a store, and making it smaller."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from duckdb import DuckDBPyConnection

from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.store.duckdb import backlog, erasing, schema, spare
from reflectrace.store.duckdb.database import Database
from reflectrace.store.duckdb.failures import UnwritableError
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection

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
            bool(line.strip())
            for path in reader.path.glob(f"{backlog.REJECTED}/*")
            for line in path.read_bytes().split(b"\n")
        ),
        bytes=disk_bytes(reader.path),
    )


def disk_bytes(store: Path) -> int:
    size = 0
    folders = (location.JOURNALS, backlog.REJECTED, location.SENT)
    for pattern in ("*.duckdb*", f"{location.WAITING}*", *(f"{folder}/*" for folder in folders)):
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
        with database.exclusive():
            database.require_free()
        if most_bytes is not None and _size(database) > most_bytes:
            # Unused blocks may be all that is too much. Without room to find that out, the estimate has to do.
            with suppress(UnwritableError):
                _rewrite_without(database, [])
    episodes = spans = 0
    while True:
        with database.reading() as db:
            to_delete = _units_to_delete(db, database, selection, most_bytes)
        if to_delete and not dry_run:
            try:
                _rewrite_without(database, [unit for unit, _, _ in to_delete])
            except UnwritableError as error:
                if spans:
                    break
                raise _no_room(error) if error.full else error from None
        episodes += sum(not loose for _, loose, _ in to_delete)
        spans += sum(count for _, _, count in to_delete)
        if dry_run or not to_delete or most_bytes is None:
            break
    return Pruned(episodes, spans, before, None if dry_run else disk_bytes(reader.path))


def prune_all(reader: Reader) -> Pruned:
    """Needs no room, and no refresh before it."""
    before = disk_bytes(reader.path)
    return Pruned(*erasing.erase_all(reader.database), before, disk_bytes(reader.path))


def _no_room(error: UnwritableError) -> ReflectraceError:
    return ReflectraceError(
        f"{error.cause} for a copy of the episodes that would stay, so nothing was deleted. Free some room,"
        " or delete more at once. `reflectrace prune --all` needs no room, and before it"
        " `reflectrace export --format reflectrace` can save episodes to another disk."
    )


def _size(database: Database) -> int:
    return database.in_use.file.stat().st_size


def _rewrite_without(database: Database, units: list[int]) -> None:
    """Copy what stays into a new file, which is the only way in which DuckDB gives space back or forgets a text.

    The one step that changes the store is the rename, so either all of the units go or none.
    """
    with database.exclusive():
        database.require_free()
        if spare.is_outdated(database.store):
            raise ReflectraceError("The store changed in the meantime, so nothing was deleted: try again.")
        with erasing.cleaning_up(database), database.replacing(database.file) as db:
            with database.attached(database.in_use.file):
                db.execute("COPY FROM DATABASE traces TO draft (SCHEMA)")
                stays = _staying(db, database, units)
                for table, columns in (schema.RECORDED | schema.DERIVED).items():
                    copy = f"INSERT INTO draft.internal.{table} FROM internal.{table}"
                    if "unit" in columns:
                        db.execute(f"{copy} WHERE get_bit(?::BIT, unit::INT) = 1", [stays])
                    else:
                        db.execute(copy)
            db.execute("USE draft")
            schema.note_change(db)


def _staying(db: DuckDBPyConnection, database: Database, units: list[int]) -> str:
    """A bit for each unit's number. A join with a list of numbers would not keep the rows in their order."""
    unread = backlog.unread_bytes(backlog.list_segments(database.store), backlog.read_offsets(db))
    # Once all is read, texts without any span are what is left of a damaged episode, and no filter can select them.
    query = f"SELECT DISTINCT unit FROM internal.{'units' if unread else 'spans'}"
    staying = {unit for (unit,) in db.execute(query).fetchall()} - set(units)
    [(last,)] = db.execute("SELECT coalesce(max(unit), 0) FROM internal.units").fetchall()
    return "".join("1" if unit in staying else "0" for unit in range(last + 1))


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
    size = _size(database)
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

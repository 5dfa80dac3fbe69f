"""Build a new database from what can still be read of a damaged one, which is kept as it is.

Only the recorded tables are saved. The next refresh analyses them again, and reads the journals from their start.
"""

import shutil
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb
import orjson
from duckdb import DuckDBPyConnection

from reflectrace.core.errors import NewerFormatError
from reflectrace.journal import location, records
from reflectrace.store.duckdb import backlog, files, schema, units
from reflectrace.store.duckdb.damaged_file import DamagedFile, Row
from reflectrace.store.duckdb.database import Database
from reflectrace.store.duckdb.failures import DamagedError, UnwritableError, explained


@dataclass(frozen=True, slots=True)
class Salvaged:
    # Where the damaged file now is.
    original: str
    # None if the file no longer tells how many it had.
    lost_episodes: int | None


def salvage(database: Database) -> Salvaged | None:
    """None if the database is sound."""
    with database.exclusive():
        if _is_sound(database):
            return None
        database.remove_leftovers()
        kept = database.store / location.DAMAGED
        kept.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="work-", dir=kept) as work:
            copy, original = Path(work, location.DATABASE), kept / f"traces-{time.time_ns()}.duckdb"
            copy.touch(mode=0o600)
            shutil.copyfile(database.file, copy)
            # An empty store first, for the sake of its first header.
            with database.replacing(new := Path(work, "new.duckdb")) as db:
                schema.create_all(db)
            with closing(DamagedFile(copy)) as source:
                source.open(sound=new)
                with database.replacing(new) as db:
                    lost = _save(source, db, database.store)
            if (log := files.log_of(database.file)).exists():
                log.rename(original.with_suffix(".duckdb.wal"))
            database.file.rename(original)
            new.rename(database.file)
            files.sync_folder(database.store)
        return Salvaged(str(original), lost if source.is_latest else None)


def _is_sound(database: Database) -> bool:
    """Read every value, so that DuckDB checks each block against its checksum."""
    if not database.file.exists():
        return True
    try:
        with database.attached() as db:
            tables = db.execute("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'internal'")
            for (table,) in tables.fetchall():
                db.execute(f"SELECT max(hash(COLUMNS(*))) FROM internal.{table}").fetchall()
        # Only a writer reads the list of free blocks. It comes last, since it may change the file.
        database.require_free()
    except DamagedError:
        return False
    except duckdb.Error as error:
        if isinstance(explained(database.file, error), UnwritableError):
            raise
        return False
    return True


def _save(source: DamagedFile, db: DuckDBPyConnection, store: Path) -> int | None:
    """Returns how many episodes are lost altogether."""
    meta: dict[str, int] = dict(source.query("FROM internal.meta") or [])
    version = meta.get(schema.FORMAT, records.FORMAT_VERSION)
    if version > records.FORMAT_VERSION:
        raise NewerFormatError.of(f"The store at {store}", version, records.FORMAT_VERSION)
    schema.create_all(db)
    ids, counts = dict[int, str](), Counter[int]()
    for rows in source.rows("spans"):
        sound = [row for row in rows if _note_span(row, ids)]
        counts.update(row[0] for row in sound)
        _insert(db, "spans", sound)
    for table in ("texts", "launches"):
        for rows in source.rows(table):
            _insert(db, table, [row for row in rows if row[0] in ids])
    _insert(db, "units", sorted(ids.items()))
    schema.reset_derived(db)
    listed = [row for rows in source.rows("summaries", "unit, span_count, loose") for row in rows]
    expected = {number: count for number, count, _ in listed}
    # A lost text shows by itself when the episode is analysed. A lost span shows only in the count.
    if "spans" not in source.incomplete and all(counts[number] >= expected[number] for number in expected):
        _mark(db, store, set())
        return 0
    _mark(db, store, {number for number in ids if counts[number] != expected.get(number)})
    lost = sum(number not in ids and not loose for number, _, loose in listed)
    return None if "summaries" in source.incomplete else lost


def _note_span(row: Row, ids: dict[int, str]) -> bool:
    with suppress(ValueError, TypeError):
        unit_id = records.unit_of(records.checked(orjson.loads(row[-1])))
        return ids.setdefault(row[0], unit_id) == unit_id
    return False


def _insert(db: DuckDBPyConnection, table: str, rows: list[Row]) -> None:
    schema.insert(db, table, (dict(zip(schema.RECORDED[table], row, strict=True)) for row in rows))


def _mark(db: DuckDBPyConnection, store: Path, hit: set[int]) -> None:
    """Also ends the spans that no journal will end any more."""
    present = {segment.writer for segment in backlog.list_segments(store)}
    running = db.execute(
        "SELECT DISTINCT unit, open_by FROM internal.spans WHERE open_by IS NOT NULL"
    ).fetchall()
    gone = {writer for _, writer in running} - present
    ended = {number for number, writer in running if writer in gone}
    marks = [records.damage_mark("", records.LOST_ROWS) | {"unit": number} for number in sorted(hit | ended)]
    for unit in units.load(db, ended):
        unit.interrupt(gone)
        units.save(db, [unit])
    schema.insert(db, "texts", marks)

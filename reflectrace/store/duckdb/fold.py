"""Fold journal lines into the database, which means merging them into its tables, one batch per transaction.

A batch commits together with its journal offsets, and folding a line twice changes nothing. So a reader may be
killed at any point.
"""

import json
from collections.abc import Callable

from duckdb import DuckDBPyConnection

from reflectrace.analysis.episode import ANALYSIS_VERSION
from reflectrace.core import faults
from reflectrace.journal import location
from reflectrace.store.dialect import IN_LIST, as_list
from reflectrace.store.duckdb import backlog, derived, schema, units
from reflectrace.store.duckdb.database import Database

# Called with the bytes done and the total.
Progress = Callable[[int, int], None]

# Spans that are analysed anew in one transaction.
_REANALYSIS_SPANS = 20_000


def catch_up(database: Database, progress: Progress | None = None) -> int:
    """Bring the database up to the journals as they are now, and return its revision."""
    database.drop_stand_in_if_free()
    with database.reading() as db:
        meta, offsets = schema.read_meta(db), _offsets(db)
    queue = backlog.pending(backlog.list_segments(database.store), offsets)
    outdated = meta[schema.ANALYSIS] != ANALYSIS_VERSION or schema.ANALYSE_FROM in meta
    if not queue and not outdated:
        return meta.get(schema.REVISION, 0)
    if not database.writable:
        faults.warn_once(
            "reflectrace cannot bring a read-only store up to date", f"copy {database.store} first"
        )
        return meta.get(schema.REVISION, 0)
    while outdated:
        with database.writing() as writing:
            outdated = _reanalyse_some(writing.db)
    done, total = 0, sum(max(0, segment.size - offsets.get(segment.path.name, 0)) for segment in queue)
    on_stand_in = database.has_stand_in
    while queue:
        with database.writing() as writing:
            if on_stand_in and writing.durable:
                # The real file is free again. It lags behind the temporary copy, so list the pending segments anew.
                queue = backlog.pending(backlog.list_segments(database.store), _offsets(writing.db))
            on_stand_in = not writing.durable
            batch = backlog.read_batch(queue, _offsets(writing.db))
            _fold(writing.db, batch)
            _move_offsets(writing.db, batch, database)
            if writing.durable:
                backlog.keep_rejected(database.store, batch)
        if writing.durable:
            backlog.remove_finished(batch)
        done += batch.size
        if progress:
            progress(min(done, total), total)
    with database.reading() as db:
        return schema.read_meta(db).get(schema.REVISION, 0)


def _offsets(db: DuckDBPyConnection) -> dict[str, int]:
    return dict(db.execute("FROM internal.offsets").fetchall())


def _move_offsets(db: DuckDBPyConnection, batch: backlog.Batch, database: Database) -> None:
    present = {path.name for path in (database.store / location.JOURNALS).glob("*.jsonl")}
    offsets = _offsets(db) | batch.offsets
    rows = [{"segment": name, "position": position} for name, position in offsets.items() if name in present]
    db.execute("DELETE FROM internal.offsets")
    schema.insert(db, "offsets", rows)


def _fold(db: DuckDBPyConnection, batch: backlog.Batch) -> None:
    known = set(units.numbers_of(db, batch.lines).values())
    if ended := batch.ended_writers:
        query = f"SELECT DISTINCT unit FROM internal.spans WHERE open_by IS NOT NULL AND open_by {IN_LIST}"
        known |= {number for (number,) in db.execute(query, [as_list(ended)]).fetchall()}
    touched = {unit.id: unit for unit in units.load(db, known)}
    [(last,)] = db.execute("SELECT coalesce(max(unit), 0) FROM internal.units").fetchall()
    new = [unit_id for unit_id in batch.lines if unit_id not in touched]
    touched |= {unit_id: units.Unit(number, unit_id) for number, unit_id in enumerate(new, last + 1)}
    schema.insert(db, "units", [{"unit": touched[unit_id].number, "id": unit_id} for unit_id in new])
    _keep_launches(db, batch, [touched[unit_id] for unit_id in new])
    gone = set(ended)
    for unit in touched.values():
        for line, writer in batch.lines.get(unit.id, ()):
            unit.add(line, writer)
        unit.interrupt(gone)
    changed = [unit for unit in touched.values() if unit.changed]
    units.save(db, changed)
    derived.rederive(db, changed, known)


def _keep_launches(db: DuckDBPyConnection, batch: backlog.Batch, new: list[units.Unit]) -> None:
    """The command behind each new unit is that of its first writer."""
    as_json = {writer: json.dumps(launch) for writer, launch in batch.launches.items() if launch}
    writers = ((unit.number, batch.lines[unit.id][0][1]) for unit in new)
    rows = [{"unit": number, "launch": as_json[writer]} for number, writer in writers if writer in as_json]
    schema.insert(db, "launches", rows)


def _reanalyse_some(db: DuckDBPyConnection) -> bool:
    """Analyse one batch of episodes again, and return whether more remain."""
    if schema.read_meta(db)[schema.ANALYSIS] != ANALYSIS_VERSION:
        schema.reset_derived(db)
    start = schema.read_meta(db).get(schema.ANALYSE_FROM)
    if start is None:
        return False
    query = (
        "SELECT DISTINCT unit FROM (SELECT unit FROM internal.spans WHERE unit >= ? ORDER BY unit LIMIT ?)"
    )
    numbers = {number for (number,) in db.execute(query, [start, _REANALYSIS_SPANS]).fetchall()}
    derived.rederive(db, units.load(db, numbers), numbers)
    schema.set_meta(db, schema.ANALYSE_FROM, max(numbers) + 1 if numbers else None)
    return bool(numbers)

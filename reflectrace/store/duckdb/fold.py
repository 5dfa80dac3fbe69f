"""Fold journal lines into the database, which means merging them into its tables, one batch per transaction.

A batch commits together with its journal offsets, and folding a line twice changes nothing. So a reader may be
killed at any point. A unit that comes up in batch after batch is stored piece by piece, and analysed once at the end.
"""

import json
from collections import Counter, deque
from collections.abc import Callable

from duckdb import DuckDBPyConnection

from reflectrace.analysis.episode import ANALYSIS_VERSION
from reflectrace.journal import location
from reflectrace.store.dialect import IN_LIST, as_list
from reflectrace.store.duckdb import backlog, damage, derived, schema, units
from reflectrace.store.duckdb.database import Database
from reflectrace.store.duckdb.workers import Workers

# Called with the bytes done and the total.
Progress = Callable[[int, int], None]

# Of the units that await analysis, one transaction takes about this many spans.
_SPANS_AT_ONCE = 6000
# A unit is analysed with each of the first so many batches in which it comes up. Two cover an episode that is cut
# by the end of a batch, whose reflections the next episode may recall.
_ANALYSED_IN_BATCHES = 2
# To guess how much work a journal holds.
_BYTES_A_SPAN = 1500


def catch_up(database: Database, progress: Progress | None = None) -> int:
    """Bring the database up to the journals as they are now, and return its revision."""
    database.drop_stand_in_if_free()
    with database.reading() as db:
        meta, offsets, unanalysed = schema.read_meta(db), backlog.read_offsets(db), _unanalysed_spans(db)
    queue = backlog.pending(backlog.list_segments(database.store), offsets)
    if not queue and unanalysed is None:
        return meta.get(schema.REVISION, 0)
    total = backlog.unread_bytes(queue, offsets)
    with Workers((unanalysed or 0) + total // _BYTES_A_SPAN) as workers:
        if unanalysed is not None:
            _analyse_the_rest(database, workers)
        if _fold_all(database, queue, workers, lambda done: progress and progress(min(done, total), total)):
            _analyse_the_rest(database, workers)
    with database.reading() as db:
        return schema.read_meta(db).get(schema.REVISION, 0)


def _fold_all(
    database: Database, queue: deque[backlog.Segment], workers: Workers, advance: Callable[[int], object]
) -> bool:
    """Returns whether any unit was left unanalysed."""
    done, on_stand_in, batches = 0, database.has_stand_in, Counter[str]()
    while queue:
        with database.writing() as writing:
            if on_stand_in and writing.durable:
                # The real file is free again. It lags behind the temporary copy, so list the pending segments anew.
                queue = backlog.pending(
                    backlog.list_segments(database.store), backlog.read_offsets(writing.db)
                )
            on_stand_in = not writing.durable
            batch = backlog.read_batch(queue, backlog.read_offsets(writing.db))
            damage.mark_those_hit(writing.db, batch)
            batches.update(batch.lines.keys())
            long = {unit_id for unit_id in batch.lines if batches[unit_id] > _ANALYSED_IN_BATCHES}
            _fold(writing.db, batch, long, workers)
            _move_offsets(writing.db, batch, database)
            if writing.durable:
                backlog.keep_rejected(database.store, batch)
        if writing.durable:
            backlog.remove_finished(batch)
        advance(done := done + batch.size)
    return max(batches.values(), default=0) > _ANALYSED_IN_BATCHES


def _move_offsets(db: DuckDBPyConnection, batch: backlog.Batch, database: Database) -> None:
    present = {path.name for path in (database.store / location.JOURNALS).glob("*.jsonl")}
    offsets = backlog.read_offsets(db) | batch.offsets
    rows = [{"segment": name, "position": position} for name, position in offsets.items() if name in present]
    db.execute("DELETE FROM internal.offsets")
    schema.insert(db, "offsets", rows)


def _fold(db: DuckDBPyConnection, batch: backlog.Batch, long: set[str], workers: Workers) -> None:
    """The `long` units are only stored, and noted as unanalysed."""
    numbers = units.numbers_of(db, batch.lines)
    known, put_off = set(numbers.values()), {numbers[unit_id] for unit_id in long & numbers.keys()}
    if ended := batch.ended_writers:
        query = f"SELECT DISTINCT unit FROM internal.spans WHERE open_by IS NOT NULL AND open_by {IN_LIST}"
        known |= {number for (number,) in db.execute(query, [as_list(ended)]).fetchall()}
    touched = {unit.id: unit for unit in units.load(db, known - put_off)}
    if put_off:
        lines = (line for unit_id in long for line, _ in batch.lines[unit_id])
        touched |= {unit.id: unit for unit in units.load_to_add(db, put_off, lines)}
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
    schema.insert(db, "unanalysed", [{"unit": unit.number} for unit in changed if unit.number in put_off])
    whole = [unit for unit in changed if unit.number not in put_off]
    derived.rederive(db, whole, known, workers, meanwhile=lambda: units.save(db, changed))


def _keep_launches(db: DuckDBPyConnection, batch: backlog.Batch, new: list[units.Unit]) -> None:
    """The command behind each new unit is that of its first writer."""
    as_json = {writer: json.dumps(launch) for writer, launch in batch.launches.items() if launch}
    writers = ((unit.number, batch.lines[unit.id][0][1]) for unit in new)
    rows = [{"unit": number, "launch": as_json[writer]} for number, writer in writers if writer in as_json]
    schema.insert(db, "launches", rows)


def _unanalysed_spans(db: DuckDBPyConnection) -> int | None:
    """None if no unit awaits analysis. All do in a store that was analysed by another release."""
    if schema.read_meta(db)[schema.ANALYSIS] != ANALYSIS_VERSION:
        where = "true"
    elif numbers := _unanalysed(db):
        where = schema.among(numbers)
    else:
        return None
    return int(db.execute(f"SELECT count(*) FROM internal.spans WHERE {where}").fetchall()[0][0])


def _unanalysed(db: DuckDBPyConnection) -> list[int]:
    query = "SELECT DISTINCT unit FROM internal.unanalysed ORDER BY unit LIMIT ?"
    return [number for (number,) in db.execute(query, [_SPANS_AT_ONCE]).fetchall()]


def _analyse_the_rest(database: Database, workers: Workers) -> None:
    while True:
        with database.writing() as writing:
            db = writing.db
            if schema.read_meta(db)[schema.ANALYSIS] != ANALYSIS_VERSION:
                schema.reset_derived(db)
            if not (waiting := _unanalysed(db)):
                return
            query = f"SELECT unit FROM internal.spans WHERE {schema.among(waiting)} ORDER BY unit LIMIT 1 OFFSET ?"
            [(last,)] = db.execute(query, [_SPANS_AT_ONCE]).fetchall() or [(waiting[-1],)]
            numbers = {number for number in waiting if number <= last}
            # By number as well as with the rows that are replaced, so that the loop is sure to end.
            db.execute(f"DELETE FROM internal.unanalysed WHERE {schema.among(numbers)}")
            derived.rederive(db, units.load(db, numbers), numbers, workers)

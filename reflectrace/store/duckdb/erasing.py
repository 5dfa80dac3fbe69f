"""Take the text of pruned episodes out of every file of the store, without needing any room.

A prune leaves an empty file as a marker before it deletes anything. Whoever finds the marker finishes the job.
"""

import os
from collections.abc import Collection, Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from reflectrace.core import attributes as attr
from reflectrace.journal import location, records
from reflectrace.journal.writer import private_opener
from reflectrace.store.dialect import IN_LIST, as_list
from reflectrace.store.duckdb import backlog, files, units
from reflectrace.store.duckdb.database import Database

_PRUNING_SOME = "pruning"
_PRUNING_ALL = "pruning-all"


@dataclass(slots=True)
class _Contents:
    """What the database and the journals hold together."""

    # For each unit, by its id.
    span_counts: dict[str, int] = field(default_factory=dict)
    episodes: set[str] = field(default_factory=set)
    # The writer of each running span, by the ids of its unit and of itself.
    open_by: dict[tuple[str, str], str] = field(default_factory=dict)
    offsets: dict[str, int] = field(default_factory=dict)
    kept: set[str] = field(default_factory=set)


def finish_interrupted(database: Database) -> None:
    some, everything = database.store / _PRUNING_SOME, database.store / _PRUNING_ALL
    if (some.exists() or everything.exists()) and database.writable:
        with database.exclusive():
            if some.exists():
                _clean_up(database)
            if everything.exists():
                began_ns = everything.stat().st_mtime_ns
                # A database that was written since then may hold episodes that nobody asked to delete.
                if not (database.file.exists() and database.file.stat().st_mtime_ns > began_ns):
                    _erase_all(database, began_ns)
                everything.unlink(missing_ok=True)


@contextmanager
def cleaning_up(database: Database) -> Iterator[None]:
    """Around the replacement of the database: afterwards no other file has text that the database lacks."""
    marker = database.store / _PRUNING_SOME
    marker.touch(mode=0o600)
    try:
        yield
    except Exception:
        marker.unlink()
        raise
    _clean_up(database)


def erase_all(database: Database) -> tuple[int, int]:
    """Delete all that is not running, read or unread. Returns how many episodes and spans that was."""
    finish_interrupted(database)
    with database.exclusive():
        database.require_free()
        return _erase_all(database, None)


def _clean_up(database: Database) -> None:
    database.remove_leftovers()
    if database.file.exists():
        with database.attached() as db:
            kept = {unit_id for (unit_id,) in db.execute("SELECT id FROM internal.units").fetchall()}
            busy = {name for (name,) in db.execute("SELECT DISTINCT open_by FROM internal.spans").fetchall()}
            offsets = backlog.read_offsets(db)
        for segment in backlog.list_segments(database.store):
            position = offsets.get(segment.path.name, 0)
            # The last segment of a writer tells the next fold that its running spans were interrupted.
            if segment.closed and segment.writer not in busy and not any(_lines(segment, position)):
                backlog.remove_segment(segment)
            else:
                _blank(segment.path, kept, position)
        _blank_rejected(database.store, kept)
    (database.store / _PRUNING_SOME).unlink()


def _erase_all(database: Database, began_ns: int | None) -> tuple[int, int]:
    """`began_ns` is when the interrupted prune began. What has happened since then stays."""
    segments = backlog.list_segments(database.store)
    found = _stored(database) if database.file.exists() else _Contents()
    for segment in segments:
        _add_unread(found, segment, began_ns)
    alive = {segment.writer for segment in segments if not segment.closed}
    running = {unit_id: writer for (unit_id, _), writer in found.open_by.items() if writer in alive}
    found.kept |= running.keys()
    to_carry = _journals_for(database, found.kept, running) if database.file.exists() else {}
    marker = database.store / _PRUNING_ALL
    if began_ns is None:
        marker.touch(mode=0o600)
    # What stays of the database moves into journals. On a full disk, that has to wait until room has been made.
    database.remove_leftovers()
    with suppress(OSError):
        _carry(to_carry)
    files.remove(database.file)
    with suppress(OSError):
        _carry(to_carry)
    for segment in segments:
        if not _blank(segment.path, found.kept, segment.size) and segment.closed:
            backlog.remove_segment(segment)
    _blank_rejected(database.store, found.kept)
    _carry(to_carry)
    marker.unlink()
    spans = sum(count for unit_id, count in found.span_counts.items() if unit_id not in found.kept)
    return len(found.episodes - found.kept), spans


def _stored(database: Database) -> _Contents:
    with database.attached() as db:
        spans = "internal.spans JOIN internal.units USING (unit)"
        counts = dict(db.execute(f"SELECT units.id, count(*) FROM {spans} GROUP BY ALL").fetchall())
        loose = {name for (name,) in db.execute("SELECT id FROM internal.summaries WHERE loose").fetchall()}
        running = db.execute(f"SELECT units.id, spans.id, open_by FROM {spans} WHERE open_by IS NOT NULL")
        open_by = {(unit_id, span): writer for unit_id, span, writer in running.fetchall()}
        return _Contents(counts, counts.keys() - loose, open_by, backlog.read_offsets(db))


def _add_unread(found: _Contents, segment: backlog.Segment, began_ns: int | None) -> None:
    is_newer = began_ns is not None and segment.writer_started_ns > began_ns
    for raw in _lines(segment, found.offsets.get(segment.path.name, 0)):
        try:
            line = orjson.loads(raw)
            if records.is_header(line):
                records.check_header(line, segment.path)
                continue
            unit_id = records.unit_of(records.checked(line))
        except ValueError:
            continue
        if is_newer or (began_ns is not None and line.get("end", line.get("start", 0)) > began_ns):
            found.kept.add(unit_id)
        if "span" in line:
            is_new = found.open_by.pop((unit_id, line["span"]), None) is None
            found.span_counts[unit_id] = found.span_counts.get(unit_id, 0) + is_new
            if line["status"] == "running":
                found.open_by[unit_id, line["span"]] = segment.writer
            if "episode" in line and attr.OF_RESULT not in line.get("attributes", ()):
                found.episodes.add(unit_id)


def _journals_for(database: Database, kept: Collection[str], writers: dict[str, str]) -> dict[Path, bytes]:
    """The stored lines of the kept units, each as segment 0 of its writer, who still counts as running them."""
    journals: dict[Path, bytes] = {}
    with database.attached() as db:
        query = (
            f"SELECT id, launch FROM internal.units JOIN internal.launches USING (unit) WHERE id {IN_LIST}"
        )
        launches = dict(db.execute(query, [as_list(kept)]).fetchall())
        for unit in units.load(db, units.numbers_of(db, kept).values()):
            path = database.store / location.JOURNALS / f"{writers.get(unit.id, 'kept')}.000000.jsonl"
            launch = orjson.loads(launches.get(unit.id, "null"))
            header = orjson.dumps({"reflectrace": records.FORMAT_VERSION, "launch": launch}) + b"\n"
            journals[path] = journals.get(path, header) + b"".join(unit.lines())
    return journals


def _carry(journals: dict[Path, bytes]) -> None:
    """Writes each journal whole or not at all, and takes it out of `journals`."""
    for path in list(journals):
        size = path.stat().st_size if path.exists() else 0
        try:
            with open(path, "ab", opener=private_opener) as file:
                file.write(journals[path])
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            os.truncate(path, size)
            raise
        del journals[path]


def _lines(segment: backlog.Segment, position: int) -> Iterator[bytes]:
    """The whole lines from there to the size with which the segment was listed."""
    with suppress(FileNotFoundError), segment.path.open("rb") as file:
        file.seek(position)
        for raw in file:
            if (position := position + len(raw)) > segment.size or not raw.endswith(b"\n"):
                return
            yield raw


def _blank(path: Path, kept: Container[str], end: int) -> bool:
    """Overwrite with spaces the lines before `end` that are not of a kept unit. Returns whether any line is.

    An agent may still be appending to the file, so it can be neither replaced nor cut.
    """
    has_kept, position = False, 0
    with suppress(FileNotFoundError), path.open("rb") as lines, path.open("r+b") as file:
        for raw in lines:
            start, position = position, position + len(raw)
            if position > end:
                break
            if backlog.unit_named_in(raw) in kept:
                has_kept = True
            elif raw.strip() and not (start == 0 and raw.startswith(b'{"reflectrace"')):
                file.seek(start)
                file.write(b" " * len(raw.removesuffix(b"\n")))
    return has_kept


def _blank_rejected(store: Path, kept: Container[str]) -> None:
    """A damaged line that names no episode could be of any, so it goes too."""
    for path in store.glob(f"{backlog.REJECTED}/*"):
        if not _blank(path, kept, path.stat().st_size):
            path.unlink()

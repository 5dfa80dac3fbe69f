"""What the store has of some traces, for a writer that asks again before each small batch.

Opening the database and folding take tens of milliseconds. So the ids in the database are kept in memory, and the
journals of every writer are followed from where the database leaves off. The database is opened only for a trace that
it holds, and after its files have changed.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable

from reflectrace.journal.records import Record
from reflectrace.model import Step
from reflectrace.store.dialect import IN_LIST, as_list
from reflectrace.store.duckdb import backlog, units
from reflectrace.store.duckdb.reader import Reader

# Past this many bytes in memory the journals are folded, which holds up one batch for about a second.
_MOST_HELD = 8 * 1024 * 1024


class StoredTraces:
    """Its methods may raise OSError and ReflectraceError, and can then be called again."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._forget()

    def _forget(self) -> None:
        # The state of the database's files for which all the rest holds.
        self._stamp: object = None
        self._offsets: dict[str, int] = {}
        self._folded_units: set[str] = set()
        self._unloaded_traces: set[str] = set()
        self._loaded: dict[str, units.Unit] = {}
        # By unit, the journals' lines that have not been added to a loaded unit.
        self._lines: defaultdict[str, list[tuple[Record, str]]] = defaultdict(list)
        self._units_of_trace: defaultdict[str, set[str]] = defaultdict(set)
        self._held = 0

    def steps_of(self, trace_ids: Collection[str]) -> dict[str, list[Step]]:
        """As the store has them now, folded or not."""
        # The files are checked last: a reader that deletes a journal has changed the database before that.
        if self._stamp is None or not self._follow_journals(_MOST_HELD) or self._stamp != self._files():
            self.fold()
        self._load(trace_ids)
        found: dict[str, list[Step]] = {trace_id: [] for trace_id in trace_ids}
        for unit_id in sorted(self._units_of(trace_ids)):
            unit = self._loaded.setdefault(unit_id, units.Unit(0, unit_id))
            for line, writer in self._lines.pop(unit_id, ()):
                unit.add(line, writer)
            for step in unit.steps():
                if step.trace_id in found:
                    found[step.trace_id].append(step)
        return found

    def known_units(self, ids: Iterable[str]) -> set[str]:
        """Those that the store had at the last `steps_of`."""
        return {key for key in ids if key in self._folded_units or key in self._loaded or key in self._lines}

    def fold(self) -> None:
        """Bring the database up to the journals, and start again from there."""
        self._forget()
        self._reader.refresh()
        with self._reader.database.reading() as db:
            self._offsets = backlog.read_offsets(db)
            [(unit_ids,)] = db.execute("SELECT list(id) FROM internal.units").fetchall()
            [(trace_ids,)] = db.execute("SELECT list(DISTINCT trace_id) FROM internal.step_rows").fetchall()
            self._folded_units, self._unloaded_traces = set(unit_ids or ()), set(trace_ids or ())
            # Nobody can fold while the database is being read, so no line is missed in between.
            self._follow_journals(float("inf"))
            self._stamp = self._files()

    def _files(self) -> set[tuple[str, int, int]]:
        """The size and time of the database, its stand-in and their logs. Empty if one of them is being removed."""
        with os.scandir(self._reader.path) as entries:
            try:
                return {
                    (entry.name, state.st_size, state.st_mtime_ns)
                    for entry in entries
                    if entry.name.endswith((".duckdb", ".duckdb.wal"))
                    for state in [entry.stat()]
                }
            except FileNotFoundError:
                return set()

    def _follow_journals(self, most_held: float) -> bool:
        """Read the new lines, unless they are too many to hold."""
        queue = backlog.pending(backlog.list_segments(self._reader.path), self._offsets)
        new = sum(segment.size - self._offsets.get(segment.path.name, 0) for segment in queue)
        if self._held + new > most_held:
            return False
        while queue:
            batch = backlog.read_batch(queue, self._offsets)
            self._offsets |= batch.offsets
            self._held += batch.size
            for unit_id, lines in batch.lines.items():
                self._lines[unit_id] += lines
                self._note_traces(unit_id, (line for line, _ in lines if "span" in line))
        return True

    def _load(self, trace_ids: Collection[str]) -> None:
        """Fetch from the database the units that have spans of these traces, there or in a journal."""
        traces = self._unloaded_traces.intersection(trace_ids)
        continued = {key for key in self._units_of(trace_ids) & self._folded_units if key not in self._loaded}
        if not traces and not continued:
            return
        query = f"""SELECT unit, id FROM internal.units
            WHERE id {IN_LIST} OR unit IN (SELECT unit FROM internal.step_rows WHERE trace_id {IN_LIST})"""
        with self._reader.database.reading() as db:
            rows = db.execute(query, [as_list(continued), as_list(traces)]).fetchall()
            fetched = units.load(db, [number for number, unit_id in rows if unit_id not in self._loaded])
        for unit in fetched:
            self._loaded[unit.id] = unit
            self._held += sum(map(len, unit.lines()))
            self._note_traces(unit.id, unit.spans.values())
        self._unloaded_traces -= traces

    def _note_traces(self, unit_id: str, spans: Iterable[Record]) -> None:
        for span in spans:
            self._units_of_trace[span["trace"]].add(unit_id)

    def _units_of(self, trace_ids: Iterable[str]) -> set[str]:
        return {unit_id for trace_id in trace_ids for unit_id in self._units_of_trace.get(trace_id, ())}

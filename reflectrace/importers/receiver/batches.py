"""Write a batch of received spans to the store. One thread does all of this, so batches never race."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from reflectrace.core import faults
from reflectrace.importers.formats.fields import Found, Refused
from reflectrace.importers.traces.convert import Converter, NewStep
from reflectrace.importers.traces.waiting import Waiting
from reflectrace.importers.traces.write import write_traces
from reflectrace.integrations.mapping import KindMapping
from reflectrace.journal import location
from reflectrace.journal.writer import Journal
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.duckdb.traces import StoredTraces


@dataclass(slots=True)
class BatchResult:
    accepted: int = 0
    rejected: int = 0
    first_reason: str = ""


class BatchWriter:
    """Its methods may raise OSError, sqlite3.Error and ReflectraceError. Nothing is then lost by trying again."""

    def __init__(self, store: Path, mapping: KindMapping) -> None:
        self.store = store
        self.received = 0
        self.converter = Converter(mapping)
        self._journal = Journal(store)
        self._reader = Reader(location.create(self.store))
        self._stored = StoredTraces(self._reader)
        self._stored.fold()
        self._has_written = False
        self._kept_open: Waiting | None = None

    def take(self, spans: Iterable[Found]) -> BatchResult:
        taken, traces = BatchResult(), defaultdict[str, list[NewStep]](list)
        for span in spans:
            new_steps = self.converter.convert(span)
            if isinstance(new_steps, Refused):
                taken.rejected += 1
                taken.first_reason = taken.first_reason or new_steps.reason
            else:
                taken.accepted += 1
                for new in new_steps:
                    traces[new.step.trace_id].append(new)
        if traces:
            with self._waiting() as waiting:
                whole = {key: [*waiting.of_trace(key), *came] for key, came in traces.items()}
                self._write(whole, waiting, final=False)
        self.received += taken.accepted
        return taken

    def release_quiet(self) -> int:
        """Stop waiting for spans that will not come. Returns how many still wait."""
        with self._waiting() as waiting:
            for page in waiting.pages(waiting.quiet_traces()):
                self._write(page, waiting, final=True)
            waiting.empty_log()
            return waiting.count()

    def fold(self) -> None:
        """Readers fold for themselves. This is for programs that open the database directly."""
        if self._has_written:
            self._has_written = False
            self._stored.fold()

    def close(self) -> None:
        self._close_waiting()
        self._journal.sync()
        self._journal.close()
        self._reader.close()

    @contextmanager
    def _waiting(self) -> Iterator[Waiting]:
        file = self.store / location.WAITING
        if not file.exists():
            self._close_waiting()
        try:
            if self._kept_open is None:
                location.create(self.store)
                self._kept_open = Waiting(file)
                self._kept_open.use_log(True)
            yield self._kept_open
        except BaseException:
            self._close_waiting()  # which undoes what was not committed
            raise

    def _close_waiting(self) -> None:
        waiting, self._kept_open = self._kept_open, None
        if waiting is not None:
            # This fails while another program has the file open, or with a change that is to be undone.
            with suppress(sqlite3.Error):
                waiting.use_log(False)
            waiting.close()

    def _write(self, traces: Mapping[str, list[NewStep]], waiting: Waiting, *, final: bool) -> None:
        self._has_written = True
        result = write_traces(traces, self._stored, self._journal, self.converter.mapping, final=final)
        # After the journal: a kill in between leaves spans in both places, and writing them again changes nothing.
        waiting.remove(traces)
        waiting.add(result.waiting)
        waiting.commit()
        if result.stored_outside:
            faults.warn_once(
                "reflectrace stored some spans before their episode was known", "`list --loose` shows them"
            )

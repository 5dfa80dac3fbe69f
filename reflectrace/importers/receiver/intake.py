"""Take a batch of spans into the store. One thread does all of this, so batches never race."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from reflectrace.core import faults
from reflectrace.importers.conventions.mapping import KindMapping
from reflectrace.importers.formats.fields import Found, Refused
from reflectrace.importers.traces.convert import Arrival, Converter
from reflectrace.importers.traces.waiting import Waiting
from reflectrace.importers.traces.write import file_traces, pages
from reflectrace.journal import location
from reflectrace.journal.writer import Journal
from reflectrace.store.duckdb.reader import Reader

# A trace that has been silent this long is taken to be over. It is well above the longest model request.
QUIET_S = 30 * 60


@dataclass(slots=True)
class Receipt:
    accepted: int = 0
    rejected: int = 0
    first_reason: str = ""


@dataclass(slots=True)
class Intake:
    """Its methods may raise OSError, sqlite3.Error and ReflectraceError. Nothing is then lost by trying again."""

    store: Path
    mapping: KindMapping
    received: int = 0
    converter: Converter = field(init=False)
    _journal: Journal = field(init=False)
    _reader: Reader = field(init=False)

    def __post_init__(self) -> None:
        self.converter = Converter(self.mapping)
        self._journal = Journal(self.store)
        self._reader = Reader(location.create(self.store))
        self._reader.refresh()

    def take(self, spans: Iterable[Found]) -> Receipt:
        receipt, traces = Receipt(), defaultdict[str, list[Arrival]](list)
        for span in spans:
            arrivals = self.converter.convert(span)
            if isinstance(arrivals, Refused):
                receipt.rejected += 1
                receipt.first_reason = receipt.first_reason or arrivals.reason
            else:
                receipt.accepted += 1
                traces[arrivals[0].step.trace_id] += arrivals
        if traces:
            with closing(self._waiting()) as waiting:
                whole = {key: [*waiting.of_trace(key), *came] for key, came in traces.items()}
                self._file(whole, waiting, final=False)
        self.received += receipt.accepted
        return receipt

    def release_quiet(self) -> int:
        """Stop waiting for spans that will not come. Returns how many still wait."""
        with closing(self._waiting()) as waiting:
            for page in pages(waiting, list(waiting.traces(QUIET_S))):
                self._file(page, waiting, final=True)
            return waiting.count()

    def close(self) -> None:
        self._journal.sync()
        self._journal.close()
        self._reader.close()

    def _waiting(self) -> Waiting:
        return Waiting(location.create(self.store) / location.WAITING)

    def _file(self, traces: Mapping[str, list[Arrival]], waiting: Waiting, *, final: bool) -> None:
        filed = file_traces(traces, self._reader, self._journal, self.mapping, final=final)
        # After the journal: a kill in between leaves spans in both places, and filing them again changes nothing.
        waiting.remove(traces)
        waiting.add(filed.waiting)
        waiting.commit()
        if filed.stranded:
            faults.warn_once(
                "reflectrace stored some spans before their episode was known", "`list --loose` shows them"
            )

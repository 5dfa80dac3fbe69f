"""The spans of the files being imported. They wait on disk, since a trace may go on in the last file."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reflectrace.core.errors import ReflectraceError
from reflectrace.importers.conventions.mapping import KindMapping
from reflectrace.importers.formats.fields import Found, Refused
from reflectrace.importers.traces.convert import Converter
from reflectrace.importers.traces.waiting import Waiting
from reflectrace.importers.traces.write import Filed, file_traces, pages
from reflectrace.journal.writer import Journal
from reflectrace.store.duckdb.reader import Reader


class Spans:
    def __init__(self, mapping: KindMapping) -> None:
        self.converter = Converter(mapping)
        self._waiting = Waiting()

    def take(self, found: Found) -> str | None:
        """What is wrong with the span, if anything."""
        arrivals = self.converter.convert(found)
        if isinstance(arrivals, Refused):
            return arrivals.reason
        with _on_disk():
            self._waiting.add(arrivals)
        return None

    def file(self, reader: Callable[[], Reader], journal: Journal) -> Iterator[Filed]:
        try:
            with _on_disk():
                for page in pages(self._waiting, self._waiting.traces()):
                    yield file_traces(page, reader(), journal, self.converter.mapping, final=True)
        finally:
            self._waiting.close()


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise ReflectraceError(
            f"Cannot keep the spans in a temporary file ({error}): set TMPDIR to a folder with room."
        ) from None

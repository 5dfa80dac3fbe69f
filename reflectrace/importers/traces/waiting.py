"""Steps on disk until the rest of their trace is there. SQLite groups them by trace in bounded memory."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import orjson

from reflectrace.core.errors import ReflectraceError
from reflectrace.importers.traces.convert import NewStep
from reflectrace.journal import records

# A trace that has been silent this long is taken to be over. It is well above the longest model request.
QUIET_S = 30 * 60
# Whole traces are read back about this much at a time.
_PAGE_BYTES = 4 * 1024 * 1024
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS steps (trace TEXT, since REAL, settled INTEGER, record BLOB);
CREATE INDEX IF NOT EXISTS by_trace ON steps (trace, since);
"""


class Waiting:
    """With no path, in a temporary file that goes with the process. Every method may raise `sqlite3.Error`."""

    def __init__(self, path: Path | None = None) -> None:
        if path is not None and not path.exists():
            path.touch(mode=0o600)
        self._db = sqlite3.connect(path or "", check_same_thread=False)
        if path is not None:
            self._db.execute("PRAGMA secure_delete = ON")  # pruned prompts must not stay in the file
        # Only once, so that a file which is read-only can be counted.
        if not self._db.execute("SELECT name FROM sqlite_master WHERE name = 'by_trace'").fetchone():
            self._db.executescript(_SCHEMA)

    def use_log(self, wanted: bool) -> None:
        """With SQLite's write-ahead log a commit need not wait for the disk, and still outlives `kill -9`.

        It is turned off after use, since a file in that mode cannot be opened in a read-only folder.
        """
        self._db.execute(f"PRAGMA journal_mode = {'WAL' if wanted else 'DELETE'}")
        self._db.execute(f"PRAGMA synchronous = {'NORMAL' if wanted else 'FULL'}")

    def empty_log(self) -> None:
        """The log still has the text of deleted spans."""
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def add(self, new_steps: Iterable[NewStep]) -> None:
        now = time.time()
        for new in new_steps:
            record = orjson.dumps(records.span_record(new.step, new.step.content))
            self._db.execute(
                "INSERT INTO steps VALUES (?, ?, ?, ?)", (new.step.trace_id, now, new.is_ours, record)
            )

    def traces(self, quiet_for: float | None = None) -> Iterator[tuple[str, int]]:
        """Each trace and its bytes, in the order of arrival."""
        query = "SELECT trace, sum(length(record)) FROM steps GROUP BY trace HAVING max(since) <= ? ORDER BY min(rowid)"
        return self._db.execute(query, [float("inf") if quiet_for is None else time.time() - quiet_for])

    def quiet_traces(self, at_least_s: float = 0) -> list[tuple[str, int]]:
        return list(self.traces(max(QUIET_S, at_least_s)))

    def of_trace(self, trace_id: str) -> list[NewStep]:
        rows = self._db.execute(
            "SELECT settled, record FROM steps WHERE trace = ? ORDER BY rowid", [trace_id]
        )
        loaded = ((orjson.loads(record), bool(is_ours)) for is_ours, record in rows)
        return [NewStep(records.as_step(row, row.get("content", {})), is_ours) for row, is_ours in loaded]

    def pages(self, traces: Iterable[tuple[str, int]]) -> Iterator[dict[str, list[NewStep]]]:
        page, held = {}, 0
        for trace_id, size in traces:
            page[trace_id] = self.of_trace(trace_id)
            if (held := held + size) >= _PAGE_BYTES:
                yield page
                page, held = {}, 0
        if page:
            yield page

    def remove(self, trace_ids: Iterable[str]) -> None:
        self._db.executemany("DELETE FROM steps WHERE trace = ?", ([trace_id] for trace_id in trace_ids))

    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM steps").fetchone()[0])

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        """What was not committed is undone."""
        self._db.close()


def count(file: Path) -> int:
    """How many spans wait in the file of a `serve`, which may still be running."""
    with _opened(file) as waiting:
        return waiting.count()


def prune(file: Path, before: datetime | None, *, dry_run: bool) -> int:
    """Returns how many spans are deleted. A trace that got a span lately is still running, and stays."""
    age_s = time.time() - before.timestamp() if before else 0
    with _opened(file) as waiting:
        had = waiting.count()
        waiting.remove([trace_id for trace_id, _ in waiting.quiet_traces(age_s)])
        gone = had - waiting.count()
        if not dry_run:
            waiting.commit()
            waiting.empty_log()
        return gone


@contextmanager
def _opened(file: Path) -> Iterator[Waiting]:
    try:
        with closing(Waiting(file)) as waiting:
            yield waiting
    except sqlite3.Error as error:
        raise ReflectraceError(
            f"Cannot use {file} ({error}): try again, or delete it and lose the spans that wait in it."
        ) from None

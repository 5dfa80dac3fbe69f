"""Steps on disk until the rest of their trace is there. SQLite groups them by trace in bounded memory."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson

from reflectrace.importers.traces.convert import Arrival
from reflectrace.journal import records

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
        self._db = sqlite3.connect(path or "")
        if path is not None:
            self._db.execute("PRAGMA secure_delete = ON")  # pruned prompts must not stay in the file
        # Only once, so that a file which is read-only can be counted.
        if not self._db.execute("SELECT name FROM sqlite_master WHERE name = 'by_trace'").fetchone():
            self._db.executescript(_SCHEMA)

    def add(self, arrivals: Iterable[Arrival]) -> None:
        now = time.time()
        self._db.executemany(
            "INSERT INTO steps VALUES (?, ?, ?, ?)",
            (
                (
                    one.step.trace_id,
                    now,
                    one.settled,
                    orjson.dumps(records.span_record(one.step, one.step.content)),
                )
                for one in arrivals
            ),
        )

    def traces(self, quiet_for: float | None = None) -> Iterator[tuple[str, int]]:
        """Each trace and its bytes, in the order of arrival."""
        query = "SELECT trace, sum(length(record)) FROM steps GROUP BY trace HAVING max(since) <= ? ORDER BY min(rowid)"
        return self._db.execute(query, [float("inf") if quiet_for is None else time.time() - quiet_for])

    def of_trace(self, trace_id: str) -> list[Arrival]:
        rows = self._db.execute(
            "SELECT settled, record FROM steps WHERE trace = ? ORDER BY rowid", [trace_id]
        )
        loaded = ((settled, orjson.loads(record)) for settled, record in rows)
        return [
            Arrival(records.as_step(one, one.get("content", {})), bool(settled)) for settled, one in loaded
        ]

    def remove(self, trace_ids: Iterable[str]) -> None:
        self._db.executemany("DELETE FROM steps WHERE trace = ?", ([trace_id] for trace_id in trace_ids))

    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM steps").fetchone()[0])

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        """What was not committed is undone."""
        self._db.close()

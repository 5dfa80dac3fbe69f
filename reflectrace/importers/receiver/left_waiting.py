"""The spans that `serve` keeps waiting, as `status` and `prune` see them. It may be running, or long gone."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from reflectrace.core.errors import ReflectraceError
from reflectrace.importers.receiver import intake
from reflectrace.importers.traces.waiting import Waiting


def count(file: Path) -> int:
    with _opened(file) as waiting:
        return waiting.count()


def prune(file: Path, before: datetime | None, *, dry_run: bool) -> int:
    """Returns how many go. A trace that has had news lately is running, and stays."""
    quiet_for = max(intake.QUIET_S, time.time() - before.timestamp() if before else 0)
    with _opened(file) as waiting:
        had = waiting.count()
        waiting.remove([trace_id for trace_id, _ in waiting.traces(quiet_for)])
        gone = had - waiting.count()
        if not dry_run:
            waiting.commit()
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

"""The documented views as Parquet files."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import duckdb

from reflectrace.core.errors import ReflectraceError
from reflectrace.store.duckdb.failures import UnwritableError, explained
from reflectrace.store.duckdb.files import connect, quoted
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection

View = Literal["episodes", "attempts", "steps", "lineage", "findings", "lessons"]

# The columns that hold the agent's text, or quote it.
_CONTENT: dict[View, tuple[str, ...]] = {
    "episodes": ("task",),
    "attempts": ("output", "feedback", "reflection", "scores"),
    "steps": ("output", "error"),
    "lineage": (),
    "findings": ("message",),
    "lessons": ("text",),
}
_ORDERS: dict[View, str] = {
    "episodes": "started_at, id",
    "attempts": "episode_id, attempt",
    "steps": "episode_id, started_at, id",
    "lineage": "ALL",
    "findings": "episode_id, kind",
    "lessons": "used_at, step, id",
}
# A row may hold pages of text, and a group is built in memory.
_GROUP_ROWS = 16_384
_FETCHED_ROWS = 512


def write_view(reader: Reader, selection: Selection, view: View, path: Path, *, content: bool) -> None:
    """The rows of the selected episodes. Without `content`, the columns of text are null."""
    where, values = selection.condition()
    blanks = [] if content else [f"CASE WHEN false THEN {name} END AS {name}" for name in _CONTENT[view]]
    query = f"""SELECT * {f"REPLACE ({', '.join(blanks)})" if blanks else ""} FROM {view}
        WHERE {"id" if view == "episodes" else "episode_id"} IN (SELECT id FROM internal.summaries WHERE {where})
        ORDER BY {_ORDERS[view]}"""
    options = f"FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {_GROUP_ROWS}"
    with reader.database.reading() as db:
        try:
            db.execute(f"COPY ({query}) TO {quoted(path)} ({options})", values)
        except duckdb.IOException as error:
            # Left to the store, this would be told as a fault of the store's own disk.
            if isinstance(cause := explained(path, error), UnwritableError):
                raise ReflectraceError(f"Cannot write {path}. {cause.cause}.") from error
            raise


def read_rows(path: Path) -> Iterator[list[tuple[Any, ...]]]:
    """The column names as a row, and then the rows, some at a time."""
    with closing(connect(path.parent)) as db:
        result = db.execute("FROM read_parquet(?, hive_partitioning = false)", [str(path)])
        yield [tuple(column[0] for column in result.description)]
        while rows := result.fetchmany(_FETCHED_ROWS):
            yield rows

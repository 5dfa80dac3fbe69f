"""One query, in a process of its own: DuckDB cannot be interrupted inside a function, and a process can be ended.

It reads a store's path, a query and its time limit as JSON, and prints a `Result`.
"""

import faulthandler
import json
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from pathlib import Path

from reflectrace.core.errors import ReflectraceError
from reflectrace.recorded.masking import mask_credentials
from reflectrace.store.duckdb.database import Database
from reflectrace.store.duckdb.sql import run_query

MOST_ROWS = 1000
CELL_WIDTH = 200
# Of the cells of a single row, which are otherwise given whole.
LONE_CELL_WIDTH = 1_000_000
_MOST_BYTES = 4 * 2**30


@dataclass(frozen=True, slots=True)
class Result:
    columns: list[str] = field(default_factory=list)
    # Each is a JSON array.
    rows: list[str] = field(default_factory=list)
    has_more_rows: bool = False
    has_cut_cells: bool = False
    error: str | None = None


def _result(store: Path, query: str) -> Result:
    found = run_query(Database(store), query, most_rows=MOST_ROWS + 1)
    width = LONE_CELL_WIDTH if len(found) == 1 else CELL_WIDTH
    rows, has_cut_cells = [], False
    for row in found[:MOST_ROWS]:
        cells = list(row)
        for index, value in enumerate(row):
            if len(text := str(value)) > width:
                # Masked first, since half a credential is no longer recognised.
                start = mask_credentials(text[: 2 * width])[:width]
                cells[index], has_cut_cells = f"{start}… ({len(text):,} characters)", True
        rows.append(json.dumps(list(map(_as_json, cells)), ensure_ascii=False, default=str))
    return Result(list(found.columns), rows, len(found) > MOST_ROWS, has_cut_cells)


def _as_json(value: object) -> object:
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, Decimal):
        return float(value)
    return list(map(_as_json, value)) if isinstance(value, list | tuple) else value


def _limit_memory() -> None:
    """DuckDB's own limit leaves out the values that it is building. Where this one cannot be set, time is the limit."""
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))


def main() -> None:
    _limit_memory()
    store, query, seconds = json.load(sys.stdin)
    # The server ends us in time. Should it be killed itself, we must still let go of the store.
    faulthandler.dump_traceback_later(seconds + 1, exit=True)
    try:
        result = _result(Path(store), query)
    except ReflectraceError as error:
        result = Result(error=str(error))
    except MemoryError:
        result = Result(error="The query's result does not fit in memory: ask for less.")
    json.dump(asdict(result), sys.stdout)


if __name__ == "__main__":
    main()

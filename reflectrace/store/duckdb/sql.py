"""The user's own SQL. It can read the store, and can neither change it nor touch another file."""

from collections.abc import Iterable, Sequence
from typing import Any

import duckdb

from reflectrace.core.errors import ReflectraceError
from reflectrace.store.duckdb.database import Database
from reflectrace.store.duckdb.failures import DamagedError, explained, is_from_storage
from reflectrace.store.duckdb.files import connect

_READING = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN)
_VIEWS = "episodes, attempts, steps, lineage, findings and lessons"


class Rows(list[tuple[Any, ...]]):
    """A query's result: a list of tuples that knows its column names."""

    def __init__(self, columns: Iterable[str], rows: Iterable[tuple[Any, ...]]) -> None:
        super().__init__(rows)
        self.columns = tuple(columns)

    def dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self]


def run_query(
    database: Database, query: str, parameters: Sequence[object] = (), *, most_rows: int | None = None
) -> Rows:
    """With `most_rows` the query is also confined to 1 GB of memory."""
    limits = {} if most_rows is None else {"memory_limit": "1GB"}
    with database.reading(connect(None, **limits)) as db:
        db.execute("SET TimeZone = 'UTC'; SET enable_external_access = false")
        # Without external access, DuckDB still lets a query open the database's own files by name, and whatever
        # a link under one of those names points to. This ends that, and with it spilling to disk.
        db.execute("SET disabled_filesystems = 'LocalFileSystem'")
        db.execute("SET lock_configuration = true")
        try:
            statements = db.extract_statements(query)
            if len(statements) != 1 or statements[0].type not in _READING:
                raise ReflectraceError(f"`sql` is read-only: give one SELECT over {_VIEWS}.")
            if statements[0].type == duckdb.StatementType.EXPLAIN:
                return _plan(db, query)
            return _fetch(db, query, parameters, most_rows)
        except duckdb.Error as error:
            cause = explained(database.file, error)
            if is_from_storage(error) and isinstance(cause, DamagedError):
                raise cause from error
            said = " ".join(str(error).partition("\n\nLINE")[0].split())
            hint = f" The views are {_VIEWS}." if isinstance(error, duckdb.CatalogException) else ""
            raise ReflectraceError(f"The query failed. {said}{hint}") from None


def _plan(db: duckdb.DuckDBPyConnection, query: str) -> Rows:
    return Rows(["plan"], [(plan,) for _, plan in db.execute(query).fetchall()])


def _fetch(
    db: duckdb.DuckDBPyConnection, query: str, parameters: Sequence[object], most_rows: int | None
) -> Rows:
    result = db.sql(query, params=list(parameters) or None)
    names, kinds = _distinct(result.columns), [str(kind) for kind in result.types]
    # Python's DuckDB wants pytz for times with a zone. Without it they come in UTC, like the views' own.
    if any("WITH TIME ZONE" in kind for kind in kinds):
        casts = (f"#{index}::{kind.replace(' WITH TIME ZONE', '')}" for index, kind in enumerate(kinds, 1))
        result = result.project(", ".join(casts))
    return Rows(names, (result if most_rows is None else result.limit(most_rows)).fetchall())


def _distinct(names: list[str]) -> list[str]:
    """A join may give two columns one name, and a dictionary would lose one of them."""
    found: list[str] = []
    for name in names:
        candidates = (name, *(f"{name}_{number}" for number in range(1, len(names) + 1)))
        found.append(next(candidate for candidate in candidates if candidate not in found))
    return found

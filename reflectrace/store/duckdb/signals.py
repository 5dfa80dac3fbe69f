"""The signals that the fold derived, for the selected episodes."""

from collections.abc import Iterator, Sequence

from duckdb import DuckDBPyConnection

from reflectrace.analysis.causes.cause import Example
from reflectrace.analysis.causes.ranking import Mark
from reflectrace.store.duckdb import schema
from reflectrace.store.selection import Selection

_ROWS_AT_ONCE = 10_000


def marks(db: DuckDBPyConnection, selection: Selection) -> Iterator[tuple[str, Mark]]:
    """Each with its kind. A mark's place is its row's number, which holds for as long as the file is not let go."""
    where, values = selection.condition()
    ids = dict(db.execute(f"SELECT unit, id FROM internal.summaries WHERE {where}", values).fetchall())
    found = db.execute(
        f"SELECT unit, kind, round, phrases, rowid FROM internal.signal_rows WHERE {schema.among(ids)}"
    )
    while rows := found.fetchmany(_ROWS_AT_ONCE):
        for unit, kind, number, phrases, place in rows:
            yield kind, Mark(ids[unit], number, phrases, place)


def examples(db: DuckDBPyConnection, wanted: Sequence[Mark]) -> dict[int, Example]:
    episodes = {mark.place: mark.episode for mark in wanted}
    query = f"SELECT rowid, step, quote FROM internal.signal_rows WHERE {schema.among(episodes, 'rowid')}"
    return {place: Example(episodes[place], *rest) for place, *rest in db.execute(query).fetchall()}

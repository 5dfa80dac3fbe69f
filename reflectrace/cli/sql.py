import math
import sys
from typing import Annotated

import typer

from reflectrace.cli.console import note, show, show_json, stdout
from reflectrace.cli.options import JsonOption, StoreOption, open_local
from reflectrace.text.phrases import counted

_CELL_WIDTH = 2000


def run(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="One SELECT, or - to read it from standard input.")
    ],
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Query the traces with read-only SQL.

    The views are episodes, attempts, steps, lineage, findings and lessons.

    Examples:
      reflectrace sql "DESCRIBE episodes"
      reflectrace sql "SELECT verdict, count(*) FROM episodes GROUP BY verdict"
    """
    from reflectrace.render.columns import aligned
    from reflectrace.render.text import literal, one_line
    from reflectrace.store.duckdb.sql import run_query

    reader = open_local(store, "ClickHouse has none of the views that `sql` reads: use its own client.")
    rows = run_query(reader.database, sys.stdin.read().lstrip("\ufeff") if query == "-" else query)
    if as_json:
        show_json(_as_json(rows.dicts()))
        return
    console, columns = stdout(soft_wrap=True), range(len(rows.columns))
    cells = [
        [literal("NULL", "dim") if v is None else literal(one_line(str(v), _CELL_WIDTH)) for v in row]
        for row in rows
    ]
    numeric = [index for index in columns if all(isinstance(row[index], int | float | None) for row in rows)]
    texts = [index for index in columns if index not in numeric] if console.is_terminal else []
    headings = [one_line(name) for name in rows.columns]
    show(aligned(headings, cells, console.width, right=numeric, flexible=texts), console)
    if console.is_terminal:
        note(counted(len(rows), "row"))


def _as_json(value: object) -> object:
    """JSON has no NaN, decimals or times, and only text for keys."""
    from datetime import date, time
    from decimal import Decimal

    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value.isoformat() if isinstance(value, date | time) else value

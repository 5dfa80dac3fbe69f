"""The tables. Recorded ones are the store's format; derived ones are rebuilt when the analysis changes.

No table has a primary key, which would double its size. Rows carry their unit's number rather than its id:
numbers rise with time, so DuckDB skips straight to an episode's rows.
"""

import time
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

import orjson
from duckdb import DuckDBPyConnection

from reflectrace.analysis.episode import ANALYSIS_VERSION
from reflectrace.journal.records import FORMAT_VERSION

_TEXT = "VARCHAR USING COMPRESSION zstd"
_USAGE = {
    "input_tokens": "BIGINT",
    "output_tokens": "BIGINT",
    "cache_read_tokens": "BIGINT",
    "cache_write_tokens": "BIGINT",
    "reasoning_tokens": "BIGINT",
    "cost_usd": "DOUBLE",
}
_TOTAL = {**_USAGE, "tokens_partial": "BOOLEAN", "cost_partial": "BOOLEAN"}

# The fields of `analysis.reporting.facts.Facts`.
FACTS = {
    "model": "VARCHAR",
    **dict.fromkeys(("timed", "guided", "reasoned", "wrote_lesson"), "BOOLEAN"),
    **dict.fromkeys(("first_passed", "passed", "unjudged", "judge_changed"), "BOOLEAN"),
    **dict.fromkeys(("first_score", "score", "best_score"), "DOUBLE"),
    **dict.fromkeys(("passed_at", "watched", "lessons_tried", "relapses"), "BIGINT"),
    **dict.fromkeys(("wrong_revised", "fixed", "right_revised", "broken"), "BIGINT"),
    **dict.fromkeys(("approvals", "false_approvals", "rejections", "false_rejections"), "BIGINT"),
    **dict.fromkeys(("standing_scores", "score_gains", "attempt_tokens", "attempt_costs"), "DOUBLE[]"),
    **dict.fromkeys(("kind_tokens", "kind_costs", "kind_seconds"), "DOUBLE[]"),
}


def _shared(name: str) -> dict[str, str]:
    """A text that is either here or, where the episode has it already, in `texts` under a key."""
    return {name: _TEXT, f"{name}_key": "VARCHAR"}


RECORDED = {
    "meta": {"name": "VARCHAR", "value": "BIGINT"},
    "offsets": {"segment": "VARCHAR", "position": "BIGINT"},
    "units": {"unit": "BIGINT", "id": "VARCHAR"},
    "launches": {"unit": "BIGINT", "launch": "VARCHAR"},
    # `open_by` is the journal's writer for as long as the span runs.
    "spans": {"unit": "BIGINT", "id": "VARCHAR", "open_by": "VARCHAR", "record": _TEXT},
    "texts": {
        "unit": "BIGINT",
        "key": "VARCHAR",
        "base": "VARCHAR",
        "keep": "BIGINT",
        "text": _TEXT,
        "items": _TEXT,
    },
}
DERIVED = {
    "summaries": {
        "unit": "BIGINT",
        "id": "VARCHAR",
        "loose": "BOOLEAN",
        "agent": "VARCHAR",
        "variant": "VARCHAR",
        "task": "VARCHAR",
        "labels": "MAP(VARCHAR, VARCHAR)",
        "status": "VARCHAR",
        "verdict": "VARCHAR",
        "evidence": "VARCHAR",
        "stuck_at": "BIGINT",
        "stuck_tokens": "BIGINT",
        "stuck_cost_usd": "DOUBLE",
        "finding_kinds": "VARCHAR[]",
        "attempt_count": "BIGINT",
        "max_attempts": "BIGINT",
        "span_count": "BIGINT",
        "results": "BOOLEAN[]",
        "scores": "DOUBLE[]",
        **_TOTAL,
        "start_ns": "BIGINT",
        "latest_call_ns": "BIGINT",
        "duration_s": "DOUBLE",
        "rerun": "VARCHAR",
        "origin": "VARCHAR",
        "damaged": "BOOLEAN",
        "question": _TEXT,
        "inferred": "BOOLEAN",
        "short_texts": _TEXT,
        "habit": "VARCHAR",  # only where the verdict depends on it
        **FACTS,
    },
    "attempt_rows": {
        "unit": "BIGINT",
        "attempt": "BIGINT",
        "passed": "BOOLEAN",
        "score": "DOUBLE",
        "scores": "MAP(VARCHAR, DOUBLE)",
        "correct": "BOOLEAN",
        **_shared("output"),
        **_shared("feedback"),
        **_shared("reflection"),
        **_TOTAL,
        "duration_s": "DOUBLE",
    },
    "step_rows": {
        "unit": "BIGINT",
        "id": "VARCHAR",
        "parent": "VARCHAR",
        "trace_id": "VARCHAR",
        "attempt": "BIGINT",
        "kind": "VARCHAR",
        "role": "VARCHAR",
        "name": "VARCHAR",
        "status": "VARCHAR",
        "error": "VARCHAR",
        "model": "VARCHAR",
        "purpose": "VARCHAR",
        **_USAGE,
        **_shared("output"),
        "start_ns": "BIGINT",
        "duration_s": "DOUBLE",
    },
    "edge_rows": {
        "unit": "BIGINT",
        "source": "VARCHAR",
        "relation": "VARCHAR",
        "target": "VARCHAR",
        "source_episode": "VARCHAR",
    },
    "finding_rows": {
        "unit": "BIGINT",
        "kind": "VARCHAR",
        "message": "VARCHAR",
        "steps": "VARCHAR[]",
        "advice": "VARCHAR",
    },
    "lesson_rows": {
        "unit": "BIGINT",
        "lesson_id": "VARCHAR",
        "text": _TEXT,
        "operation": "VARCHAR",
        "step": "VARCHAR",
        "kind": "VARCHAR",
        "agent": "VARCHAR",
        "attempt": "BIGINT",
        "in_prompt": "BOOLEAN",
        "start_ns": "BIGINT",
    },
    # The fields of `analysis.causes.signals.Signal`.
    "signal_rows": {
        "unit": "BIGINT",
        "kind": "VARCHAR",
        "round": "BIGINT",
        "step": "VARCHAR",
        "quote": _TEXT,
        "phrases": _TEXT,
    },
    # The units whose other derived rows are missing or out of date.
    "unanalysed": {"unit": "BIGINT"},
    "recall_rows": {
        "unit": "BIGINT",
        "lesson_id": "VARCHAR",
        "attempt": "BIGINT",
        "in_prompt": "BOOLEAN",
        "passed": "BOOLEAN",
        "tokens": "BIGINT",
        "forkable": "BOOLEAN",
    },
}
_TABLES = RECORDED | DERIVED
# DuckDB needs several times this much memory to parse it.
_BYTES_AN_INSERT = 4 * 1024 * 1024

FORMAT = "format"
ANALYSIS = "analysis"
# The time of the last change, so that a screen knows when to look again.
REVISION = "revision"


def create_all(db: DuckDBPyConnection) -> None:
    db.execute("CREATE SCHEMA internal")
    _create(db, RECORDED)
    set_meta(db, FORMAT, FORMAT_VERSION)
    reset_derived(db)


def reset_derived(db: DuckDBPyConnection) -> None:
    _create(db, DERIVED)
    db.execute(files("reflectrace.store.duckdb").joinpath("views.sql").read_text(encoding="utf-8"))
    set_meta(db, ANALYSIS, ANALYSIS_VERSION)
    db.execute("INSERT INTO internal.unanalysed SELECT unit FROM internal.units")


def _create(db: DuckDBPyConnection, tables: dict[str, dict[str, str]]) -> None:
    for table, columns in tables.items():
        listed = ", ".join(f'"{name}" {kind}' for name, kind in columns.items())
        db.execute(f"CREATE OR REPLACE TABLE internal.{table} ({listed})")


def read_meta(db: DuckDBPyConnection) -> dict[str, int]:
    return dict(db.execute("FROM internal.meta").fetchall())


def set_meta(db: DuckDBPyConnection, name: str, value: int) -> None:
    db.execute("DELETE FROM internal.meta WHERE name = ?", [name])
    db.execute("INSERT INTO internal.meta VALUES (?, ?)", [name, value])


def note_change(db: DuckDBPyConnection) -> None:
    set_meta(db, REVISION, time.time_ns())


def insert(db: DuckDBPyConnection, table: str, rows: Iterable[dict[str, Any]]) -> None:
    """Missing keys are NULL."""
    insert_lines(db, table, map(as_line, rows))


def as_line(row: dict[str, Any]) -> bytes:
    """A line a row. DuckDB takes twice as long over one array of wide rows."""
    return orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)


def insert_lines(db: DuckDBPyConnection, table: str, pieces: Iterable[bytes | bytearray]) -> None:
    """Many rows as one parameter: row by row is a hundred times slower."""
    shape = orjson.dumps(
        {name: kind.partition(" USING")[0] for name, kind in _TABLES[table].items()}
    ).decode()
    parsed = "SELECT from_json(unnest(string_split(?, chr(10))), ?) AS one"
    # One by one, since each result of orjson keeps a buffer of several kilobytes, however short it is.
    lines = bytearray()
    for piece in pieces:
        lines += piece
    start = 0
    while start < len(lines):
        end = lines.find(b"\n", start + _BYTES_AN_INSERT) % len(lines)
        db.execute(
            f"INSERT INTO internal.{table} SELECT one.* FROM ({parsed})", [lines[start:end].decode(), shape]
        )
        start = end + 1


def among(units: Iterable[int], column: str = "unit") -> str:
    """A condition on unit numbers, with the bounds that let DuckDB skip the other rows."""
    numbers = sorted(map(int, units))
    if not numbers:
        return "false"
    bounds = f"{column} BETWEEN {numbers[0]} AND {numbers[-1]}"
    if numbers[-1] - numbers[0] + 1 == len(numbers):
        return bounds
    return f"{bounds} AND {column} IN ({', '.join(map(str, numbers))})"

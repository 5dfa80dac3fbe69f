"""A row for each episode, with the columns of the local store's `summaries`, out of the spans that state them.

A collector delivers twice and in any order, and several spans may speak for one episode. So the rows are
grouped by episode, and each keeps the statement that counts the most spans, before any filter sees them.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

from reflectrace import attributes as attr
from reflectrace.conventions.summary import ABOUT, FACTS, SHORT_ID_LENGTH
from reflectrace.model import STUCK
from reflectrace.store import schema
from reflectrace.store.clickhouse.connection import TABLE, Connection
from reflectrace.store.dialect import Dialect
from reflectrace.store.selection import Selection
from reflectrace.values import hidden

# SQL, and the values for its `?`s.
Clause = tuple[str, Sequence[object]]

# Only these spans state an episode. The table is sorted by name, so the others are not even read.
IS_CALL = "startsWith(SpanName, 'invoke_agent')"
IS_OUTCOME = "SpanName = 'outcome'"
EPISODE_ID = f"SpanAttributes['{attr.EPISODE_ID}']"
SHORT_ID = f"{attr.EPISODE_PREFIX}short_id"
MOMENT = "fromUnixTimestamp64Nano(toInt64(?))"
# What a DateTime64(9) can hold.
_LATEST_NS = 2**63 - 1

_TYPES = {
    "VARCHAR": "Nullable(String)",
    "BIGINT": "Nullable(Int64)",
    "DOUBLE": "Nullable(Float64)",
    "BOOLEAN": "Nullable(Bool)",
    "DOUBLE[]": "Array(Nullable(Float64))",
    "BOOLEAN[]": "Array(Nullable(Bool))",
    "VARCHAR[]": "Array(String)",
    "MAP(VARCHAR, VARCHAR)": "Map(String, String)",
}
_LOCAL = schema.DERIVED["summaries"] | {"series": "BOOLEAN"}
# Columns that are attributes of their own: texts, flags that are absent when false, and values spelled as in JSON.
_TEXTS = ("status", "verdict", "evidence", "lessons")
_FLAGS = ("tokens_partial", "cost_partial")
_VALUES = (
    *("stuck_at", "stuck_tokens", "stuck_cost_usd", "attempt_count", "span_count", "duration_s", "start_ns"),
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens"),
    "cost_usd",
)
# Attributes that are JSON objects, and the columns in each.
_OBJECTS = {"about": ABOUT, "facts": FACTS}

_CONTENT = (
    *(attr.NAME, attr.INPUT_VALUE, attr.OUTPUT_VALUE, attr.INPUT_MESSAGES, attr.OUTPUT_MESSAGES),
    *(attr.TOOL_ARGUMENTS, attr.TOOL_RESULT, attr.EXACT_CONTENT),
)
_SAID = (attr.EXPLANATION, attr.EXCEPTION_MESSAGE, attr.EXCEPTION_TRACEBACK)
_SEARCHED = f"""arrayConcat([{", ".join(f"SpanAttributes['{key}']" for key in _CONTENT)}],
    {", ".join(f"arrayMap(said -> said['{key}'], Events.Attributes)" for key in _SAID)})"""


def _stated(name: str) -> str:
    return f"SpanAttributes['{attr.EPISODE_PREFIX}{name}']"


def _tuple_of(columns: Sequence[str]) -> str:
    return f"Tuple({', '.join(f'{name} {_TYPES[_LOCAL[name]]}' for name in columns)})"


def _latest_statements(where: str) -> str:
    """ClickHouse drops the columns that a query does not use. JSON is how it reads a double exactly."""
    # By the count, and then by the span's end. As a tuple, it would double the time of a query.
    rank = f"""bitShiftLeft(toUInt128(toUInt64OrZero({_stated("span_count")})), 64)
        + toUInt64(toUnixTimestamp64Nano(Timestamp) + Duration)"""
    raw = [
        f"argMax({_stated(name)}, fullness) AS raw_{name}" for name in (*_TEXTS, *_FLAGS, *_VALUES, *_OBJECTS)
    ]
    parsed = [
        *(f"raw_{name} AS {name}" for name in _TEXTS),
        *(f"toBool(raw_{name} = 'true') AS {name}" for name in _FLAGS),
        *(f"JSONExtract(raw_{name}, '{_TYPES[_LOCAL[name]]}') AS {name}" for name in _VALUES),
        *(f"JSONExtract(raw_{name}, '{_tuple_of(keys)}') AS in_{name}" for name, keys in _OBJECTS.items()),
    ]
    spread = [f"tupleElement(in_{name}, '{key}') AS {key}" for name, keys in _OBJECTS.items() for key in keys]
    return f"""(SELECT id, {", ".join((*_TEXTS, *_FLAGS, *_VALUES, *spread))} FROM (
        SELECT id, {", ".join(parsed)} FROM (
            WITH {rank} AS fullness SELECT {EPISODE_ID} AS id, {", ".join(raw)} FROM {TABLE}
            WHERE ({IS_CALL} OR {IS_OUTCOME}) AND {_stated("about")} != '' AND {where} GROUP BY id)))"""


def all_of(*clauses: Clause) -> Clause:
    return " AND ".join(f"({sql})" for sql, _ in clauses) or "true", [
        value for _, values in clauses for value in values
    ]


def nanoseconds(when: datetime) -> int:
    return max(0, min(int(when.timestamp() * 1e6) * 1000, _LATEST_NS))


def having(connection: Connection, key: str, values: Sequence[str]) -> Clause:
    """Spans with one of these values of an attribute, in the words that the table's index answers to."""
    plain = (f"SpanAttributes['{key}'] IN ?", [list(values)])
    if "SpanAttributeItems" not in connection.check_table():
        return plain
    return all_of(plain, ("hasAny(SpanAttributeItems, ?)", [[f"{key}={value}" for value in values]]))


def starting_with(connection: Connection, start: str) -> Clause:
    """The spans that state an episode whose id starts so. An index finds them, if `start` is long enough."""
    clauses: list[Clause] = [(f"({IS_CALL} OR {IS_OUTCOME}) AND startsWith({EPISODE_ID}, ?)", [start])]
    if len(start) >= SHORT_ID_LENGTH:
        clauses.append(having(connection, SHORT_ID, [start[:SHORT_ID_LENGTH]]))
    return all_of(*clauses)


def selected(connection: Connection, selection: Selection) -> Clause:
    """What follows FROM, for the selected episodes. `Selection.condition` is its twin for the local store."""
    recent: list[Clause] = []
    if selection.since:
        recent.append((f"Timestamp >= {MOMENT}", [nanoseconds(selection.since)]))
    early = [*recent, ("false", ())] if selection.loose else [*recent]
    if selection.ids:
        early.append(having(connection, attr.EPISODE_ID, selection.ids))
    where, values = all_of(*early)
    late, late_values = all_of(*_filters(connection, selection, all_of(*recent)))
    return f"{_latest_statements(where)} WHERE {late}", [*values, *late_values]


def _filters(connection: Connection, selection: Selection, recent: Clause) -> list[Clause]:
    parts: list[Clause] = [] if selection.reruns else [("rerun IS NULL", ())]
    named = (("agent", selection.agent), ("variant", selection.variant))
    parts += [(f"{column} = ?", [value]) for column, value in named if value is not None]
    if (task := selection.task) is not None:
        partly = selection.task_may_be_part and not _has_task(connection, task, recent)
        parts.append((f"task = ? OR {_contains('task') if partly else 'task = ?'}", [hidden(task), task]))
    for name, value in selection.labels.items():
        parts.append(("mapContains(labels, ?)", [name]))
        if value is not None:
            parts.append(("labels[?] = ?", [name, value]))
    if selection.verdicts:
        verdicts = [one for given in selection.verdicts for one in (STUCK if given == "stuck" else [given])]
        parts.append(("verdict IN ?", [verdicts]))
    if selection.findings:
        parts.append(("hasAny(finding_kinds, ?)", [list(selection.findings)]))
    limits = ((">=", selection.since), ("<", selection.before))
    parts += [(f"latest_call_ns {sign} ?", [nanoseconds(when)]) for sign, when in limits if when]
    return parts + [_search(words, recent) for words in selection.search]


def _has_task(connection: Connection, task: str, recent: Clause) -> bool:
    where, values = all_of((IS_CALL, ()), recent, having(connection, attr.TASK, [task]))
    return bool(connection.rows(f"SELECT 1 FROM {TABLE} WHERE {where} LIMIT 1", values))


def _contains(text: str) -> str:
    return f"positionCaseInsensitiveUTF8({text}, ?) > 0"


def _search(words: str, recent: Clause) -> Clause:
    """The one filter that reads every span in the window. Most texts are inside JSON there."""
    named = _contains("arrayStringConcat([id, task, agent, variant], '\\n')")
    found = f"arrayExists(text -> {_contains('text')} OR {_contains('text')}, {_SEARCHED})"
    return (
        f"{named} OR id IN (SELECT {EPISODE_ID} FROM {TABLE} WHERE {recent[0]} AND {found})",
        [words, *recent[1], words, json.dumps(words, ensure_ascii=False)[1:-1]],
    )


def _unnested(columns: str, arrays: Mapping[str, str]) -> str:
    items = ", ".join(f"{array} AS {name}" for name, array in arrays.items())
    return f"(SELECT {columns}, {', '.join(arrays)} FROM facts ARRAY JOIN {items})"


CLICKHOUSE = Dialect(
    day="toString(toDate(intDiv(start_ns, 1000000000), 'UTC'))",
    label="CAST(labels AS Map(String, Nullable(String)))[?]",
    # It takes the value after the share, and the nearest rank is the one that completes it.
    quantile=lambda column, share: f"quantileExact({share - 1e-12})({column})",
    unnested=_unnested,
    words={
        " NOT MATERIALIZED": "",
        " AS DOUBLE)": " AS Nullable(Float64))",
        " AS VARCHAR[])": " AS Array(Nullable(String)))",
        "list_contains(": "has(",
        "range(1, attempt_count + 1)": "arrayEnumerate(results)",
    },
)

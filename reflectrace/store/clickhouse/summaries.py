"""Build a row for each episode, like the local store's `summaries`, from the summary attributes on its spans.

A collector may deliver a span twice and in any order, and several spans may summarise one episode. So rows are
grouped by episode, and the summary that counts the most spans wins, before any filter is applied.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

from reflectrace.core import attributes as attr
from reflectrace.core.values import hidden
from reflectrace.spans.summary import ABOUT, FACTS, SHORT_ID_LENGTH
from reflectrace.store.clickhouse.connection import TABLE, Connection
from reflectrace.store.clickhouse.search import contains, span_contains
from reflectrace.store.dialect import Dialect
from reflectrace.store.duckdb import schema
from reflectrace.store.selection import Selection

# SQL, and the values for its `?`s.
Clause = tuple[str, Sequence[object]]

# Only these spans carry a summary. The table is sorted by span name, so the others are not even read.
IS_CALL = "startsWith(SpanName, 'invoke_agent')"
IS_OUTCOME = "SpanName = 'outcome'"
EPISODE_ID = f"SpanAttributes['{attr.EPISODE_ID}']"
SHORT_ID = f"{attr.EPISODE_PREFIX}short_id"
MOMENT = "fromUnixTimestamp64Nano(toInt64(?))"
END = "toUnixTimestamp64Nano(Timestamp) + toInt64(Duration)"
# What a DateTime64(9) can hold.
_LATEST_NS = 2**63 - 1
# A server takes 128 KiB in one parameter, and the driver's escapes may double a text.
_PARAMETER_CHARACTERS = 60_000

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
SUMMARY_ATTRIBUTES = (*_TEXTS, *_FLAGS, *_VALUES, *_OBJECTS)


def summary_attribute(name: str) -> str:
    return f"SpanAttributes['{attr.EPISODE_PREFIX}{name}']"


# Ranks an episode's summaries by span count, then by end time. A tuple would double the time of a query.
COMPLETENESS = (
    f"bitShiftLeft(toUInt128(toUInt64OrZero({summary_attribute('span_count')})), 64) + toUInt64({END})"
)


def _tuple_of(columns: Sequence[str]) -> str:
    return f"Tuple({', '.join(f'{name} {_TYPES[_LOCAL[name]]}' for name in columns)})"


def _all_summaries(where: Clause, rebuilt: Sequence[Mapping[str, str]]) -> Clause:
    """The summaries in the table, and the `rebuilt` ones of split episodes, which are passed as parameters."""
    columns = ", ".join(f"{summary_attribute(name)} AS said_{name}" for name in SUMMARY_ATTRIBUTES)
    select = f"SELECT {EPISODE_ID} AS id, {COMPLETENESS} AS fullness, {columns}"
    has_summary = f"({IS_CALL} OR {IS_OUTCOME}) AND {summary_attribute('about')} != ''"
    own = f"{select} FROM {TABLE} WHERE {has_summary} AND {where[0]}"
    if not rebuilt:
        return own, where[1]
    text = json.dumps(rebuilt, separators=(",", ":"))
    starts = range(0, len(text), _PARAMETER_CHARACTERS)
    parts = [text[start : start + _PARAMETER_CHARACTERS] for start in starts]
    supplied = f"""SELECT now64(9) AS Timestamp, 0 AS Duration,
        arrayJoin(JSONExtract(concat(''{", ?" * len(parts)}), 'Array(Map(String, String))')) AS SpanAttributes"""
    return f"{own} UNION ALL {select} FROM ({supplied})", [*where[1], *parts]


def _most_complete(summaries: str) -> str:
    """ClickHouse drops the columns that a query does not use. JSON is how it reads a double exactly."""
    raw = [f"argMax(said_{name}, fullness) AS raw_{name}" for name in SUMMARY_ATTRIBUTES]
    parsed = [
        *(f"raw_{name} AS {name}" for name in _TEXTS),
        *(f"toBool(raw_{name} = 'true') AS {name}" for name in _FLAGS),
        *(f"JSONExtract(raw_{name}, '{_TYPES[_LOCAL[name]]}') AS {name}" for name in _VALUES),
        *(f"JSONExtract(raw_{name}, '{_tuple_of(keys)}') AS in_{name}" for name, keys in _OBJECTS.items()),
    ]
    spread = [f"tupleElement(in_{name}, '{key}') AS {key}" for name, keys in _OBJECTS.items() for key in keys]
    local_only = ("false AS damaged", "NULL AS question", "false AS inferred")
    return f"""(SELECT id, {", ".join((*_TEXTS, *_FLAGS, *_VALUES, *spread, *local_only))} FROM (
        SELECT id, {", ".join(parsed)} FROM (
            SELECT id, {", ".join(raw)} FROM ({summaries}) GROUP BY id)))"""


def all_of(*clauses: Clause) -> Clause:
    condition = " AND ".join(f"({sql})" for sql, _ in clauses) or "true"
    return condition, [value for _, values in clauses for value in values]


def nanoseconds(when: datetime) -> int:
    return max(0, min(int(when.timestamp() * 1e6) * 1000, _LATEST_NS))


def having(connection: Connection, key: str, values: Sequence[str]) -> Clause:
    """Spans with one of these values of an attribute, written so that the table's index can be used."""
    plain = (f"SpanAttributes['{key}'] IN ?", [list(values)])
    if "SpanAttributeItems" not in connection.check_table():
        return plain
    return all_of(plain, ("hasAny(SpanAttributeItems, ?)", [[f"{key}={value}" for value in values]]))


def starting_with(connection: Connection, start: str) -> Clause:
    """The summary spans of episodes whose id has this start. An index finds them if `start` is long enough."""
    clauses: list[Clause] = [(f"({IS_CALL} OR {IS_OUTCOME}) AND startsWith({EPISODE_ID}, ?)", [start])]
    if len(start) >= SHORT_ID_LENGTH:
        clauses.append(having(connection, SHORT_ID, [start[:SHORT_ID_LENGTH]]))
    return all_of(*clauses)


def _recent(selection: Selection) -> Clause:
    return (f"Timestamp >= {MOMENT}", [nanoseconds(selection.since)]) if selection.since else all_of()


def candidate_spans(connection: Connection, selection: Selection) -> Clause:
    """The spans that may carry the summary of a selected episode."""
    clauses = [_recent(selection), ("false" if selection.loose else "true", ())]
    if selection.ids:
        clauses.append(having(connection, attr.EPISODE_ID, selection.ids))
    return all_of(*clauses)


def selected(connection: Connection, selection: Selection, rebuilt: Sequence[Mapping[str, str]]) -> Clause:
    """The SQL after FROM that gives the selected episodes. The local store uses `Selection.condition` instead."""
    summaries, values = _all_summaries(candidate_spans(connection, selection), rebuilt)
    where, more = all_of(*_filters(connection, selection, _recent(selection)))
    return f"{_most_complete(summaries)} WHERE {where}", [*values, *more]


def _filters(connection: Connection, selection: Selection, recent: Clause) -> list[Clause]:
    parts: list[Clause] = [] if selection.reruns else [("rerun IS NULL", ())]
    named = (("agent", selection.agent), ("variant", selection.variant))
    parts += [(f"{column} = ?", [value]) for column, value in named if value is not None]
    if (task := selection.task) is not None:
        partly = selection.task_may_be_part and not _has_task(connection, task, recent)
        parts.append((f"task = ? OR {contains('task') if partly else 'task = ?'}", [hidden(task), task]))
    for name, value in selection.labels.items():
        parts.append(("mapContains(labels, ?)", [name]))
        if value is not None:
            parts.append(("labels[?] = ?", [name, value]))
    if selection.verdicts:
        parts.append(("verdict IN ?", [selection.exact_verdicts]))
    if selection.findings:
        parts.append(("hasAny(finding_kinds, ?)", [list(selection.findings)]))
    limits = ((">=", selection.since), ("<", selection.before))
    parts += [(f"latest_call_ns {sign} ?", [nanoseconds(when)]) for sign, when in limits if when]
    return parts + [_search(words, recent) for words in selection.search]


def _has_task(connection: Connection, task: str, recent: Clause) -> bool:
    where, values = all_of((IS_CALL, ()), recent, having(connection, attr.TASK, [task]))
    return bool(connection.rows(f"SELECT 1 FROM {TABLE} WHERE {where} LIMIT 1", values))


def _search(words: str, recent: Clause) -> Clause:
    """The one filter that reads every span in the window."""
    named = contains("arrayStringConcat([id, task, agent, variant], '\\n')")
    where, values = all_of(recent, span_contains(words))
    return f"{named} OR id IN (SELECT {EPISODE_ID} FROM {TABLE} WHERE {where})", [words, *values]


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

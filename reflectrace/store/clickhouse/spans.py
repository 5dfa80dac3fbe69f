"""Whole episodes, by way of the table's indexes: first the traces that each is in, and then their spans."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from reflectrace.analysis.episode import analyse
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.journal import records
from reflectrace.model import Edge, Episode, Step
from reflectrace.spans.decoding import is_ours, step_of
from reflectrace.spans.span import Event, Span
from reflectrace.store.clickhouse.connection import TABLE, Connection
from reflectrace.store.clickhouse.summaries import (
    EPISODE_ID,
    IS_CALL,
    IS_OUTCOME,
    MOMENT,
    all_of,
    having,
    summary_attribute,
)

# How far outside its episode's calls a step may start: on a machine with another clock, or as work left running.
SLACK_NS = 3600 * 10**9

_START = "toUnixTimestamp64Nano(Timestamp)"
_COLUMNS = f"""SpanId, TraceId, ParentSpanId, SpanName, {_START}, Duration, StatusCode, StatusMessage, SpanAttributes,
    Events.Name, Events.Attributes, toUInt64OrZero({summary_attribute("span_count")}), Links.SpanId, Links.Attributes"""
# Older collectors write the second.
_ERRORS = ("Error", "STATUS_CODE_ERROR")


def fetch(
    connection: Connection, ids: Sequence[str], began: tuple[int, int] | None = None
) -> Iterator[Episode]:
    """The episodes that exist, in the order of `ids`. `began` is the range of their calls' starts, if known."""
    steps: defaultdict[str | None, dict[str, Step]] = defaultdict(dict)
    links: defaultdict[str | None, set[Edge]] = defaultdict(set)
    sent: defaultdict[str | None, int] = defaultdict(int)
    for *row, stated_count, linked, relations in _rows(connection, ids, began):
        if step := _step(*row):
            sent[step.episode_id] = max(sent[step.episode_id], stated_count)
            known = steps[step.episode_id]
            known[step.id] = max(step, known.get(step.id, step), key=lambda version: version.end_ns or 0)
            links[step.episode_id].update(
                Edge(step.id, "recalls", other, target_episode=link[attr.EPISODE_ID])
                if link.get(attr.RELATION) == "recalls"
                else Edge(other, "informs", step.id, source_episode=link[attr.EPISODE_ID])
                for other, link in zip(linked, relations, strict=True)
                if attr.EPISODE_ID in link
            )
    for episode_id in ids:
        if steps[episode_id]:
            if len(steps[episode_id]) < sent[episode_id]:
                faults.warn_once(
                    "reflectrace analyses an episode without some of its spans",
                    f"ClickHouse has {len(steps[episode_id]):,} of the {sent[episode_id]:,} of {episode_id[:8]};"
                    " the rest are on their way, were dropped, or have expired",
                )
            in_order = sorted(steps[episode_id].values(), key=lambda step: (step.start_ns, step.id))
            episode = analyse(episode_id, in_order)
            across = sorted(links[episode_id], key=lambda edge: (edge.source, edge.target))
            yield replace(episode, lineage=(*episode.lineage, *across))


def fetch_in_pages(connection: Connection, ids: Sequence[str], page_size: int) -> Iterator[Episode]:
    for start in range(0, len(ids), page_size):
        yield from fetch(connection, ids[start : start + page_size])


def _rows(connection: Connection, ids: Sequence[str], began: tuple[int, int] | None) -> list[tuple[Any, ...]]:
    calls = f"{IS_CALL} AND Timestamp BETWEEN {MOMENT} AND {MOMENT}" if began else IS_CALL
    where, values = all_of(
        (f"({calls}) OR {IS_OUTCOME}", began or ()), having(connection, attr.EPISODE_ID, ids)
    )
    [(traces, start, end)] = connection.rows(
        f"SELECT groupUniqArray(TraceId), min({_START}), max({_START} + Duration) FROM {TABLE} WHERE {where}",
        values,
    )
    if not traces:
        return []
    return connection.rows(
        f"""SELECT {_COLUMNS} FROM {TABLE}
        WHERE TraceId IN ? AND Timestamp BETWEEN {MOMENT} AND {MOMENT} AND has(?, toString({EPISODE_ID}))""",
        [list(traces), start - SLACK_NS, end + SLACK_NS, list(ids)],
    )


def _step(*row: Any) -> Step | None:
    span_id, trace_id, parent, name, start, duration, status, message, attributes, *events = row
    span = Span(
        id=span_id,
        trace_id=trace_id,
        parent=parent or None,
        name=name,
        start_ns=start,
        end_ns=start + duration,
        error=message if status in _ERRORS else None,
        attributes=attributes,
        events=tuple(map(Event, *events)),
    )
    if not is_ours(span):
        return None
    step = step_of(span)
    try:
        records.checked(records.span_record(step, step.content))
    except records.MalformedError as error:
        faults.warn_once("reflectrace leaves out a span in ClickHouse", str(error))
        return None
    return step

"""What the OpenTelemetry Collector's ClickHouse exporter makes of OTLP: its table, and its rows."""

import json
import tempfile
from decimal import Decimal
from pathlib import Path

_MAP = "Map(LowCardinality(String), String)"
COLUMNS = {
    "Timestamp": "DateTime64(9)",
    **dict.fromkeys(("TraceId", "SpanId", "ParentSpanId", "TraceState"), "String"),
    **dict.fromkeys(("SpanName", "SpanKind", "ServiceName"), "LowCardinality(String)"),
    "ResourceAttributes": _MAP,
    **dict.fromkeys(("ScopeName", "ScopeVersion"), "String"),
    "SpanAttributes": _MAP,
    "Duration": "UInt64",
    "StatusCode": "LowCardinality(String)",
    "StatusMessage": "String",
    "Events": f"Nested(Timestamp DateTime64(9), Name LowCardinality(String), Attributes {_MAP})",
    "Links": f"Nested(TraceId String, SpanId String, TraceState String, Attributes {_MAP})",
}
_BLOOM = [
    "INDEX by_trace TraceId TYPE bloom_filter(0.001) GRANULARITY 1",
    *(
        f"INDEX by_{part}_{column} {part}({column}) TYPE bloom_filter(0.01) GRANULARITY 1"
        for column in ("ResourceAttributes", "SpanAttributes")
        for part in ("mapKeys", "mapValues")
    ),
]
_TEXT = [
    """SpanAttributeItems Array(String)
        ALIAS arrayMap(pair -> concat(pair.1, '=', pair.2), CAST(SpanAttributes, 'Array(Tuple(String, String))'))""",
    *(
        f"INDEX by_text_{at} {indexed} TYPE text(tokenizer = 'array')"
        for at, indexed in enumerate(("TraceId", "mapKeys(SpanAttributes)", "SpanAttributeItems"))
    ),
]
# The exporter makes Bloom filters. ClickStack's table has text indexes, which are proposed for the exporter too.
INDEXES = {"bloom": _BLOOM, "text": _TEXT}


def create_table(engine, database, indexes="bloom", granule=8192):
    columns = [
        f"{name} {kind} CODEC({'Delta, ' * (name == 'Timestamp')}ZSTD(1))" for name, kind in COLUMNS.items()
    ]
    engine.run(f"CREATE DATABASE {database}")
    engine.run(
        f"""CREATE TABLE {database}.otel_traces ({", ".join([*columns, *INDEXES[indexes]])}) ENGINE = MergeTree
        PARTITION BY toDate(Timestamp) ORDER BY (ServiceName, SpanName, toDateTime(Timestamp))
        SETTINGS index_granularity = {granule}"""
    )


def insert(engine, database, rows):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.jsonl"
        path.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        engine.run(f"INSERT INTO {database}.otel_traces FROM INFILE '{path}' FORMAT JSONEachRow")


def rows_of(requests):
    """From OTLP/JSON requests."""
    return [
        _row(span, _strings(group["resource"]), scoped["scope"])
        for request in requests
        for group in request["resourceSpans"]
        for scoped in group["scopeSpans"]
        for span in scoped["spans"]
    ]


def _row(span, resource, scope):
    events, links, status = span.get("events", []), span.get("links", []), span.get("status", {})
    return {
        "Timestamp": _time(span["startTimeUnixNano"]),
        "TraceId": span["traceId"],
        "SpanId": span["spanId"],
        "ParentSpanId": span.get("parentSpanId", ""),
        "SpanName": span["name"],
        "SpanKind": ("Unspecified", "Internal", "Server", "Client")[span["kind"]],
        "ServiceName": resource["service.name"],
        "ResourceAttributes": resource,
        "ScopeName": scope["name"],
        "ScopeVersion": scope.get("version", ""),
        "SpanAttributes": _strings(span),
        "Duration": int(span["endTimeUnixNano"]) - int(span["startTimeUnixNano"]),
        "StatusCode": ("Unset", "Ok", "Error")[status.get("code", 0)],
        "StatusMessage": status.get("message", ""),
        "Events.Timestamp": [_time(event["timeUnixNano"]) for event in events],
        "Events.Name": [event["name"] for event in events],
        "Events.Attributes": list(map(_strings, events)),
        "Links.TraceId": [link["traceId"] for link in links],
        "Links.SpanId": [link["spanId"] for link in links],
        "Links.TraceState": [""] * len(links),
        "Links.Attributes": list(map(_strings, links)),
    }


def _time(nanoseconds):
    return f"{int(nanoseconds) // 10**9}.{int(nanoseconds) % 10**9:09}"


def _strings(holder):
    return dict(sorted((one["key"], _string(one["value"])) for one in holder.get("attributes", [])))


def _string(value):
    """As the collector's `Value.AsString`: a double as JavaScript prints it, and an array as JSON."""
    [(kind, held)] = value.items()
    if kind == "arrayValue":
        return json.dumps([item["stringValue"] for item in held.get("values", [])], separators=(",", ":"))
    if kind == "doubleValue":
        plain = held == 0 or 1e-6 <= abs(held) < 1e21
        return format(Decimal(repr(held)).normalize(), "f" if plain else "e")
    return str(held).lower() if kind == "boolValue" else str(held)

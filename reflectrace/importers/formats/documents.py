"""Find the spans in a JSON value, whatever it wraps them in."""

from collections.abc import Iterator

from reflectrace.core.values import Json
from reflectrace.importers.formats import fields, jaeger, otlp_json, sdk_json
from reflectrace.importers.formats.fields import Found, Refused

# OTLP, in two spellings; Tempo's first API, and its second; Jaeger's first API, and its third.
WRAPPERS = ("resourceSpans", "resource_spans", "batches", "trace", "data", "result")
# The collector's file exporter may write these into the same file.
_OTHER_SIGNALS = {"resourceMetrics", "resourceLogs", "resourceProfiles"}


def holds_spans(value: Json) -> bool:
    if isinstance(value, list):
        return any(map(holds_spans, value))
    if not isinstance(value, dict):
        return False
    if _is_resource(value) or _is_jaeger_trace(value) or value.keys() & {*WRAPPERS[:3], *_OTHER_SIGNALS}:
        return True
    if sdk_json.is_span(value) or {"data", "errors"} <= value.keys():
        return True
    return any(holds_spans(value.get(key)) for key in (*WRAPPERS, "spans"))


def spans_in(value: Json) -> Iterator[Found]:
    if not isinstance(value, dict):
        yield Refused(f"expected an object with spans, not {fields.shown(value)}")
    elif _is_resource(value):
        yield from otlp_json.spans_of_resource(value)
    elif _is_jaeger_trace(value):
        yield from jaeger.spans_of_trace(value)
    elif sdk_json.is_span(value):
        yield sdk_json.span_of(value)
    else:
        for key in (*WRAPPERS, "spans"):
            for inner in fields.listed(value.get(key)):
                yield from spans_in(inner)


def _is_resource(value: dict[str, Json]) -> bool:
    return any(key in value for key in otlp_json.SCOPE_KEYS)


def _is_jaeger_trace(value: dict[str, Json]) -> bool:
    return "spans" in value and ("traceID" in value or "processes" in value)

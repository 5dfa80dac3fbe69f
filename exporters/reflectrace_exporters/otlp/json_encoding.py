"""OTLP/JSON. Each span is encoded by itself, so that its size is known before it joins a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from reflectrace.spans.span import Span
from reflectrace_exporters.otlp.endpoint import Pairs

SCOPE = "reflectrace"

# OTLP's numbers for two kinds of span, and for a status.
_INTERNAL, _CLIENT, _ERROR = 1, 3, 2
_TYPE_NAMES = {str: "string", bool: "bool", int: "int", float: "double"}


def encode_span(span: Span) -> bytes:
    """Protobuf's own JSON would not do: OTLP wants ids in hex and enums as numbers."""
    end = str(span.end_ns)
    fields = {
        "traceId": span.trace_id,
        "spanId": span.id,
        "parentSpanId": span.parent,
        "name": span.name,
        "kind": _CLIENT if span.client else _INTERNAL,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": end,
        "attributes": _attributes(span.attributes),
        "events": [
            {"timeUnixNano": end, "name": event.name, "attributes": _attributes(event.attributes)}
            for event in span.events
        ],
        "links": [
            {"traceId": link.trace_id, "spanId": link.span_id, "attributes": _attributes(link.attributes)}
            for link in span.links
        ],
        "status": {} if span.error is None else {"code": _ERROR, "message": span.error},
    }
    return orjson.dumps({key: value for key, value in fields.items() if value not in (None, [])})


def _attributes(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _value(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    return {f"{_TYPE_NAMES[type(value)]}Value": str(value) if type(value) is int else value}


def encode_request(spans: Mapping[Pairs, Sequence[bytes]]) -> bytes:
    """`spans` has the results of `encode_span`, by resource."""
    groups = [
        {
            "resource": {"attributes": _attributes(dict(resource))},
            "scopeSpans": [{"scope": {"name": SCOPE}, "spans": [orjson.Fragment(span) for span in encoded]}],
        }
        for resource, encoded in spans.items()
    ]
    return orjson.dumps({"resourceSpans": groups})

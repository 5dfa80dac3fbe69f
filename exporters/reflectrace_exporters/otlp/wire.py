"""OTLP's two encodings. Each span is encoded by itself, so that its size is known before a batch is closed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from reflectrace.spans.span import Span
from reflectrace_exporters.otlp.endpoint import Pairs

SCOPE = "reflectrace"

_INTERNAL, _CLIENT = trace_pb2.Span.SPAN_KIND_INTERNAL, trace_pb2.Span.SPAN_KIND_CLIENT
_ERROR = trace_pb2.Status.STATUS_CODE_ERROR
_TYPE_NAMES = {str: "string", bool: "bool", int: "int", float: "double"}


@dataclass(frozen=True, slots=True)
class Encoding:
    media_type: str
    span: Callable[[Span], bytes]
    # From the encoded spans of each resource.
    request: Callable[[Mapping[Pairs, Sequence[bytes]]], bytes]


def _protobuf_span(span: Span) -> bytes:
    message = trace_pb2.Span(
        trace_id=bytes.fromhex(span.trace_id),
        span_id=bytes.fromhex(span.id),
        parent_span_id=bytes.fromhex(span.parent or ""),
        name=span.name,
        kind=_CLIENT if span.client else _INTERNAL,
        start_time_unix_nano=span.start_ns,
        end_time_unix_nano=span.end_ns,
        status=None if span.error is None else trace_pb2.Status(code=_ERROR, message=span.error),
    )
    _fill(message, span.attributes)
    for event in span.events:
        _fill(message.events.add(name=event.name, time_unix_nano=span.end_ns), event.attributes)
    for link in span.links:
        added = message.links.add(trace_id=bytes.fromhex(link.trace_id), span_id=bytes.fromhex(link.span_id))
        _fill(added, link.attributes)
    return message.SerializeToString()


def _fill(holder: Any, attributes: Mapping[str, Any]) -> None:
    for key, value in attributes.items():
        slot = holder.attributes.add(key=key).value
        if isinstance(value, list):
            slot.array_value.SetInParent()
            for item in value:
                slot.array_value.values.add(string_value=item)
        else:
            setattr(slot, f"{_TYPE_NAMES[type(value)]}_value", value)


def _protobuf_request(spans: Mapping[Pairs, Sequence[bytes]]) -> bytes:
    request = ExportTraceServiceRequest()
    for resource, encoded in spans.items():
        group = request.resource_spans.add()
        _fill(group.resource, dict(resource))
        scoped = group.scope_spans.add()
        scoped.scope.name = SCOPE
        for span in encoded:
            scoped.spans.add().MergeFromString(span)
    return request.SerializeToString()


def _json_span(span: Span) -> bytes:
    """Not protobuf's own JSON: OTLP has ids in hex and enums as numbers."""
    end = str(span.end_ns)
    fields = {
        "traceId": span.trace_id,
        "spanId": span.id,
        "parentSpanId": span.parent,
        "name": span.name,
        "kind": _CLIENT if span.client else _INTERNAL,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": end,
        "attributes": _json_pairs(span.attributes),
        "events": [
            {"timeUnixNano": end, "name": event.name, "attributes": _json_pairs(event.attributes)}
            for event in span.events
        ],
        "links": [
            {"traceId": link.trace_id, "spanId": link.span_id, "attributes": _json_pairs(link.attributes)}
            for link in span.links
        ],
        "status": {} if span.error is None else {"code": _ERROR, "message": span.error},
    }
    return orjson.dumps({key: value for key, value in fields.items() if value not in (None, [])})


def _json_pairs(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _json_value(value)} for key, value in attributes.items()]


def _json_value(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"arrayValue": {"values": [_json_value(item) for item in value]}}
    return {f"{_TYPE_NAMES[type(value)]}Value": str(value) if type(value) is int else value}


def _json_request(spans: Mapping[Pairs, Sequence[bytes]]) -> bytes:
    groups = [
        {
            "resource": {"attributes": _json_pairs(dict(resource))},
            "scopeSpans": [{"scope": {"name": SCOPE}, "spans": [orjson.Fragment(span) for span in encoded]}],
        }
        for resource, encoded in spans.items()
    ]
    return orjson.dumps({"resourceSpans": groups})


PROTOBUF = Encoding("application/x-protobuf", _protobuf_span, _protobuf_request)
JSON = Encoding("application/json", _json_span, _json_request)

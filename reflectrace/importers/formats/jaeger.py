"""A trace as Jaeger's query API returns it, and its UI downloads it."""

from collections.abc import Iterator

from reflectrace.core.numbers import number
from reflectrace.core.values import Json
from reflectrace.importers.formats import fields
from reflectrace.importers.formats.fields import SPAN_DIGITS, TRACE_DIGITS, Found, Refused, records, text
from reflectrace.spans.decoding import JAEGER_TAGS
from reflectrace.spans.span import Event, Span

_MICROSECOND = 1000


def spans_of_trace(trace: dict[str, Json]) -> Iterator[Found]:
    processes = trace["processes"] if isinstance(trace.get("processes"), dict) else {}
    resources = {name: _resource(process) for name, process in processes.items()}
    for span in fields.listed(trace["spans"]):
        if isinstance(span, dict):
            resource = resources.get(text(span.get("processID"))) or _resource(span.get("process"))
            yield fields.read_span(_span, span.get("operationName"), span, trace.get("traceID"), resource)
        else:
            yield Refused(f"expected a span, not {fields.shown(span)}")


def _span(span: dict[str, Json], trace: Json, resource: dict[str, Json]) -> Span:
    trace_id = fields.required_id(span.get("traceID") or trace, TRACE_DIGITS, "traceID", 1)
    tags = _tags(span.get("tags"))
    own = {key: text(tags.pop(key, None)) for key in JAEGER_TAGS}
    # In a span that Jaeger received in Zipkin's format, the `error` tag holds the message.
    failed = own["error"].lower() not in ("", "false") or own["otel.status_code"].upper() == "ERROR"
    message = own["otel.status_description"] or ("" if own["error"].lower() == "true" else own["error"])
    references = sorted(records(span.get("references")), key=lambda ref: ref.get("refType") != "CHILD_OF")
    links = list(
        fields.links_from(((ref.get("traceID") or trace_id, ref.get("spanID"), {}) for ref in references), 1)
    )
    parent = next((link for link in links if link.trace_id == trace_id), None)
    if span.get("startTime") is None:
        raise fields.BadSpanError('"startTime" is missing')
    start = fields.nanoseconds(span.get("startTime"), "startTime", _MICROSECOND)
    # A clock that stepped back makes it negative.
    duration = fields.whole_number(span.get("duration") or 0)
    if duration is None:
        raise fields.BadSpanError(f'"duration" must be a whole number, not {fields.shown(span["duration"])}')
    logs = [_tags(log.get("fields")) for log in records(span.get("logs"))]
    return Span(
        id=fields.required_id(span.get("spanID"), SPAN_DIGITS, "spanID", 1),
        trace_id=trace_id,
        parent=parent.span_id
        if parent
        else fields.optional_id(span.get("parentSpanID"), SPAN_DIGITS, "parentSpanID", 1),
        name=text(span.get("operationName")),
        start_ns=start,
        end_ns=fields.nanoseconds(start + duration * _MICROSECOND, "duration"),
        client=own["span.kind"] == "client",
        error=message if failed else None,
        attributes=tags,
        events=tuple(
            Event(text(log.pop("event" if "event" in log else "message", None)), log) for log in logs
        ),
        links=tuple(link for link in links if link is not parent),
        resource=resource,
        scope=own["otel.scope.name"] or own["otel.library.name"] or None,
    )


def _resource(process: Json) -> dict[str, Json]:
    if not isinstance(process, dict):
        return {}
    return {**_tags(process.get("tags")), "service.name": process.get("serviceName")}


def _tags(tags: Json) -> dict[str, Json]:
    return {
        text(tag.get("key")): _value(text(tag.get("type")).lower(), tag.get("value")) for tag in records(tags)
    }


def _value(kind: str, value: Json) -> Json:
    """Integers that JavaScript would round are strings, and a whole float has no point."""
    if kind == "bool":
        return str(value).lower() in ("true", "1")
    typed = fields.whole_number(value) if kind == "int64" else number(value) if kind == "float64" else None
    return value if typed is None else typed

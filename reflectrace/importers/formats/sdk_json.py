"""A span in the shape of the Python SDK's `ReadableSpan`.

The console exporter writes ids in hex and times in ISO 8601. Programs that dump the object's fields write integers.
"""

from datetime import UTC, datetime, timedelta

from reflectrace.core.values import Json
from reflectrace.importers.formats import fields
from reflectrace.importers.formats.fields import SPAN_DIGITS, TRACE_DIGITS, Found, records, text
from reflectrace.spans.span import Event, Span

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_span(value: dict[str, Json]) -> bool:
    return "span_id" in _object(value, "context") and "status" in value


def span_of(span: dict[str, Json]) -> Found:
    return fields.read_span(_span, span.get("name"), span)


def _span(span: dict[str, Json]) -> Span:
    trace_id, span_id = _ids(span["context"])
    parent = _hex(span.get("parent_id"), SPAN_DIGITS) or _ids(_object(span, "parent"))[1]
    status, resource = _object(span, "status"), _object(span, "resource")
    links = (
        (*_ids(_object(link, "context")), _object(link, "attributes")) for link in records(span.get("links"))
    )
    return Span(
        trace_id=fields.required_id(trace_id, TRACE_DIGITS, "trace_id"),
        id=fields.required_id(span_id, SPAN_DIGITS, "span_id"),
        parent=fields.optional_id(parent, SPAN_DIGITS, "parent_id"),
        name=text(span.get("name")),
        start_ns=_time(span, "start_time"),
        end_ns=_time(span, "end_time"),
        client=_enum(span.get("kind")) == "CLIENT",
        error=text(status.get("description")) if _enum(status.get("status_code")) == "ERROR" else None,
        attributes=_object(span, "attributes"),
        events=tuple(
            Event(text(item.get("name")), _object(item, "attributes")) for item in records(span.get("events"))
        ),
        links=tuple(fields.links_from(links)),
        # Older versions of the SDK write the resource's attributes without a wrapper.
        resource=_object(resource, "attributes") if "attributes" in resource else resource,
        scope=text(_object(span, "instrumentation_scope").get("name")) or None,
    )


def _object(record: dict[str, Json], key: str) -> dict[str, Json]:
    return value if isinstance(value := record.get(key), dict) else {}


def _enum(value: Json) -> str:
    return text(value).rpartition(".")[2].upper()


def _ids(context: dict[str, Json]) -> tuple[Json, Json]:
    return _hex(context.get("trace_id"), TRACE_DIGITS), _hex(context.get("span_id"), SPAN_DIGITS)


def _hex(value: Json, digits: int) -> Json:
    return f"{value:0{digits}x}" if type(value) is int else value


def _time(span: dict[str, Json], key: str) -> int:
    if (value := span.get(key)) is None:
        raise fields.BadSpanError(f'"{key}" is missing')
    if fields.whole_number(value) is None:
        try:
            when = datetime.fromisoformat(text(value))
        except ValueError:
            raise fields.BadSpanError(f'"{key}" must be a time, not {fields.shown(value)}') from None
        value = (when.replace(tzinfo=when.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    return fields.nanoseconds(value, key)

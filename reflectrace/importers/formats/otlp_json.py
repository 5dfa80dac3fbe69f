"""OTLP's JSON, and its near variants: protobuf's own JSON, and the older names that Tempo uses."""

import re
from collections.abc import Iterator
from functools import cache

from reflectrace.core.numbers import number
from reflectrace.core.values import Json
from reflectrace.importers.formats import fields
from reflectrace.importers.formats.fields import SPAN_DIGITS, TRACE_DIGITS, Found, Refused, records, text
from reflectrace.spans.span import Event, Span

SCOPE_KEYS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")

_CLIENT = ("3", "CLIENT", "SPAN_KIND_CLIENT")
_ERROR = ("2", "ERROR", "STATUS_CODE_ERROR")


def spans_of_resource(group: dict[str, Json]) -> Iterator[Found]:
    resource = _attributes(group.get("resource"))
    for scoped in (item for key in SCOPE_KEYS for item in fields.listed(group.get(key))):
        if not isinstance(scoped, dict):
            yield Refused(f"expected an object with spans, not {fields.shown(scoped)}")
            continue
        about = scoped.get("scope") or _get(scoped, "instrumentationLibrary")
        scope = text(_get(about, "name")) or None
        for span in fields.listed(scoped.get("spans")):
            yield fields.read_span(_span, _get(span, "name"), span, resource, scope)


def _span(span: Json, resource: dict[str, Json], scope: str | None) -> Span:
    status = _get(span, "status")
    failed = _enum(_get(status, "code")) in _ERROR
    links = (
        (_get(link, "traceId"), _get(link, "spanId"), _attributes(link))
        for link in records(_get(span, "links"))
    )
    start, end = _get(span, "startTimeUnixNano"), _get(span, "endTimeUnixNano")
    end_ns = fields.nanoseconds(end, "endTimeUnixNano")
    return Span(
        trace_id=fields.required_id(_get(span, "traceId"), TRACE_DIGITS, "traceId"),
        id=fields.required_id(_get(span, "spanId"), SPAN_DIGITS, "spanId"),
        parent=fields.optional_id(_get(span, "parentSpanId"), SPAN_DIGITS, "parentSpanId"),
        name=text(span.get("name")),
        # A start in 1970 would put the span first, and make its episode last for decades.
        start_ns=end_ns if start is None else fields.nanoseconds(start, "startTimeUnixNano"),
        end_ns=end_ns,
        client=_enum(span.get("kind")) in _CLIENT,
        error=text(_get(status, "message")) if failed else None,
        attributes=_attributes(span),
        events=tuple(
            Event(text(item.get("name")), _attributes(item)) for item in records(span.get("events"))
        ),
        links=tuple(fields.links_from(links)),
        resource=resource,
        scope=scope,
    )


def _enum(value: Json) -> str:
    return text(value).strip().upper().removesuffix(".0")


@cache
def _snake(key: str) -> str:
    return re.sub(r"(?=[A-Z])", "_", key).lower()


def _get(record: Json, key: str) -> Json:
    if not isinstance(record, dict):
        return None
    return record[key] if key in record else record.get(_snake(key))


def _attributes(holder: Json) -> dict[str, Json]:
    return _pairs(_get(holder, "attributes"))


def _pairs(pairs: Json) -> dict[str, Json]:
    if isinstance(pairs, dict) and pairs.keys() != {"key", "value"}:
        return pairs  # written by hand, as a plain object
    return {text(pair.get("key")): _value(pair.get("value")) for pair in records(list(fields.listed(pairs)))}


def _value(held: Json) -> Json:
    if not isinstance(held, dict):
        return held
    key, value = next(((key, value) for key, value in held.items() if value is not None), ("", None))
    match key.replace("_", "").lower():
        case "arrayvalue":
            return [_value(item) for item in fields.listed(_get(value, "values"))]
        case "kvlistvalue":
            return _pairs(_get(value, "values"))
        case "intvalue":
            return value if (whole := fields.whole_number(value)) is None else whole
        case "doublevalue":
            return value if (real := number(value)) is None else real
        case "boolvalue":
            return str(value).lower() in ("true", "1")
    return value

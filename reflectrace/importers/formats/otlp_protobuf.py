"""OTLP's protobuf, read one span at a time.

The protobuf library parses only whole messages, and a file may be one message of any size. So the three messages
around a span are walked here. That keeps memory bounded, and keeps the spans that come before a file is cut off.
"""

import base64
import io
from collections.abc import Container, Iterator
from functools import cache
from typing import IO, Any, TypeVar

from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from reflectrace.core.values import Json
from reflectrace.importers import entries, json_file
from reflectrace.importers.formats import fields
from reflectrace.importers.formats.fields import SPAN_DIGITS, TRACE_DIGITS, Found
from reflectrace.spans.span import Event, Span

# At each level, field 1 is the resource or scope, and field 2 holds its items. Scopes were once in field 1000.
_HEADER, _ITEMS, _OLD_SCOPES = 1, 2, 1000
_RESOURCE_SPANS = 1
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}
# The collector's file exporter puts its length before each request, in four bytes.
_FRAME = 4

_Parsed = TypeVar("_Parsed", bound=Message)


class NotProtobufError(ValueError):
    pass


class _TooManyEntriesError(NotProtobufError):
    pass


def is_protobuf(head: bytes) -> bool:
    """A request starts with 0x0A, as a blank line does, but is soon followed by 0x12, which no text has."""
    body = head[_FRAME:] if _is_framed(head) else head
    return body[:1] == b"\n" and body[1:2] != b"\0" and b"\x12" in body[:4096]


def _is_framed(head: bytes) -> bool:
    return head[:1] < b"\x08" and head[_FRAME : _FRAME + 1] == b"\n"


def spans_of_file(stream: IO[bytes], head: bytes) -> Iterator[Found]:
    reader = _RequestReader(stream)
    try:
        if not _is_framed(head):
            yield from reader.request(None)
            return
        while frame := stream.read(_FRAME):
            yield from reader.request(int.from_bytes(frame))
    except _TooManyEntriesError:
        yield fields.Refused(entries.TOO_MANY)


def spans_of_request(body: bytes) -> Iterator[Found]:
    return _RequestReader(io.BytesIO(body)).request(len(body))


class _RequestReader:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._position = self._entries = 0

    def request(self, size: int | None) -> Iterator[Found]:
        self._count_entry()
        try:
            for _, inner in self._fields(size, {_RESOURCE_SPANS}):
                yield from self._resource_spans(inner)
        except DecodeError as error:
            raise NotProtobufError(f"it is damaged or nested too deep: {error}") from None

    def _resource_spans(self, size: int) -> Iterator[Found]:
        resource: dict[str, Json] = {}
        for number, inner in self._fields(size, {_HEADER, _ITEMS, _OLD_SCOPES}):
            if number == _HEADER:
                resource = _pairs(self._message(Resource, inner).attributes)
            else:
                yield from self._scope_spans(inner, resource)

    def _scope_spans(self, size: int, resource: dict[str, Json]) -> Iterator[Found]:
        scope = None
        for number, inner in self._fields(size, {_HEADER, _ITEMS}):
            if number == _HEADER:
                scope = self._message(InstrumentationScope, inner).name or None
            else:
                span = self._message(trace_pb2.Span, inner)
                yield fields.read_span(_span, span.name, span, resource, scope)

    def _message(self, kind: type[_Parsed], size: int) -> _Parsed:
        start, data = self._position, self._take(size)
        # Each empty entry has a zero byte for its length, so most messages need no closer look before they are parsed.
        if entries.are_too_many(self._entries + data.count(0), start):
            inside = _RequestReader(io.BytesIO(data))
            inside._position, inside._entries = start, self._entries
            inside._count_empty(kind.DESCRIPTOR, size, 0)
            self._entries = inside._entries
        return kind.FromString(data)

    def _count_empty(self, shape: Any, size: int, depth: int) -> None:
        if not size:
            self._count_entry()
        elif depth > json_file.MOST_DEPTH:
            raise NotProtobufError("it is nested too deep")
        else:
            nested = _nested_messages(shape)
            for number, inner in self._fields(size, nested, counted=False):
                self._count_empty(nested[number], inner, depth + 1)

    def _count_entry(self) -> None:
        self._entries += 1
        if entries.are_too_many(self._entries, self._position):
            raise _TooManyEntriesError(f"it is {entries.TOO_MANY}")

    def _fields(
        self, size: int | None, wanted: Container[int], counted: bool = True
    ) -> Iterator[tuple[int, int]]:
        """The number and length of each wanted field, which the caller reads. With no size, to the file's end."""
        end = None if size is None else self._position + size
        while end is None or self._position < end:
            if not (first := self._stream.read(1)) and end is None:
                return
            self._position += 1
            if counted:
                self._count_entry()
            number, kind = divmod(self._varint(first), 8)
            if number == 0 or kind not in (_VARINT, _SIZED, *_FIXED_BYTES):
                raise NotProtobufError("it has a field that protobuf does not allow")
            length = _FIXED_BYTES.get(kind) or self._varint(self._take(1))
            if kind == _SIZED and number in wanted:
                yield number, length
            elif kind != _VARINT:
                self._take(length)
        if self._position != end:
            raise NotProtobufError("a field is longer than its message")

    def _varint(self, first: bytes) -> int:
        found, byte = 0, first or self._take(1)
        for shift in range(0, 70, 7):
            found |= (byte[0] & 0x7F) << shift
            if byte[0] < 0x80:
                return found
            byte = self._take(1)
        raise NotProtobufError("a number in it is too long")

    def _take(self, size: int) -> bytes:
        if size > json_file.MOST_CHARACTERS:
            raise NotProtobufError(
                f"a span is larger than the limit of {json_file.MOST_CHARACTERS // 2**20} MB"
            )
        if len(data := self._stream.read(size)) < size:
            raise NotProtobufError("it ends in the middle of a message")
        self._position += size
        return data


@cache
def _nested_messages(shape: Any) -> dict[int, Any]:
    return {field.number: field.message_type for field in shape.fields if field.message_type}


def _span(span: trace_pb2.Span, resource: dict[str, Json], scope: str | None) -> Span:
    links = ((link.trace_id, link.span_id, _pairs(link.attributes)) for link in span.links)
    return Span(
        trace_id=fields.required_id(span.trace_id, TRACE_DIGITS, "trace_id"),
        id=fields.required_id(span.span_id, SPAN_DIGITS, "span_id"),
        parent=fields.optional_id(span.parent_span_id, SPAN_DIGITS, "parent_span_id"),
        name=span.name,
        start_ns=fields.nanoseconds(span.start_time_unix_nano, "start_time_unix_nano"),
        end_ns=fields.nanoseconds(span.end_time_unix_nano, "end_time_unix_nano"),
        client=span.kind == trace_pb2.Span.SPAN_KIND_CLIENT,
        error=span.status.message if span.status.code == trace_pb2.Status.STATUS_CODE_ERROR else None,
        attributes=_pairs(span.attributes),
        events=tuple(Event(event.name, _pairs(event.attributes)) for event in span.events),
        links=tuple(fields.links_from(links)),
        resource=resource,
        scope=scope,
    )


def _pairs(pairs: Any) -> dict[str, Json]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(held: Any) -> Json:
    match kind := held.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in held.array_value.values]
        case "kvlist_value":
            return _pairs(held.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(held.bytes_value).decode()
    return kind and getattr(held, kind)

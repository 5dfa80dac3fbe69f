"""Group spans into requests of a bounded size, and shorten the texts that are too long to be sent."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from reflectrace.core import attributes as attr
from reflectrace.core.values import CUT, RESERVED, Json, digest
from reflectrace.spans.span import Span
from reflectrace_exporters.otlp.endpoint import Pairs
from reflectrace_exporters.otlp.json_encoding import encode_request, encode_span

# gRPC servers refuse more than 4 MiB. The rest is room for a collector that adds attributes and sends it on.
MOST_BYTES = 4_000_000
# A backend may store a batch before it answers, and must do so within the timeout.
_MOST_SPANS = 1024
# Ids, names and references fit in this, so a span that was cut can still be read back.
_SHORTEST_TEXT = 64
# A list or an object that is cut to N characters keeps N / 16 items.
_CHARACTERS_PER_ITEM = 16
# Room for the note that replaces the middle of a text.
_NOTE_CHARACTERS = 64


class OutgoingSpan(NamedTuple):
    span: Span
    # The id of its episode, or of its trace if it is outside any episode.
    unit: str
    resource: Pairs


class Batch:
    """Its size is that of the request as JSON. As protobuf it is smaller."""

    def __init__(self) -> None:
        self.spans: list[OutgoingSpan] = []
        self.size = 0
        self._encoded: defaultdict[Pairs, list[bytes]] = defaultdict(list)

    def size_with(self, resource: Pairs, encoded: bytes) -> int:
        framing = len(b"," if resource in self._encoded else encode_request({resource: []}))
        return self.size + framing + len(encoded)

    def add(self, outgoing: OutgoingSpan, encoded: bytes) -> None:
        self.size = self.size_with(outgoing.resource, encoded)
        self.spans.append(outgoing)
        self._encoded[outgoing.resource].append(encoded)

    def as_json(self) -> bytes:
        return encode_request(self._encoded)


def batches(spans: Iterable[OutgoingSpan], limit: Callable[[], int], *, cut: bool) -> Iterator[Batch]:
    """A span of more than `limit()` bytes is cut to fit or, without `cut`, makes a batch by itself."""
    batch = Batch()
    for whole, unit, resource in spans:
        span, encoded, characters = whole, encode_span(whole), limit()
        if batch.spans and (batch.size_with(resource, encoded) > limit() or len(batch.spans) >= _MOST_SPANS):
            yield batch
            batch = Batch()
        while cut and batch.size_with(resource, encoded) > limit() and characters > _SHORTEST_TEXT:
            characters = max(characters * 2 // 3, _SHORTEST_TEXT)
            span = _cut_span(whole, characters)
            encoded = encode_span(span)
        batch.add(OutgoingSpan(span, unit, resource), encoded)
    if batch.spans:
        yield batch


def within_length(span: Span, characters: int) -> Span:
    """The span with no attribute longer than this. The SDK applies that limit in its tracer, which we bypass."""

    def shortened(value: Any) -> Any:
        if isinstance(value, list):
            return [shortened(item) for item in value]
        if not isinstance(value, str) or len(value) <= characters:
            return value
        room = characters - _NOTE_CHARACTERS
        return _cut(value, room) if room >= 2 else value[:characters]

    short = _with_values(span, shortened)
    return span if short == span else _marked_as_cut(short)


def _cut_span(span: Span, characters: int) -> Span:
    items = characters // _CHARACTERS_PER_ITEM
    span = replace(
        span, name=_cut(span.name, characters), events=span.events[:items], links=span.links[:items]
    )
    return _marked_as_cut(_with_values(span, lambda value: _cut_attribute(value, characters)))


def _with_values(span: Span, change: Callable[[Any], Any]) -> Span:
    """Apply `change` to every attribute of the span, of its events and of its links."""

    def changed(holder: Any) -> Any:
        return replace(holder, attributes={key: change(value) for key, value in holder.attributes.items()})

    events, links = tuple(map(changed, span.events)), tuple(map(changed, span.links))
    return replace(span, attributes=changed(span).attributes, events=events, links=links)


def _marked_as_cut(span: Span) -> Span:
    return replace(span, attributes={**span.attributes, attr.WAS_CUT: True})


def _cut_attribute(value: Any, characters: int) -> Any:
    if isinstance(value, str) and len(value) > characters and value.startswith(("{", "[")):
        # JSON is cut inside its strings, so that a backend can still lay out the messages.
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError, RecursionError):
            return orjson.dumps(_cut(orjson.loads(value), characters)).decode()
    return _cut(value, characters)


def _cut(value: Json, characters: int) -> Json:
    items = characters // _CHARACTERS_PER_ITEM
    if isinstance(value, str) and len(value) > characters:
        half = characters // 2
        # The digest keeps two texts that differ only in the middle from passing for a repeat.
        return f"{value[:half]}\n{CUT}{len(value) - 2 * half:,} characters, {digest(value)}]\n{value[-half:]}"
    if isinstance(value, list):
        more = [f"{CUT}{len(value) - items:,} more items]"] if len(value) > items else []
        return [*(_cut(item, characters) for item in value[:items]), *more]
    if isinstance(value, dict) and RESERVED not in value:
        kept = {key: _cut(item, characters) for key, item in list(value.items())[:items]}
        return kept if len(value) <= items else {**kept, "…": f"{CUT}{len(value) - items:,} more keys]"}
    return value

"""Spans in requests of a bounded size. A span that is too large by itself is cut, and says so."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import orjson

from reflectrace.core import attributes as attr
from reflectrace.core.values import CUT, RESERVED, Json, digest
from reflectrace.spans.span import Event, Span
from reflectrace_exporters.otlp.endpoint import Pairs
from reflectrace_exporters.otlp.wire import Encoding

# gRPC servers refuse more than 4 MiB. The rest is room for a collector that adds attributes and sends it on.
MOST_BYTES = 4_000_000
# A backend may store a batch before it answers, and must do so within the timeout.
_MOST_SPANS = 1024
# Upper bounds for the framing around one span, and around one resource or attribute of it.
_SPAN_FRAME, _RESOURCE_FRAME = 8, 128
# Ids, names and references fit in this, so the span can still be read back.
_SHORTEST_TEXT = 64
_CHARACTERS_PER_ITEM = 16


@dataclass(frozen=True, slots=True)
class Parcel:
    """A span, the id of its episode or loose trace, and its resource."""

    span: Span
    unit: str
    resource: Pairs


class Batch:
    def __init__(self, encoding: Encoding) -> None:
        self.parcels: list[Parcel] = []
        self.size = 0
        self._encoding = encoding
        self._encoded: defaultdict[Pairs, list[bytes]] = defaultdict(list)

    def size_with(self, parcel: Parcel, encoded: bytes) -> int:
        new = parcel.resource not in self._encoded
        return self.size + len(encoded) + _SPAN_FRAME + (_resource_bytes(parcel.resource) if new else 0)

    def add(self, parcel: Parcel, encoded: bytes) -> None:
        self.size = self.size_with(parcel, encoded)
        self.parcels.append(parcel)
        self._encoded[parcel.resource].append(encoded)

    def request(self) -> bytes:
        return self._encoding.request(self._encoded)


def batches(
    parcels: Iterable[Parcel], encoding: Encoding, limit: Callable[[], int], *, cut: bool
) -> Iterator[Batch]:
    """Without `cut`, a span past the limit is a batch by itself."""
    batch = Batch(encoding)
    for parcel in parcels:
        encoded = encoding.span(parcel.span)
        if batch.parcels and (
            batch.size_with(parcel, encoded) > limit() or len(batch.parcels) >= _MOST_SPANS
        ):
            yield batch
            batch = Batch(encoding)
        whole, characters = parcel.span, limit()
        while cut and batch.size_with(parcel, encoded) > limit() and characters > _SHORTEST_TEXT:
            characters = max(characters * 2 // 3, _SHORTEST_TEXT)
            parcel = replace(parcel, span=_cut_span(whole, characters))
            encoded = encoding.span(parcel.span)
        batch.add(parcel, encoded)
    if batch.parcels:
        yield batch


def _resource_bytes(resource: Pairs) -> int:
    return len(orjson.dumps(resource)) + _RESOURCE_FRAME * (len(resource) + 1)


def _cut_span(span: Span, characters: int) -> Span:
    items = characters // _CHARACTERS_PER_ITEM
    return replace(
        span,
        name=_cut(span.name, characters),
        attributes={**_cut_attributes(span.attributes, characters), attr.WAS_CUT: True},
        events=tuple(
            Event(one.name, _cut_attributes(one.attributes, characters)) for one in span.events[:items]
        ),
        links=span.links[:items],
    )


def _cut_attributes(attributes: Mapping[str, Any], characters: int) -> dict[str, Any]:
    return {key: _cut_attribute(value, characters) for key, value in attributes.items()}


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
        more = [f"{CUT}{len(value) - items:,} more items]"] * (len(value) > items)
        return [*(_cut(item, characters) for item in value[:items]), *more]
    if isinstance(value, dict) and RESERVED not in value:
        kept = {key: _cut(item, characters) for key, item in list(value.items())[:items]}
        return kept if len(value) <= items else {**kept, "…": f"{CUT}{len(value) - items:,} more keys]"}
    return value

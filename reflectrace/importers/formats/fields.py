"""Ids and times, as different writers spell them."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

from reflectrace.core.values import Json
from reflectrace.spans.span import Link, Span

TRACE_DIGITS, SPAN_DIGITS = 32, 16
# The store's limit, which is in the year 2262, less some room for revisions.
_LATEST_NS = 2**63 - 2**32
_HEX = re.compile(r"(?:0[xX])?([0-9a-fA-F]+)")
_DECIMAL = re.compile(r"[+-]?\d{1,30}(?:\.\d{0,30})?(?:[eE][+-]?\d{1,2})?")


class BadSpanError(ValueError):
    """The message completes a sentence that names the span."""


@dataclass(frozen=True, slots=True)
class Refused:
    """Takes the place of a span that could not be read, so that the others still are."""

    reason: str


Found: TypeAlias = Span | Refused


def read_span(read: Callable[..., Span], name: object, *arguments: Any) -> Found:
    try:
        return read(*arguments)
    except BadSpanError as error:
        return refusal(name, error)


def refusal(name: object, why: object) -> Refused:
    return Refused(f"span {shown(name)}: {why}" if name else f"a span: {why}")


def shown(value: object) -> str:
    return json.dumps(value.hex() if isinstance(value, bytes) else value, default=str)[:60]


def optional_id(value: Json, digits: int, key: str, shortest: int | None = None) -> str | None:
    """From bytes, hex or base64. Jaeger and Tempo drop leading zeros, and older trace ids are half as long."""
    if value in (None, "", b""):
        return None
    spelled = value.hex() if isinstance(value, bytes) else str(value).strip()
    found = _HEX.fullmatch(spelled)
    if found and not found[1].strip("0"):
        return None
    if found and (shortest or digits // 2) <= len(found[1]) <= digits:
        return found[1].lower().zfill(digits)
    with suppress(ValueError):
        raw = base64.b64decode(
            spelled.rstrip("=") + "=" * (-len(spelled.rstrip("=")) % 4), b"-_", validate=True
        )
        if isinstance(value, str) and len(raw) * 2 in (digits, SPAN_DIGITS):
            return raw.hex().zfill(digits) if any(raw) else None
    raise BadSpanError(f'"{key}" must be {digits} hex digits, not {shown(value)}')


def required_id(value: Json, digits: int, key: str, shortest: int | None = None) -> str:
    if (found := optional_id(value, digits, key, shortest)) is None:
        raise BadSpanError(f'"{key}" is missing, or all zeros')
    return found


def links_from(
    ends: Iterable[tuple[Json, Json, dict[str, Json]]], shortest: int | None = None
) -> Iterator[Link]:
    """A link with a bad id is dropped, and its span is kept."""
    for trace_id, span_id, attributes in ends:
        with suppress(BadSpanError):
            trace = required_id(trace_id, TRACE_DIGITS, "", shortest)
            yield Link(trace, required_id(span_id, SPAN_DIGITS, "", shortest), attributes)


def whole_number(value: Json) -> int | None:
    if type(value) is int:
        return value
    return int(Decimal(spelled)) if _DECIMAL.fullmatch(spelled := str(value).strip()) else None


def nanoseconds(value: Json, key: str, unit: int = 1) -> int:
    found = whole_number(value or 0)
    if found is None or not 0 <= found * unit < _LATEST_NS:
        raise BadSpanError(f'"{key}" must be a time as a whole number, not {shown(value)}')
    return found * unit


def records(value: Json) -> Iterator[dict[str, Json]]:
    """The objects of a list, which may be absent."""
    return (item for item in value if isinstance(item, dict)) if isinstance(value, list) else iter(())


def listed(value: Json) -> Iterable[Json]:
    """Spans may come from the disk one by one. PowerShell writes a list of one item as that item."""
    return value if isinstance(value, list | Iterator) else () if value is None else [value]


def text(value: Json) -> str:
    return "" if value is None else str(value)

"""What the APIs' streams have in common: how events are framed, and how their pieces are joined."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from reflectrace.core import signals
from reflectrace.core.values import Json, first

# OpenAI's last event, which is the only one that is not JSON.
DONE = "[DONE]"

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
# These fields of a delta say what a part is, and are sent whole. All other texts come in pieces.
_LABELS = ("role", "type", "id", "name", "finish_reason", "format")


class Framing(NamedTuple):
    """How a stream's events are laid out as bytes. `decode` gives an event that it cannot parse as text."""

    content_type: str
    decode: Callable[[bytes], Iterator[Json]]
    encode: Callable[[Json], bytes]


def _parsed(data: bytes) -> Iterator[Json]:
    try:
        yield json.loads(data)
    except ValueError as error:
        signals.let_through(error)
        if text := data.decode(errors="replace").strip():
            yield text


def _decode_events(raw: bytes) -> Iterator[Json]:
    for block in _EVENT_END.split(raw):
        data = b"\n".join(line[5:] for line in block.splitlines() if line.startswith(b"data:"))
        # Google reports a failure in the middle of a stream as bare JSON.
        yield from _parsed(block if block.lstrip().startswith(b"{") else data)


def _encode_event(event: Json) -> bytes:
    kind = event.get("type") if isinstance(event, dict) else None
    name = f"event: {kind}\n" if isinstance(kind, str) else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


SERVER_SENT_EVENTS = Framing("text/event-stream", _decode_events, _encode_event)


def _decode_lines(raw: bytes) -> Iterator[Json]:
    for line in raw.splitlines():
        yield from _parsed(line)


def _encode_line(event: Json) -> bytes:
    return f"{event if isinstance(event, str) else json.dumps(event)}\n".encode()


JSON_LINES = Framing("application/x-ndjson", _decode_lines, _encode_line)


def objects_in(value: Json) -> list[dict[str, Json]]:
    """The JSON objects in a list. None for any other value."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def error_in(events: list[Json]) -> Json:
    """The first failure that a stream reports, or None."""
    failures = (event for event in objects_in(events) if event.get("error") or event.get("type") == "error")
    return next((event.get("error") or event for event in failures), None)


def add_delta(whole: dict[str, Json], delta: Json) -> None:
    """Append the texts and lists of a delta to those of the same name in `whole`."""
    for key, part in delta.items() if isinstance(delta, dict) else ():
        held = whole.get(key)
        if key == "tool_calls":
            for call in objects_in(part):
                add_delta(_call_for(whole.setdefault(key, []), call), call)
        elif isinstance(part, dict):
            add_delta(whole.setdefault(key, {}), part)
        elif key == "content" and part and held and list in (type(part), type(held)):
            # Some servers stream lists of thinking and text parts, and may change to plain text half way.
            whole[key] = _joined_parts(_as_parts(held), _as_parts(part))
        elif isinstance(part, str | list) and type(held) is type(part) and key not in _LABELS:
            whole[key] = held + part  # type: ignore[operator]
        elif part is not None and (part not in ("", []) or held is None):
            whole[key] = part


def _as_parts(content: Json) -> list[Json]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _joined_parts(parts: list[Json], more: list[Json]) -> list[Json]:
    for part in more:
        if first(part, "type") in ("text", "thinking") and first(parts[-1], "type") == part["type"]:
            add_delta(parts[-1], part)
        else:
            parts.append(part)
    return parts


def _call_for(calls: list[dict[str, Json]], delta: dict[str, Json]) -> dict[str, Json]:
    """The call that a delta continues. Some servers give every call the index 0, so a new id is a new call."""
    for call in reversed(calls):
        if call.get("index") == delta.get("index") and delta.get("id") in (None, "", call.get("id")):
            return call
    calls.append({})
    return calls[-1]

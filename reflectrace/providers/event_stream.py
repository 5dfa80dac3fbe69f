"""AWS's binary framing of a stream.

botocore has a reader for it, but no writer, and is not installed for every client that talks to Bedrock.
A frame is its two lengths, their checksum, headers, a payload and the checksum of all that.
"""

import base64
import json
import struct
from collections.abc import Iterator
from zlib import crc32

from reflectrace.core import signals
from reflectrace.core.values import Json
from reflectrace.providers.streams import Framing

_CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE, _CHECKSUM = struct.Struct(">III"), struct.Struct(">I")
_TEXT_HEADER = 7
# Random padding, which hides the pieces' sizes from eavesdroppers.
_PADDING = "p"
# Our key for the name of the exception with which a stream ended.
_EXCEPTION = "exceptionType"


def _frames(raw: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
    start = 0
    while start + _PRELUDE.size <= len(raw):
        size, headers_size, checksum = _PRELUDE.unpack_from(raw, start)
        if checksum != crc32(raw[start : start + 8]) or not _PRELUDE.size < size <= len(raw) - start:
            return
        inside = raw[start + _PRELUDE.size : start + size - _CHECKSUM.size]
        yield dict(_headers(inside[:headers_size])), inside[headers_size:]
        start += size


def _headers(raw: bytes) -> Iterator[tuple[str, str]]:
    """Bedrock's headers are all texts. Reading stops at one that is not."""
    while raw:
        name, rest = raw[1 : 1 + raw[0]], raw[1 + raw[0] :]
        if rest[:1] != bytes([_TEXT_HEADER]):
            return
        end = 3 + int.from_bytes(rest[1:3])
        yield name.decode(errors="replace"), rest[3:end].decode(errors="replace")
        raw = rest[end:]


def _frame(message_type: str, name: str, payload: Json) -> bytes:
    named = {
        f":{message_type}-type": name,
        ":content-type": "application/json",
        ":message-type": message_type,
    }
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", _TEXT_HEADER, len(value)) + value
        for key, value in ((key, text.encode()) for key, text in named.items())
    )
    inside = headers + json.dumps(payload).encode()
    lengths = struct.pack(">II", _PRELUDE.size + len(inside) + _CHECKSUM.size, len(headers))
    frame = lengths + _CHECKSUM.pack(crc32(lengths)) + inside
    return frame + _CHECKSUM.pack(crc32(frame))


def _decode(raw: bytes) -> Iterator[Json]:
    for headers, data in _frames(raw):
        try:
            yield _event(headers, data)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            signals.let_through(error)
            yield data.decode(errors="replace")


def _event(headers: dict[str, str], data: bytes) -> Json:
    """As boto3 gives it: the payload under the event's name. A model's own chunk is taken out of its base64."""
    payload = {key: value for key, value in json.loads(data or "{}").items() if key != _PADDING}
    if headers[":message-type"] != "event":
        name = headers.get(":exception-type") or headers[":error-code"]
        return {_EXCEPTION: name, "error": payload or {"message": headers.get(":error-message", name)}}
    name = headers[":event-type"]
    return json.loads(base64.b64decode(payload["bytes"])) if name == "chunk" else {name: payload}


def _encode_named(event: Json) -> bytes:
    if not isinstance(event, dict):
        return _frame("event", "unknown", event)
    if _EXCEPTION in event:
        return _frame("exception", event[_EXCEPTION], event["error"])
    [(name, payload)] = event.items()
    return _frame("event", name, payload)


def _encode_chunk(event: Json) -> bytes:
    if isinstance(event, dict) and _EXCEPTION in event:
        return _encode_named(event)
    return _frame("event", "chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


NAMED_EVENTS = Framing(_CONTENT_TYPE, _decode, _encode_named)
MODEL_CHUNKS = Framing(_CONTENT_TYPE, _decode, _encode_chunk)

"""Make a step readable back from its span exactly, without repeating the text that the span already shows.

A span shows a few texts in readable form, and most steps can be read back from those alone. What would come
out differently is listed as corrections, in which `{"$rt": REFERENCE}` stands for something shown:

    input             the text of that name; parsed, if it is JSON other than a string
    input/0/role      a part of that, by JSON Pointer
    input.text        the text as it is
    input.chat        GenAI messages as a list of `{"role", "content"}`
    none              nothing: the key is not there

Recorded values never have the key `$rt`, since capture escapes it.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import orjson

from reflectrace.core.values import CUT, RESERVED, Json

ABSENT = {RESERVED: "none"}
LOST = f"{CUT}this text is not in the span]"

# Strings are looked for at any depth, lists and records only this far down: each level costs one more pass.
_CONTAINER_DEPTH = 2
# `{"$rt":}` around the reference.
_REFERENCE_BYTES = 10


def parsed(text: str) -> Json:
    """The value that the text spells in JSON, or the text itself if that value could be mistaken for another."""
    with suppress(orjson.JSONDecodeError):
        value = orjson.loads(text)
        if value is not None and not isinstance(value, str) and f'"{RESERVED}"' not in text:
            return value
    return text


def differences(wanted: Mapping[str, Json], read: Mapping[str, Json]) -> dict[str, Json]:
    """The corrections that turn `read` into `wanted`. Values are compared as JSON, where 1, 1.0 and true differ."""
    changed = {
        key: value
        for key, value in wanted.items()
        if key not in read or orjson.dumps(value) != orjson.dumps(read[key])
    }
    return changed | {key: ABSENT for key in read if key not in wanted}


class SpanTexts:
    """The texts of one span, by name."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self._values = {name: parsed(text) for name, text in texts.items()}

    def with_references(self, corrections: Mapping[str, Json]) -> str | None:
        """The corrections as JSON, with references for what is shown. None when there are none."""
        if not corrections:
            return None
        known: dict[bytes, str] = {}
        for reference, value in self._parts():
            known.setdefault(orjson.dumps(value), reference)
        return orjson.dumps({key: _refer(value, known, 0) for key, value in corrections.items()}).decode()

    def corrected(self, read: Mapping[str, Json], encoded: object) -> dict[str, Json]:
        """`read` with the corrections applied. Damaged ones, as after a backend's limit on length, are ignored."""
        corrections = None
        with suppress(orjson.JSONDecodeError):
            corrections = orjson.loads(encoded) if isinstance(encoded, str) else None
        merged = {**read, **corrections} if isinstance(corrections, dict) else read
        return {
            key: value if value is read.get(key) else self._resolve_references(value)
            for key, value in merged.items()
            if value != ABSENT
        }

    def look_up(self, reference: str) -> Json:
        """The value that a reference stands for, or `LOST` if the span does not have it."""
        name, *path = reference.split("/")
        try:
            if name.endswith(".text"):
                return self.texts[name.removesuffix(".text")]
            if name.endswith(".chat"):
                return _chat(self._values[name.removesuffix(".chat")])
            value = self._values[name]
            for part in path:
                key = part.replace("~1", "/").replace("~0", "~")
                value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            return LOST
        return value

    def _parts(self) -> Iterator[tuple[str, Json]]:
        for name, value in self._values.items():
            yield from _parts_of(value, name, 0)
            if not isinstance(value, str):
                yield f"{name}.text", self.texts[name]
            if isinstance(value, list) and (chat := self.look_up(f"{name}.chat")) is not LOST:
                yield f"{name}.chat", chat

    def _resolve_references(self, value: Json) -> Json:
        if isinstance(value, list):
            return [self._resolve_references(item) for item in value]
        if not isinstance(value, dict):
            return value
        if RESERVED in value:
            return self.look_up(str(value[RESERVED]))
        return {key: self._resolve_references(item) for key, item in value.items()}


def _chat(messages: Json) -> Json:
    return [
        {
            "role": message["role"],
            "content": "".join([part["content"] for part in message["parts"] if "content" in part]),
        }
        for message in messages
    ]


def _parts_of(value: Json, pointer: str, depth: int) -> Iterator[tuple[str, Json]]:
    if isinstance(value, str) or depth <= _CONTAINER_DEPTH:
        yield pointer, value
    if isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            part = str(key).replace("~", "~0").replace("/", "~1")
            yield from _parts_of(item, f"{pointer}/{part}", depth + 1)


def _refer(value: Json, known: Mapping[bytes, str], depth: int) -> Json:
    if isinstance(value, str) or depth <= _CONTAINER_DEPTH:
        spelled = orjson.dumps(value)
        if spelled in known and len(known[spelled]) + _REFERENCE_BYTES < len(spelled):
            return {RESERVED: known[spelled]}
    if isinstance(value, list):
        return [_refer(item, known, depth + 1) for item in value]
    if isinstance(value, dict):
        return {key: _refer(item, known, depth + 1) for key, item in value.items()}
    return value

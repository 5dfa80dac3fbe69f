"""A JSON document of spans that is too large to parse whole.

Spans may come before the resource or the processes that they belong to, so they wait on disk until the object
around them has been read.
"""

import json
import re
import tempfile
from collections.abc import Iterator
from decimal import Decimal
from typing import IO

import ijson

from reflectrace.core.values import Json
from reflectrace.importers import entries, json_file
from reflectrace.importers.formats.documents import WRAPPERS, spans_in
from reflectrace.importers.formats.fields import Found, Refused
from reflectrace.importers.source import Source, Text

_SPAN_KEY = re.compile(
    r'(?<!\\)"(?:resourceSpans|resource_spans|batches|scopeSpans|spanID|context"\s*:\s*\{\s*"trace_id)"\s*:'
)
_OPENERS = ("start_map", "start_array")


class _LimitError(Exception):
    pass


def is_large_document(source: Source) -> bool:
    """Not a file with a value on each line, which is read by the line, and can have a bad one."""
    if not source.is_large:
        return False
    head = source.head.decode(source.text.encoding, "replace").lstrip()
    return not json_file.is_one_a_line([*head.split("\n", 3)[:-1]]) and _SPAN_KEY.search(head) is not None


def spans_of_large(source: Source) -> Iterator[Found]:
    with tempfile.TemporaryFile() as waiting:
        try:
            yield from _Parser(source.text, waiting).spans()
        except ijson.JSONError as error:
            yield Refused(f"not valid JSON ({str(error).splitlines()[0].rstrip('.')})")
        except _LimitError as error:
            yield Refused(str(error))


class _Parser:
    def __init__(self, text: Text, waiting: IO[bytes]) -> None:
        self._text = text
        self._waiting = waiting
        # The characters read since the last span ended.
        self._held = 0
        self._size = self._entries = 0
        self._events: Iterator[tuple[str, Json]] = ijson.basic_parse(self, multiple_values=True)

    def read(self, size: int) -> bytes:
        text = self._text.read(size)
        self._held += len(text)
        self._size += len(text)
        if self._held > json_file.MOST_CHARACTERS:
            raise _LimitError(f"a span is {json_file.TOO_LARGE}")
        return text.encode()

    def spans(self) -> Iterator[Found]:
        for event, _ in self._events:
            yield from self._unwrap(event, 0)

    def _unwrap(self, event: str, depth: int) -> Iterator[Found]:
        if event == "start_array":
            for inner, _ in self._until("end_array", depth):
                yield from self._unwrap(inner, depth + 1)
        elif event == "start_map":
            record = {}
            for _, key in self._until("end_map", depth):
                if key in WRAPPERS:
                    yield from self._unwrap(next(self._events)[0], depth + 1)
                else:
                    record[key] = self._field(key, depth + 1, outside_spans=key != "attributes")
            if record:
                yield from spans_in(record)
            if self._waiting.tell():
                self._waiting.seek(0)
                self._waiting.truncate()
            self._held = 0
        else:
            self._count_entry()

    def _field(self, key: str, depth: int, outside_spans: bool) -> Json:
        event, value = next(self._events)
        if outside_spans and key == "spans" and event == "start_array":
            start = self._waiting.seek(0, 2)
            for event, value in self._until("end_array", depth):
                self._count_entry()
                self._waiting.write(json.dumps(self._value(event, value, depth + 1, False)).encode() + b"\n")
                self._held = 0
            return self._read_back(start, self._waiting.tell())
        return self._value(event, value, depth, outside_spans)

    def _value(self, event: str, value: Json, depth: int, outside_spans: bool) -> Json:
        if event not in _OPENERS:
            return float(value) if type(value) is Decimal else value
        if event == "start_map":
            return {
                key: self._field(key, depth + 1, outside_spans) for _, key in self._until("end_map", depth)
            }
        return [self._value(*item, depth + 1, outside_spans) for item in self._until("end_array", depth)]

    def _until(self, end: str, depth: int) -> Iterator[tuple[str, Json]]:
        if depth >= json_file.MOST_DEPTH:
            raise _LimitError(f"a span is {json_file.TOO_DEEP}")
        self._count_entry()
        return iter(self._events.__next__, (end, None))

    def _count_entry(self) -> None:
        self._entries += 1
        if entries.are_too_many(self._entries, self._size):
            raise _LimitError(entries.TOO_MANY)

    def _read_back(self, start: int, end: int) -> Iterator[Json]:
        while start < end:
            self._waiting.seek(start)
            line = self._waiting.readline()
            start += len(line)
            yield json.loads(line)

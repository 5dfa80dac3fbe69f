"""Read JSON values from a file as people save it: one a line or pretty-printed, in an array or end to end."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, cast

from reflectrace.core.values import Json
from reflectrace.importers.entries import TOO_MANY, has_too_many
from reflectrace.importers.source import Source, Text

# One value is parsed whole, and takes about ten times its size in memory.
MOST_CHARACTERS = 64 * 1024 * 1024
# Well above any real trace, and well below what Python's stack takes.
MOST_DEPTH = 120

TOO_LARGE = f"larger than the limit of {MOST_CHARACTERS // 2**20} MB for one JSON value"
TOO_DEEP = f"nested deeper than the limit of {MOST_DEPTH} levels"
_SPACE = re.compile(r"[\s\ufeff]*")
_EDGES = " \t\r\n\ufeff\x1a\x1e\0"
_OPENS_SPANS = re.compile(r'"(?:data|batches|\w*[sS]pans)"\s*:\s*\[\s*$')
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class Entry:
    """A value and the line on which it starts, or what is wrong with that line."""

    line: int
    value: Json = None
    problem: str | None = None


def read_entries(binary: IO[bytes]) -> Iterator[Entry]:
    """The items of a top-level array come one by one, like lines."""
    return entries_of(Source(binary))


def entries_of(source: Source, is_whole: Callable[[Json], bool] = lambda _: False) -> Iterator[Entry]:
    """An array comes item by item, unless `is_whole` says that it is one thing."""
    lines = _lines(source.text)
    head = list(islice(lines, 3))
    one_a_line = len(head) < 2 or is_one_a_line([text for _, text in head])
    rest = chain(head, lines)
    for entry in _by_the_line(rest) if one_a_line else _documents(rest):
        if isinstance(entry.value, list) and not is_whole(entry.value):
            yield from (Entry(entry.line, item) for item in entry.value)
        else:
            yield entry


def _lines(text: Text) -> Iterator[tuple[int, str | None]]:
    """The lines that are not blank, with their numbers. One past the limit is None."""
    number = 0
    while line := text.readline(MOST_CHARACTERS + 1):
        number += 1
        if len(line) > MOST_CHARACTERS:
            yield number, None
            while line and not line.endswith("\n"):
                line = text.readline(2**20)
        elif line.strip(_EDGES):
            yield number, line


def is_one_a_line(first_lines: list[str | None]) -> bool:
    """Whether the file is JSON Lines. One good line is enough, unless the first opens a list of spans."""
    if first_lines and _OPENS_SPANS.search((first_lines[0] or "")[-100:]):
        return False
    return any(line is None or _is_whole_object(line) for line in first_lines)


def _is_whole_object(line: str) -> bool:
    return line.lstrip("\ufeff").startswith("{") and parse_line(0, line).problem is None


def parse_line(number: int, line: str | None) -> Entry:
    if line is None:
        return Entry(number, problem=TOO_LARGE)
    line = line.strip(_EDGES).removesuffix(",")
    if line in ("[", "]"):
        return Entry(number, [])
    if has_too_many(line):
        return Entry(number, problem=TOO_MANY)
    try:
        return _checked(number, json.loads(line))
    except (ValueError, RecursionError) as error:
        return Entry(number, problem=_explain(error))


def _by_the_line(lines: Iterator[tuple[int, str | None]]) -> Iterator[Entry]:
    """`cat` joins files that lack a last line break on one line, and may add a pretty-printed one."""
    for position, (number, line) in enumerate(lines):
        if position and line and line.strip("\r\n\ufeff") in ("{", "["):
            yield from _documents(chain([(number, line)], lines))
            return
        entry = parse_line(number, line)
        may_be_several = entry.problem not in (None, TOO_MANY)
        yield from (may_be_several and line and _values_in_line(number, line)) or [entry]


def _values_in_line(number: int, line: str) -> list[Entry] | None:
    """Values end to end, or the first or last item of an array with its bracket."""
    line, entries, position = line.strip(_EDGES), [], 0
    if line.startswith("[") and line.endswith(","):
        line = line[1:-1].strip()
    try:
        while line.startswith(("{", "["), position):
            value, position = _DECODER.raw_decode(line, position)
            entries.append(_checked(number, value))
            position = _after_space(line, position)
    except (ValueError, RecursionError):
        return None
    return entries if line[position:] in ("", "]") else None


def _after_space(text: str, position: int) -> int:
    return cast(re.Match[str], _SPACE.match(text, position)).end()


def _documents(lines: Iterator[tuple[int, str | None]]) -> Iterator[Entry]:
    numbers, texts, size = [], [], 0
    for number, line in lines:
        size += len(line or "")
        if line is None or size > MOST_CHARACTERS:
            yield Entry(number, problem=f"{TOO_LARGE} (write one value a line)")
            return
        numbers.append(number)
        texts.append(line)
    text = "".join(texts).rstrip(_EDGES)
    if has_too_many(text):
        yield Entry(numbers[0], problem=TOO_MANY)
        return
    position = row = counted = 0
    while (position := _after_space(text, position)) < len(text):
        row, counted = row + text.count("\n", counted, position), position
        try:
            value, position = _DECODER.raw_decode(text, position)
            yield _checked(numbers[row], value)
        except (ValueError, RecursionError) as error:
            failed_at = getattr(error, "lineno", row + 1) - 1
            yield Entry(numbers[min(failed_at, len(numbers) - 1)], problem=_explain(error))
            # The next value, if there is one, starts at the left margin.
            if (position := text.find("\n{", position) + 1) == 0:
                return


def _explain(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return TOO_DEEP if isinstance(error, RecursionError) else "not valid JSON (a number is too long)"


def _checked(number: int, value: Json) -> Entry:
    level = [value]
    for _ in range(MOST_DEPTH + 1):
        holders = [item for item in level if isinstance(item, dict | list)]
        if not holders:
            return Entry(number, value)
        level = [item for held in holders for item in (held.values() if isinstance(held, dict) else held)]
    return Entry(number, problem=TOO_DEEP)

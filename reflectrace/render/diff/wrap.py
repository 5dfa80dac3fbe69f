"""Wrap styled text to a width in cells. Rich's own wrapping is too slow for megabytes, and drops white space."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from rich.cells import cell_len, chop_cells
from rich.text import Span, Text

# Text that is already safe to print, and its style.
Styled: TypeAlias = tuple[str, str]


def cells(parts: Iterable[Styled]) -> int:
    return sum(len(text) if text.isascii() else cell_len(text) for text, _ in parts)


def as_line(parts: Iterable[Styled]) -> Text:
    texts, spans, at = [], [], 0
    for text, style in parts:
        if text and style:
            spans.append(Span(at, at + len(text), style))
        texts.append(text)
        at += len(text)
    return Text("".join(texts), spans=spans, no_wrap=True)


def parts_of(text: Text) -> list[Styled]:
    """The reverse of `as_line`, for a text whose spans do not overlap."""
    parts, at = [], 0
    for start, end, style in text.spans:
        parts += [(text.plain[at:start], str(text.style)), (text.plain[start:end], str(style))]
        at = end
    return [*parts, (text.plain[at:], str(text.style))]


def wrapped(parts: Sequence[Styled], room: int, most: int | None = None, hang: int = 0) -> list[list[Styled]]:
    """Lines of at most `room` cells. Those after the first are indented by `hang`; past `most`, `…` ends them."""
    text = "".join(part for part, _ in parts)
    hang = min(hang, room // 2)
    lines: list[list[Styled]] = []
    index = offset = 0
    for start, end in _breaks(text, room, hang):
        if len(lines) == most:
            lines[-1] = _ending_in_dots(lines[-1], room)
            break
        line: list[Styled] = [(" " * hang, "")] if lines and hang else []
        while index < len(parts):
            part, style = parts[index]
            line.append((part[max(0, start - offset) : max(0, end - offset)], style))
            if offset + len(part) > end:
                break
            index, offset = index + 1, offset + len(part)
        lines.append(line)
    return lines


def _breaks(text: str, room: int, hang: int) -> Iterator[tuple[int, int]]:
    start, free = 0, room
    while True:
        ahead = text[start : start + free + 1]
        if ahead.isascii():
            fits = free
        else:
            # Accents take no cell, so more characters than cells may fit.
            ahead = text[start : start + 2 * free]
            fits = max(1, len(next(iter(chop_cells(ahead.partition("\n")[0], free)), "")))
        if (newline := ahead.find("\n", 0, fits + 1)) >= 0:
            end, after = newline, newline + 1
        elif start + fits >= len(text):
            yield start, len(text)
            return
        elif (space := ahead.rfind(" ", fits // 2, fits + 1)) > 0:
            end, after = space, space + 1
        else:
            end = after = fits
        yield start, start + end
        start, free = start + after, room - hang


def _ending_in_dots(line: list[Styled], room: int) -> list[Styled]:
    while cells(line) >= room:
        text, style = line.pop()
        line += [(text[:-1], style)] if text else []
    return [*line, ("…", "dim")]

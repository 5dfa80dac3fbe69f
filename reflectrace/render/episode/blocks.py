"""A titled value, and how a list of them is laid out in a pane."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.text import Text

from reflectrace.render.diff.wrap import Styled, as_line, wrapped
from reflectrace.render.highlight import highlighted
from reflectrace.render.text import one_line
from reflectrace.text.phrases import counted

_NEW, _OLD = ("┃ ", "green"), ("  ", "")
# Folded, a run of resent messages shows this many, each by its first line.
_RESENT_SHOWN = 2


@dataclass(frozen=True, slots=True)
class Block:
    title: str
    # As it was recorded: this is what is copied.
    text: str
    style: str = "bold"
    note: str = ""
    language: str | None = None
    # In place of the highlighted text, and already safe to print.
    parts: Sequence[Styled] | None = None
    # For a message: the lines (from 0) that are new since the previous request, and whether all of it was resent.
    new_lines: Collection[int] = ()
    resent: bool = False
    # The one value that stands for the step.
    main: bool = False
    # In place of the heading and the text: lines that are made for the width of the pane.
    draw: Callable[[int], Iterable[Text]] | None = None

    @classmethod
    def of(cls, title: str, parts: Sequence[Styled], style: str = "bold", *, main: bool = False) -> "Block":
        return cls(title, "".join(text for text, _ in parts), style, parts=parts, main=main)

    @property
    def heading(self) -> list[Styled]:
        note = [(f"  {self.note}", "green" if self.new_lines else "dim")] if self.note else []
        return [(one_line(self.title), self.style), *note]

    @property
    def body(self) -> Sequence[Styled]:
        return highlighted(self.text, self.language) if self.parts is None else self.parts


def lay_out(blocks: Iterable[Block], width: int, *, fold: bool = True) -> list[Text]:
    """Wrap the blocks into lines. With `fold`, messages that were sent before are collapsed."""
    width = max(width, 8)
    lines: list[Text] = []
    for folded, group in groupby(blocks, lambda block: fold and block.resent):
        if folded:
            lines += [Text(), *map(as_line, _folded(list(group), width))]
            continue
        for block in group:
            lines += [Text(), *(block.draw(width) if block.draw else map(as_line, _titled(block, width)))]
    return lines[1:]


def as_document(blocks: Iterable[Block]) -> str:
    """The blocks whole and unwrapped, for a pager."""
    return "\n\n".join(
        f"── {block.title} ──\n{block.text}" if block.title else block.text for block in blocks
    )


def _folded(blocks: list[Block], width: int) -> Iterator[list[Styled]]:
    for block in blocks[:_RESENT_SHOWN]:
        yield from wrapped([(one_line(block.title), block.style), ("  as before", "dim")], width, 1)
        yield from wrapped([_OLD, (one_line(block.text, max(1, width - 2)), "dim")], width, 1)
    if more := len(blocks[_RESENT_SHOWN:]):
        yield from wrapped([(f"⋯ {counted(more, 'more message')} as before", "dim")], width)


def _titled(block: Block, width: int) -> Iterator[list[Styled]]:
    if block.title:
        yield from wrapped(block.heading, width)
    for number, line in enumerate(_split(block.body) if block.text else ()):
        gutter = [_NEW if number in block.new_lines else _OLD] if block.title else []
        start = next((text for text, _ in line if text), "")
        hang = len(start) - len(start.lstrip(" ")) + 2 * start.startswith(("- ", "• ", "  "))
        for row in wrapped(line, width - 2 * len(gutter), hang=hang):
            yield [*gutter, *row]


def _split(parts: Iterable[Styled]) -> Iterator[list[Styled]]:
    line: list[Styled] = []
    for text, style in parts:
        *ended, rest = text.split("\n")
        for piece in ended:
            yield [*line, (piece, style)]
            line = []
        line.append((rest, style))
    if any(text for text, _ in line):
        yield line

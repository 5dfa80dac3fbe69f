"""A document as lines of text, for the command line and the UI alike."""

from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from reflectrace.render.columns import aligned
from reflectrace.render.diff.wrap import as_line, wrapped
from reflectrace.render.document.parts import Bar, Cell, Command, Paragraph, Part, Section, Table
from reflectrace.render.text import safe

# Sentences and rules stop here on a wide screen, where a longer line is hard to read.
_PROSE_WIDTH = 110
_NARROWEST = 20
_BAR_WIDTHS = (24, 16, 10)
# Trace text is cut to this before any column is dropped.
_SHORT_TEXT = 24
_GAP = 2
_EIGHTHS = " ▏▎▍▌▋▊▉"


def terminal_lines(sections: Iterable[Section], width: int, *, slim: bool = False) -> list[Text]:
    """With `slim`, bars are lines, like those of the UI's waterfall."""
    width = max(width, _NARROWEST)
    return [line for section in sections for line in (Text(), *_section(section, width, slim))][1:]


def _section(section: Section, width: int, slim: bool) -> Iterator[Text]:
    prose = min(width, _PROSE_WIDTH)
    title = Text(safe(section.title), "bold")
    title.truncate(width, overflow="ellipsis")
    yield Text.assemble(title, (f" {'─' * prose}"[: max(0, prose - title.cell_len)], "dim"))
    yield from part_lines(section.parts, width, slim=slim)


def part_lines(parts: Iterable[Part], width: int, *, slim: bool = False) -> Iterator[Text]:
    prose, before = min(max(width, _NARROWEST), _PROSE_WIDTH), None
    for part in parts:
        margin = "  " if isinstance(part, Paragraph) and part.indented else ""
        if isinstance(part, Table):
            if before is not None:
                yield Text()
            yield from _table(part, width, slim)
        elif isinstance(part, Command):
            yield Text(margin + safe(part.text), part.style)
        elif isinstance(part, Paragraph):
            if isinstance(before, Table) and part.style != "dim":
                yield Text()
            styled = [("• " if part.listed else "", "dim"), (safe(part.text), part.style)]
            lines = wrapped(styled, prose - len(margin), hang=0 if margin else 2)
            yield from (as_line([(margin, ""), *line]) for line in lines)
        else:
            continue
        before = part


def _table(table: Table, width: int, slim: bool) -> Iterator[Text]:
    spare = [name for name in table.spare if name in table.headings]
    while spare and _needed(table, _BAR_WIDTHS[-1]) > width:
        dropped = spare.pop(0)
        table = table.only([index for index, name in enumerate(table.headings) if name != dropped])
    bar_width = next((size for size in _BAR_WIDTHS if _needed(table, size, width) <= width), _BAR_WIDTHS[-1])
    places = range(len(table.headings))
    words = [index for index in places if table.headings[index] in table.words]
    left = [index for index in places if table.has_bars(index) or _has_asides(table, index)]
    right = set(places) - {*words, *left}
    rows = list(zip(*(_column(table, index, bar_width, slim) for index in places), strict=True))
    for line in aligned(table.headings, rows, width, right=right, flexible=words):
        line.truncate(width, overflow="ellipsis")
        yield line


def _needed(table: Table, bar_width: int, most_words: int = _SHORT_TEXT) -> int:
    widths = []
    for index, name in enumerate(table.headings):
        widest = max(cell_len(name), *(cell.cell_len for cell in _column(table, index, bar_width)))
        widths.append(min(widest, most_words) if name in table.words else widest)
    return sum(widths) + _GAP * (len(widths) - 1)


def _has_asides(table: Table, index: int) -> bool:
    return any(isinstance(cell, Cell) and cell.aside for cell in table.column(index))


def _column(table: Table, index: int, bar_width: int, slim: bool = False) -> Sequence[Text]:
    """Figures with intervals line up on their last digit."""
    cells = table.column(index)
    lengths = (len(cell.text) for cell in cells if isinstance(cell, Cell))
    digits = max(lengths) if _has_asides(table, index) else 0
    return [
        (_slim_bar if slim else _bar)(cell, bar_width)
        if isinstance(cell, Bar)
        else Text.assemble(
            (safe(cell.text).rjust(digits), cell.style), (f" ({cell.aside})" if cell.aside else "", "dim")
        )
        for cell in cells
    ]


def _slim_bar(bar: Bar, width: int) -> Text:
    full, half = divmod(round(bar.length * width * 2), 2)
    high = round((bar.high or 0) * width)
    solid = "━" * full + (("╾" if high > full + 1 else "╸") if half else "")
    whisker = "─" * (high - len(solid))
    rest = "·" * (width - len(solid + whisker))
    return Text.assemble((solid, bar.style), (whisker, f"dim {bar.style}"), (rest, "dim"))


def _bar(bar: Bar, width: int) -> Text:
    """Solid up to the figure, a line to the top of its interval, and dots to the end of the scale."""
    full, part = divmod(round(bar.length * width * 8), 8)
    solid = "█" * full + _EIGHTHS[part].strip()
    whisker = "─" * (round((bar.high or 0) * width) - len(solid))
    return Text.assemble((solid + whisker, bar.style), ("·" * (width - len(solid + whisker)), "dim"))

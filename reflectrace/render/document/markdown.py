"""A document as Markdown. Trace text goes into code spans, so that no link, image, tag or mention is rendered."""

import re
from collections.abc import Iterator, Sequence

from reflectrace.render.document.parts import Bar, Cell, Paragraph, Section, Table
from reflectrace.render.text import safe

_SPECIAL = re.compile(r"[\\`*\[\]<>|~$&#@]|(?<!\w)_|_(?!\w)|:(?=//)|(?<=www)\.")
_BAR_WIDTH = 10


def markdown(sections: Sequence[Section]) -> str:
    blocks = []
    for position, section in enumerate(sections):
        blocks.append(f"{'##' if position else '#'} {_escaped(section.title)}")
        for part in section.parts:
            if isinstance(part, Table):
                blocks.append("\n".join(_table(part)))
            elif isinstance(part, Paragraph):
                text = _code(part.text) if part.verbatim else _escaped(part.text)
                blocks.append(("- " if part.listed else "") + _styled(text, part.style))
    return "\n\n".join(blocks) + "\n"


def _flat(text: str) -> str:
    return " ".join(safe(text).split())


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", _flat(text))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{_flat(text)}{padding}{fence}"


def _styled(text: str, style: str) -> str:
    return f"**{text}**" if style in ("bold", "yellow") else f"*{text}*" if style == "dim" else text


def _table(table: Table) -> Iterator[str]:
    rules = (
        "---" if name in table.words or table.has_bars(index) else "--:"
        for index, name in enumerate(table.headings)
    )
    for cells in (map(_escaped, table.headings), rules, *(map(_cell, row) for row in table.rows)):
        yield f"| {' | '.join(cells)} |"


def _cell(cell: Cell | Bar) -> str:
    if isinstance(cell, Bar):
        return ("█" * round(cell.length * _BAR_WIDTH)).ljust(_BAR_WIDTH, "░")
    if cell.verbatim and cell.text:
        return _code(cell.text).replace("|", "\\|")
    return _escaped(cell.text + (f" ({cell.aside})" if cell.aside else ""))

"""Plain aligned columns. Rich's own table takes seconds over a few thousand rows."""

from collections.abc import Collection, Iterator, Sequence

from rich.text import Text

_GAP = 2
_NARROWEST = 12


def fitted(cell: Text, width: int, *, right: bool = False) -> Text:
    """Exactly `width` cells wide, wide characters included."""
    cell = cell.copy()
    if cell.cell_len > width:
        cell.truncate(width, overflow="ellipsis")
    (cell.pad_left if right else cell.pad_right)(max(0, width - cell.cell_len))
    return cell


def aligned(
    headings: Sequence[str],
    rows: Sequence[Sequence[Text]],
    width: int,
    *,
    right: Collection[int] = (),
    flexible: Collection[int] = (),
) -> Iterator[Text]:
    """Lay rows out under their headings. The widest of the `flexible` columns are shortened until a line fits."""
    lines = [[Text(heading, "bold") for heading in headings], *rows]
    widths = [max(line[column].cell_len for line in lines) for column in range(len(headings))]
    excess = sum(widths) + _GAP * (len(widths) - 1) - width
    while excess > 0 and flexible and widths[widest := max(flexible, key=widths.__getitem__)] > _NARROWEST:
        step = max(1, min(excess, widths[widest] // 8))
        widths[widest] -= step
        excess -= step
    for line in lines:
        joined = Text(" " * _GAP).join(
            fitted(cell, widths[index], right=index in right) for index, cell in enumerate(line)
        )
        joined.rstrip()
        yield joined

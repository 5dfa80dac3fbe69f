"""Two columns of text on a wide screen, and one on a narrow."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, zip_longest
from typing import TypeVar

from rich.text import Text

from reflectrace.render.columns import fitted

T = TypeVar("T")

# Two columns need this much each, or the report's tables would lose their bars.
_LEAST_COLUMN, _GUTTER = 70, 4


def in_columns(
    sections: Sequence[T], draw: Callable[[T, int], Iterable[Text]], width: int, split: int | None = None
) -> list[Text]:
    """The first `split` sections go on the left. Without it, the columns are of about one height."""
    half = (width - _GUTTER) // 2
    if half < _LEAST_COLUMN:
        return [line for section in sections for line in (Text(), *draw(section, width))][1:]
    drawn = [[*draw(section, half), Text()] for section in sections]
    heights = list(accumulate(map(len, drawn)))
    split = split or 1 + min(range(len(drawn)), key=lambda index: abs(2 * heights[index] - heights[-1]))
    sides = ([line for lines in side for line in lines] for side in (drawn[:split], drawn[split:]))
    return [
        Text.assemble(fitted(left, half + _GUTTER), right)
        for left, right in zip_longest(*sides, fillvalue=Text())
    ]

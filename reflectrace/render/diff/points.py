"""Which points of the critique went, stayed and came."""

from collections.abc import Sequence

from reflectrace.analysis.loop.points import gist
from reflectrace.analysis.loop.points.history import Movement, PointChange
from reflectrace.render.diff.page import Page
from reflectrace.render.diff.wrap import Styled
from reflectrace.render.text import one_line
from reflectrace.text.phrases import counted

# Folded, this many points of each kind are shown, and each takes this many lines.
MOST_OF_A_KIND = 5
POINT_HEIGHT = 2
_STYLES: dict[Movement, str] = {"went": "green", "stayed": "red", "came_back": "magenta", "came": "yellow"}
_PASSAGE = {True: "(passage unchanged) ", False: "(passage changed) ", None: ""}
_LABEL_WIDTH = 12


def points_tally(changes: Sequence[PointChange]) -> list[Styled]:
    """Such as "2 went, 1 stayed"."""
    parts: list[Styled] = []
    for kind, group in _grouped(changes).items():
        parts += [(", ", ""), (f"{len(group)} {_name(kind)}", _STYLES[kind])]
    return parts[1:]


def draw_points(page: Page, changes: Sequence[PointChange], *, fold: bool, alone: bool = False) -> None:
    """`alone` on their page, none is left out or cut short, and those that did not stay count as its changes."""
    page.heading("Points", "".join(text for text, _ in points_tally(changes)))
    for kind, group in _grouped(changes).items():
        shown = group[:MOST_OF_A_KIND] if fold and not alone else group
        for one in shown:
            if alone and kind != "stayed":
                page.changes.append(len(page.lines))
            text = one_line(gist(one.point.text) if fold else one.point.text, 2000)
            parts = [(f"{_name(kind):<{_LABEL_WIDTH}}", _STYLES[kind]), (_PASSAGE[one.passage_kept], "dim")]
            page.write([*parts, (text, "")], POINT_HEIGHT if fold and not alone else None, hang=_LABEL_WIDTH)
        if more := len(group) - len(shown):
            page.write([(f"{'':<{_LABEL_WIDTH}}⋯ {counted(more, 'more point')}", "dim")])


def _grouped(changes: Sequence[PointChange]) -> dict[Movement, list[PointChange]]:
    return {kind: group for kind in _STYLES if (group := [one for one in changes if one.change == kind])}


def _name(kind: Movement) -> str:
    return kind.replace("_", " ")

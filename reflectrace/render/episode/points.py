"""The points of an episode's critiques, as a grid of points by attempts."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from reflectrace.analysis.loop.points import gist
from reflectrace.analysis.loop.points.history import Standing, standing, telling_attempts
from reflectrace.model import Episode, Point
from reflectrace.render.diff.wrap import as_line, wrapped
from reflectrace.render.text import literal, one_line
from reflectrace.text.phrases import counted

MOST_ROWS = 12
# The columns are set closer, and then the earliest attempts are left out, to keep this share of a line for the text.
_TEXT_SHARE = 0.45
_MARKS: dict[Standing, tuple[str, str, str]] = {
    "new": ("+", "yellow", "new"),
    "again": ("●", "red", "raised again"),
    "back": ("↻", "magenta", "back"),
    "not_raised": ("·", "dim", "not raised"),
    "unknown": ("?", "dim", "unknown"),
}


def has_grid(episode: Episode) -> bool:
    """Not for a single attempt, whose critique is shown already."""
    return bool(episode.points) and len(episode.attempts) > 1


def points_grid(
    episode: Episode, width: int, *, whole: bool = False, way_to_all: str = "`show --json` has them all"
) -> Iterator[Text]:
    """The points that were raised most often, each in a line. If `whole`, all of them in full, those first."""
    if not has_grid(episode):
        return
    room = max(2, int(width * (1 - _TEXT_SHARE)) - 3)
    cell = 2 if len(episode.attempts) * 2 <= room else 1
    indexes = [attempt.index for attempt in episode.attempts[-room:]]
    telling = set(telling_attempts(episode.attempts, (point.attempts for point in episode.points)))
    shown = [point for point in episode.points if point.attempts[-1] >= indexes[0]]
    shown = sorted(shown, key=lambda point: -len(point.attempts)) if whole else _most_raised(shown)
    rows = [[standing(point, index, is_telling=index in telling) for index in indexes] for point in shown]
    used = {mark for row in rows for mark in row}
    legend = "  ".join(f"{sign} {name}" for mark, (sign, _, name) in _MARKS.items() if mark in used)
    yield from map(as_line, wrapped([("points by attempt", "bold"), (f"  {legend}", "dim")], width, hang=2))
    yield from _numbers(indexes, cell)
    for point, row in zip(shown, rows, strict=True):
        signs = ((f"{_MARKS[mark][0]:<{cell}}", _MARKS[mark][1]) if mark else " " * cell for mark in row)
        grid = Text.assemble("  ", *signs, " " * (3 - cell))
        text = one_line(gist(point.text), 2000)
        lines = map(as_line, wrapped([(text, "")], max(8, width - len(grid)))) if whole else [Text(text)]
        for number, line in enumerate(lines):
            yield _cut((Text(" " * len(grid)) if number else grid) + line, width)
        if note := _passage_note(point):
            quote = _cut(literal(one_line(point.passage or "")), max(8, width - len(grid) - len(note) - 5))
            yield _cut(Text.assemble(" " * (len(grid) + 2), '"', quote, f'" {note}', style="dim"), width)
    if more := len(episode.points) - len(shown):
        yield _cut(Text(f"  ⋯ {counted(more, 'more point')}: {way_to_all}", "dim"), width)


def _most_raised(points: list[Point]) -> list[Point]:
    """Among equals the latest, which are still open. They keep their order."""
    ranked = sorted(range(len(points)), key=lambda at: (-len(points[at].attempts), -points[at].attempts[-1]))
    return [points[at] for at in sorted(ranked[:MOST_ROWS])]


def _numbers(indexes: Sequence[int], cell: int) -> Iterator[Text]:
    """The last digit of each attempt's number. Above them, the whole number at every tenth."""
    if indexes[-1] >= 10:
        tens = ""
        for column, index in enumerate(indexes):
            if index % 10 == 0:
                tens = f"{tens:<{column * cell}}{index}"
        yield Text(f"  {tens}", "dim")
    yield Text("  " + "".join(f"{index % 10:<{cell}}" for index in indexes).rstrip(), "dim")


def _passage_note(point: Point) -> str | None:
    if point.passage_changed_in:
        return f"changed in {point.passage_changed_in}"
    return f"still in {point.passage_kept_in[-1]}" if point.passage_kept_in else None


def _cut(line: Text, width: int) -> Text:
    line.truncate(width, overflow="ellipsis")
    return line

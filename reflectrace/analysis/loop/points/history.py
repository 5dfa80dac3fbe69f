"""What became of the points at one attempt, and between two."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from reflectrace.analysis.loop.points.splitting import MOST_POINTS
from reflectrace.model import Attempt, Point

Standing = Literal["new", "again", "back", "not_raised", "unknown"]
Movement = Literal["went", "stayed", "came", "came_back"]


@dataclass(frozen=True, slots=True)
class PointChange:
    change: Movement
    point: Point
    # Whether the later draft still holds the passage that the point quotes. None if that is unknown.
    passage_kept: bool | None


def telling_attempts(attempts: Sequence[Attempt], raised_in: Iterable[Iterable[int]]) -> list[int]:
    """Only a critique that passes the draft, or lists its faults, shows that a point is not among them."""
    counts = Counter(index for indexes in raised_in for index in indexes)
    return [
        attempt.index
        for attempt in attempts
        if (counts[attempt.index] or attempt.passed) and counts[attempt.index] < MOST_POINTS
    ]


def standing(point: Point, index: int, *, is_telling: bool) -> Standing | None:
    """None before the point was first raised."""
    if index < point.attempts[0]:
        return None
    if index not in point.attempts:
        return "not_raised" if is_telling else "unknown"
    return "new" if index == point.attempts[0] else "back" if index in point.back_in else "again"


def passage_kept(point: Point, index: int) -> bool | None:
    return True if index in point.passage_kept_in else False if index == point.passage_changed_in else None


def changes_between(
    attempts: Sequence[Attempt], points: Sequence[Point], left: int, right: int
) -> tuple[PointChange, ...] | None:
    """None unless both critiques tell which points they raise."""
    if not points or not {left, right} <= set(telling_attempts(attempts, (p.attempts for p in points))):
        return None
    changes = []
    for point in points:
        change: Movement
        if left in point.attempts:
            change = "stayed" if right in point.attempts else "went"
        elif right in point.attempts:
            change = "came_back" if point.attempts[0] < left < right else "came"
        else:
            continue
        held_before = left == point.attempts[0] or left in point.passage_kept_in
        changes.append(PointChange(change, point, passage_kept(point, right) if held_before else None))
    return tuple(changes)

"""Single complaints that outlive revisions, or come back."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from reflectrace.analysis.loop.attempts import Loop
from reflectrace.analysis.loop.findings.advice import finding
from reflectrace.analysis.loop.points import gist
from reflectrace.analysis.loop.repeats import is_better_than
from reflectrace.model import Attempt, Finding, Point
from reflectrace.text.phrases import attempts_phrase, counted, quoted
from reflectrace.text.similarity import same_text

# A revision often takes up only some of the points, so one that is raised twice is no fault yet.
LASTING_POINT_CRITIQUES = 3


def repeated_points(loop: Loop, points: Sequence[Point]) -> Iterator[Finding]:
    """One finding, for the point that was raised most often."""
    attempts = {attempt.index: attempt for attempt in loop.attempts}
    repeated = [point for point in points if _is_repeated(point, attempts)]
    if not repeated:
        return
    point = max(repeated, key=lambda point: (len(point.attempts), bool(point.back_in)))
    steps = (loop.tree.by_id.get(step) for step in point.steps)
    yield finding("repeated_point", _message(point, len(repeated) - 1), steps)


def _is_repeated(point: Point, attempts: dict[int, Attempt]) -> bool:
    # A remark that comes with a pass held nothing up.
    rejected = [attempts[index] for index in point.attempts if not attempts[index].passed]
    if len(rejected) > 1 and any(not attempts[index].passed for index in point.back_in):
        return True
    if len(rejected) < LASTING_POINT_CRITIQUES:
        return False
    if not all(same_text(attempt.feedback, rejected[0].feedback) for attempt in rejected):
        return True
    # One unchanging critique is no ignored point if the draft was never revised, or if its score kept rising.
    return not (
        all(same_text(attempt.output, rejected[0].output) for attempt in rejected)
        or all(is_better_than(later, earlier) for earlier, later in pairwise(rejected))
    )


def _message(point: Point, others: int) -> str:
    message = f"One point is raised in {attempts_phrase(point.attempts)}"
    if point.back_in:
        message += f", coming back after attempt {point.dropped_in[0]}'s critique left it out"
    message += f": {quoted(gist(point.text), 120)}"
    if point.attempts[-1] in point.passage_kept_in:
        message += " The passage that it quotes did not change."
    if others:
        message += f" {counted(others, 'other point')} {'repeats' if others == 1 else 'repeat'} too."
    return message

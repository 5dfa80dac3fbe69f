"""What a detail pane says of a whole episode, and of one attempt."""

from collections.abc import Iterator, Sequence
from functools import partial

from reflectrace.analysis.causes.cause import Cause
from reflectrace.model import Attempt, Episode
from reflectrace.render import marks
from reflectrace.render.diff.wrap import parts_of
from reflectrace.render.episode.blocks import Block
from reflectrace.render.episode.outline import evidence, verdict_line
from reflectrace.render.episode.points import has_grid, points_grid
from reflectrace.render.episode.reviews import review_block
from reflectrace.render.episode.step import error_blocks, fault_block, input_blocks, spending, value_blocks
from reflectrace.render.episode.tree import PARSE_HINT
from reflectrace.render.episode.why import likeliest_block
from reflectrace.render.text import one_line

STATUS_NOTES = {
    "running": "The agent is still running, so the verdict may change.",
    "interrupted": "The process died before the episode ended. Every step until then is kept.",
    "error": "The episode ended with an exception.",
}
_INFERRED_EPISODE = 'What is marked ~ or "inferred" was worked out from the steps, and not recorded.'
_INFERRED_RESULT = "No critique stated this result. It is inferred from the loop's going on, or stopping."


def episode_blocks(episode: Episode, causes: Sequence[Cause]) -> Iterator[Block]:
    yield Block.of("", [*parts_of(verdict_line(episode)), (f": {evidence(episode).plain}", "")])
    if note := STATUS_NOTES.get(episode.status):
        yield Block.of("", [(note, marks.STATUS_STYLES[episode.status])])
    yield from likeliest_block(episode, causes)
    calls = [step for step in episode.steps if step.role == "episode"]
    for call in calls:
        yield from error_blocks(call)
    yield from points_block(episode)
    if episode.inferred:
        yield Block.of("", [(_INFERRED_EPISODE, "dim italic")])
    # The findings that `why` leaves out are listed too, since the tree marks their steps.
    yield from (fault_block(cause.kind, cause.summary, cause.advice) for cause in causes[1:])
    kinds = {cause.kind for cause in causes}
    others = (finding for finding in episode.findings if finding.kind not in kinds)
    yield from (fault_block(finding.kind, finding.message, finding.advice) for finding in others)
    yield from value_blocks("output", episode.output, main=True)
    for call in calls[:1]:
        yield from input_blocks(call)
    spent = [
        f"{kind:<9}{' · '.join(facts)}"
        for kind, usage in episode.usage_by_kind.items()
        if (facts := spending(usage))
    ]
    labels = [f"{name} = {value}" for name, value in episode.labels.items()]
    for title, lines in (("tokens by kind", spent), ("labels", labels)):
        if lines:
            yield Block(title, "\n".join(lines), "bold dim", language="text")


def points_block(episode: Episode, *, whole: bool = False) -> Iterator[Block]:
    if has_grid(episode):
        way = "they were raised in earlier attempts" if whole else "p shows them"
        listed = "\n".join(f"- {point.text}" for point in episode.points)
        yield Block("points", listed, draw=partial(points_grid, episode, whole=whole, way_to_all=way))


def attempt_blocks(episode: Episode, attempt: Attempt) -> Iterator[Block]:
    if facts := spending(attempt.usage):
        yield Block.of("", [(" · ".join(facts), "dim")])
    # Before the review, which may have passed a wrong answer.
    if attempt.correct is not None:
        yield Block.of("outcome", [("✓ correct", "green") if attempt.correct else ("✗ wrong", "red")])
    if attempt.passed is not None or attempt.score is not None:
        before = episode.attempts[attempt.index - 2] if attempt.index > 1 else None
        yield review_block(episode, attempt, before)
    elif unread := next((step for step in attempt.critiques if step.status == "ok"), None):
        yield Block.of("review", [(PARSE_HINT.format(name=one_line(unread.name, 60)), "dim")])
    if attempt.inferred:
        yield Block.of("", [(_INFERRED_RESULT, "dim italic")])
    yield from value_blocks("output", attempt.output, main=True)
    yield from value_blocks("feedback", attempt.feedback)
    yield from value_blocks("reflection", attempt.reflection)

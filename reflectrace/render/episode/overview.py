"""What a detail pane says of a whole episode, and of one attempt."""

from collections.abc import Iterator

from reflectrace.model import Attempt, Episode
from reflectrace.render import marks
from reflectrace.render.episode.blocks import Block
from reflectrace.render.episode.outline import evidence
from reflectrace.render.episode.reviews import review_block
from reflectrace.render.episode.step import error_blocks, finding_block, input_blocks, spending, value_blocks
from reflectrace.render.episode.tree import PARSE_HINT
from reflectrace.render.text import one_line

STATUS_NOTES = {
    "running": "The agent is still running, so the verdict may change.",
    "interrupted": "The process died before the episode ended. Every step until then is kept.",
    "error": "The episode ended with an exception.",
}


def episode_blocks(episode: Episode) -> Iterator[Block]:
    if note := STATUS_NOTES.get(episode.status):
        yield Block.of(episode.status, [(note, "")], f"bold {marks.STATUS_STYLES[episode.status]}")
    calls = [step for step in episode.steps if step.role == "episode"]
    for call in calls:
        yield from error_blocks(call)
    sign, colour = marks.VERDICT_MARKS[episode.verdict]
    yield Block.of(f"{sign} {episode.verdict}", [(evidence(episode).plain, "")], f"bold {colour}")
    yield from map(finding_block, episode.findings)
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


def attempt_blocks(episode: Episode, attempt: Attempt) -> Iterator[Block]:
    if facts := spending(attempt.usage):
        yield Block.of("", [(" · ".join(facts), "dim")])
    if attempt.passed is not None or attempt.score is not None:
        before = episode.attempts[attempt.index - 2] if attempt.index > 1 else None
        yield review_block(episode, attempt, before)
    elif unread := next((step for step in attempt.critiques if step.status == "ok"), None):
        yield Block.of("review", [(PARSE_HINT.format(name=one_line(unread.name, 60)), "dim")])
    if attempt.correct is not None:
        yield Block.of("outcome", [("✓ correct", "green") if attempt.correct else ("✗ wrong", "red")])
    yield from value_blocks("output", attempt.output, main=True)
    yield from value_blocks("feedback", attempt.feedback)
    yield from value_blocks("reflection", attempt.reflection)

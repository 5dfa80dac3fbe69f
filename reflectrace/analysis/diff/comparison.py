"""Put the comparison of two attempts, or of two episodes, together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from reflectrace.analysis.diff.content import ContentDiff, diff_content
from reflectrace.analysis.diff.prompts import PromptDiff, diff_prompts
from reflectrace.analysis.diff.steps import Divergence, StepDiff, diff_steps, divergence, trajectory
from reflectrace.analysis.loop.points import follow_points
from reflectrace.analysis.loop.points.history import PointChange, changes_between
from reflectrace.core.display import ShownInNotebooks
from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Attempt, Episode, Usage
from reflectrace.text.similarity import same_text


@dataclass(frozen=True, slots=True)
class Side:
    """An attempt or, where `index` is None, a whole episode."""

    episode: Episode
    index: int | None
    attempts: tuple[Attempt, ...]
    # The attempt whose review is shown. For an episode, the attempt that it returned, or else the last.
    final: Attempt
    output: str | None
    usage: Usage
    duration_s: float | None


class Note(NamedTuple):
    """A critique, reflection or lesson that followed an attempt."""

    attempt: int
    kind: Literal["critique", "reflection", "lesson"]
    text: str


@dataclass(frozen=True)
class Comparison:
    left: Side
    right: Side
    between: tuple[Note, ...]
    steps: tuple[StepDiff, ...]
    divergence: Divergence | None
    output: ContentDiff

    @cached_property
    def prompts(self) -> tuple[PromptDiff, ...]:
        """Worked out when first asked for: prompts are most of a trace, and most views do not show them."""
        return diff_prompts(self.left.attempts, self.right.attempts)

    @cached_property
    def points(self) -> tuple[PointChange, ...] | None:
        """What became of the critique's points. None if either side's critique does not tell."""
        left, right = self.left, self.right
        if left.index and right.index:
            return changes_between(left.episode.attempts, left.episode.points, left.index, right.index)
        pair = (replace(left.final, index=1), replace(right.final, index=2))
        return changes_between(pair, follow_points(pair), 1, 2)


@dataclass(frozen=True, repr=False)
class Diff(ShownInNotebooks):
    """What `Store.diff` returns. Nothing is compared until it is shown."""

    episode: Episode
    # Each is the numbers of two attempts, or another episode.
    pairs: tuple[tuple[int, int] | Episode, ...]

    def comparisons(self) -> Iterator[Comparison]:
        for pair in self.pairs:
            if isinstance(pair, Episode):
                yield diff_episodes(self.episode, pair)
            else:
                yield diff_attempts(self.episode, *pair)

    def __repr__(self) -> str:
        return f"<Diff of episode {self.episode.id[:8]}: show it in a notebook, or run `reflectrace diff`>"


def require_attempts(episode: Episode, *numbers: int) -> None:
    count = len(episode.attempts)
    for index in numbers:
        if not 1 <= index <= count:
            has = {0: "no attempts", 1: "only attempt 1"}.get(count, f"attempts 1 to {count}")
            raise ReflectraceError(f"There is no attempt {index}: episode {episode.id[:8]} has {has}.")


def diff_attempts(episode: Episode, a: int, b: int) -> Comparison:
    """Attempts count from 1, in either order."""
    require_attempts(episode, a, b)
    between = [
        note for attempt in episode.attempts[min(a, b) - 1 : max(a, b) - 1] for note in _notes(attempt)
    ]
    return _compared(_attempt_side(episode, a), _attempt_side(episode, b), tuple(between))


def diff_episodes(left: Episode, right: Episode) -> Comparison:
    """Whole runs, with their critiques and reflections among the steps."""
    return _compared(_episode_side(left), _episode_side(right), ())


def _compared(left: Side, right: Side, between: tuple[Note, ...]) -> Comparison:
    paths = (trajectory(side.attempts, with_reviews=side.index is None) for side in (left, right))
    steps = diff_steps(*paths)
    return Comparison(left, right, between, steps, divergence(steps), diff_content(left.output, right.output))


def _attempt_side(episode: Episode, index: int) -> Side:
    attempt = episode.attempts[index - 1]
    return Side(episode, index, (attempt,), attempt, attempt.output, attempt.usage, attempt.duration_s)


def _episode_side(episode: Episode) -> Side:
    last = episode.attempts[-1] if episode.attempts else Attempt(0)
    returned = [attempt for attempt in episode.attempts if same_text(attempt.output, episode.output)]
    final = returned[-1] if returned else last
    output = final.output if episode.output is None else episode.output
    return Side(episode, None, episode.attempts, final, output, episode.usage, episode.duration_s)


def _notes(attempt: Attempt) -> Iterator[Note]:
    if attempt.feedback:
        yield Note(attempt.index, "critique", attempt.feedback)
    if attempt.reflection:
        yield Note(attempt.index, "reflection", attempt.reflection)
    said = f"{attempt.feedback or ''}\n{attempt.reflection or ''}"
    writes = (step for step in attempt.steps if step.memory_operation in ("write", "update"))
    for lesson in dict.fromkeys(lesson for step in writes for lesson in step.lessons):
        if lesson not in said:
            yield Note(attempt.index, "lesson", lesson)

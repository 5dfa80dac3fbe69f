"""An episode as rows to step through, and how things stood at each."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from reflectrace.analysis.causes.episode import causes_of
from reflectrace.analysis.loop.points import gist, points_in
from reflectrace.analysis.totals import billed_requests
from reflectrace.analysis.tree import Tree
from reflectrace.core.values import strings_in
from reflectrace.model import Attempt, Episode, LessonUse, Step, Usage
from reflectrace.render.episode.blocks import Block
from reflectrace.render.episode.outline import Section, outline
from reflectrace.render.episode.overview import attempt_blocks, episode_blocks
from reflectrace.render.episode.step import step_blocks
from reflectrace.render.episode.why import proof_of
from reflectrace.render.text import one_line

# In characters: more than a row has room for.
_LONG_CRITIQUE = 120


@dataclass(frozen=True, slots=True)
class Row:
    """A step, or else the heading of a section, or else the episode itself."""

    # Stays the same while a running episode grows.
    key: str
    section: Section | None = None
    step: Step | None = None
    depth: int = 0
    # The index of its section's heading, and the time at which that section began.
    heading: int = 0
    origin_ns: int = 0

    @property
    def attempt(self) -> Attempt | None:
        return self.section.attempt if self.section else None


def attempt_key(index: int | None) -> str:
    return f"attempt {index}"


class Timeline:
    """Build it in a worker. Afterwards only `blocks` and `matching` are slow for a long episode."""

    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self.causes = causes_of(episode)
        self.proof = proof_of(episode, self.causes[0]) if self.causes else None
        # For a step, what the likeliest cause that names it quotes of it.
        self.quotes = {
            example.step: example.quote for cause in self.causes[::-1] for example in cause.examples
        }
        self.rows = [Row("episode")]
        for section in outline(episode):
            heading = len(self.rows)
            origin = min((step.start_ns for step, _ in section.rows), default=0)
            key = attempt_key(section.attempt.index if section.attempt else None)
            self.rows.append(Row(key, section, heading=heading, origin_ns=origin))
            self.rows += [Row(step.id, section, step, depth, heading, origin) for step, depth in section.rows]
        self._index = {row.key: index for index, row in enumerate(self.rows)}
        self.headings = [index for index, row in enumerate(self.rows) if row.section and not row.step]
        self.steps = [index for index, row in enumerate(self.rows) if row.step]
        # Every attempt is drawn to the scale of the longest, so that bars can be compared between them.
        self.scale_ns = max(
            (
                (row.step.end_ns or 0) - row.origin_ns
                for row in self.rows
                if row.attempt and row.step and row.step.duration_s is not None
            ),
            default=0,
        )
        self.complaints = _complaints(episode)
        self.flagged = {step for finding in episode.findings for step in finding.steps}
        self.faults = sorted(set(self._faults()))
        billed = {step.id: step.usage for step in billed_requests(Tree(episode.steps))}
        self._requests = [index for index, row in enumerate(self.rows) if row.key in billed]
        self._spent = list(accumulate((billed[self.rows[index].key] for index in self._requests), _added))
        self._lessons = sorted(episode.lessons, key=lambda use: self.index_of(use.step))

    def index_of(self, key: str) -> int:
        """The index of the row with this key, or 0 if there is none, as for the span of an episode or attempt."""
        return self._index.get(key, 0)

    def _faults(self) -> Iterator[int]:
        """Each failed step, and each finding once in every attempt that it is about."""
        for finding in self.episode.findings:
            places = sorted(map(self.index_of, finding.steps), reverse=True)
            yield from {self.rows[index].heading: index for index in places}.values()
        for index, row in enumerate(self.rows):
            if row.step and row.step.status in ("error", "interrupted"):
                yield index

    def step_number(self, index: int) -> int:
        return bisect_right(self.steps, index)

    def spent(self, index: int) -> Usage | None:
        """By the requests down to this row. None before the first."""
        made = bisect_right(self._requests, index)
        return self._spent[made - 1] if made else None

    def memory(self, index: int) -> list[LessonUse]:
        """The lessons read or written down to this row and not deleted, each by its latest use."""
        lessons: dict[str, LessonUse] = {}
        for use in self._lessons:
            if self.index_of(use.step) > index:
                break
            if use.operation == "delete":
                lessons.pop(use.lesson_id, None)
            else:
                lessons[use.lesson_id] = use
        return list(lessons.values())

    def blocks(self, index: int) -> Iterator[Block]:
        row = self.rows[index]
        if row.step:
            return step_blocks(self.episode, row.step)
        if row.attempt:
            return attempt_blocks(self.episode, row.attempt)
        return episode_blocks(self.episode, self.causes)

    def matching(self, words: str) -> list[int]:
        lowered = words.lower()
        return [
            index
            for index, row in enumerate(self.rows)
            if row.step
            and any(lowered in text.lower() for text in strings_in([row.step.name, dict(row.step.content)]))
        ]


def _complaints(episode: Episode) -> dict[str, str]:
    """For each long critique its points, since its first words are seldom what is wrong."""
    found = {}
    for step in episode.steps:
        feedback = step.review.feedback if step.review else None
        if feedback and len(feedback) > _LONG_CRITIQUE and (points := points_in(feedback)):
            count = f"{len(points)} points: " if len(points) > 1 else ""
            found[step.id] = count + one_line(gist(points[0]))
    return found


def _added(a: Usage, b: Usage) -> Usage:
    tokens = [usage.tokens for usage in (a, b) if usage.tokens is not None]
    costs = [usage.cost_usd for usage in (a, b) if usage.cost_usd is not None]
    return Usage(
        sum(tokens) if tokens else None,
        cost_usd=sum(costs) if costs else None,
        tokens_partial=a.tokens_partial or len(tokens) == 1,
        cost_partial=a.cost_partial or len(costs) == 1,
    )

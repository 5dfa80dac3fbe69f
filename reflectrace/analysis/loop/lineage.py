"""The edges between steps: what judged, revised, informed and recalled what."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

from reflectrace.analysis.loop.attempts import Loop
from reflectrace.analysis.loop.prompts import PromptSearch
from reflectrace.analysis.totals import purpose
from reflectrace.core import attributes as attr
from reflectrace.core.values import digest
from reflectrace.model import Attempt, Edge, LessonUse, Step
from reflectrace.providers.registry import HISTORY_KEYS
from reflectrace.text.similarity import squeezed

# A reflection is followed into this many later attempts. An agent that resends its whole history would
# otherwise have an edge for every pair of them.
REFLECTION_REACH = 20
# A lesson that was read is sought in this many later prompts, and its origin in this many earlier reflections
# and as many critiques. Without a limit, each lesson that is never found would be held against the whole episode.
LESSON_REACH = 200


@dataclass(frozen=True, slots=True)
class EarlierLesson:
    """A reflection of an earlier episode, which an agent with no memory step may keep in a plain list."""

    episode_id: str
    step: str
    text: str


@dataclass(frozen=True, slots=True)
class Lineage:
    edges: tuple[Edge, ...]
    lessons: tuple[LessonUse, ...]
    # Attempts whose critique, and reflection if any, is in none of the next attempt's recorded prompts.
    dropped: tuple[Attempt, ...]


def lesson_id(text: str) -> str:
    return digest(squeezed(text))


def trace_lineage(loop: Loop, earlier: Sequence[EarlierLesson] = ()) -> Lineage:
    finder = _EdgeFinder(loop)
    dropped = tuple(attempt for attempt in loop.attempts if finder.follow_feedback(attempt) is False)
    lessons = finder.follow_lessons(earlier)
    return Lineage(tuple(dict.fromkeys([*_draft_edges(loop), *finder.edges])), tuple(lessons), dropped)


def _draft_edges(loop: Loop) -> Iterator[Edge]:
    for critique, draft in loop.judged.items():
        yield Edge(critique, "judges", draft.id)
    drafts = [attempt.draft for attempt in loop.attempts if attempt.draft]
    for before, after in pairwise(drafts):
        yield Edge(after.id, "revises", before.id)


class _EdgeFinder:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._search = PromptSearch()
        self.edges: list[Edge] = []
        self._prompts: defaultdict[int | None, list[Step]] = defaultdict(list)
        for step in loop.tree.by_time:
            if step.kind == "llm" and self._search.prompt_texts(step):
                self._prompts[step.attempt].append(step)
        self._drafting_prompts = {
            index: [
                step for step in steps if purpose(loop.tree, step) not in ("critique", "reflect", "memory")
            ]
            for index, steps in self._prompts.items()
        }
        self._drafting_ids = {step.id for steps in self._drafting_prompts.values() for step in steps}
        self._by_time = sorted(chain.from_iterable(self._prompts.values()), key=_start)
        self._next_reads: dict[tuple[str, str], int] = {}

    def follow_feedback(self, attempt: Attempt) -> bool | None:
        """Add the edges of an attempt's feedback, and return whether it reached the next attempt (None: unknown)."""
        if not self._by_time:
            return None
        following = self._drafting_prompts.get(attempt.index + 1, [])

        def known() -> list[str]:
            prompts = self._search.texts_of(self._drafting_prompts.get(attempt.index, []))
            return [*prompts, self._search.normalized(attempt.output or "")]

        reached, searched = False, False
        for source in (*attempt.critiques, *attempt.reflections):
            if not self._search.searchable(text := _feedback(source)):
                continue
            searched = True
            later = [step for step in self._prompts[attempt.index] if step.start_ns >= (source.end_ns or 0)]
            self._link(source, self._search.containing(later, text, known))
            reached |= self._link(source, self._search.containing(following, text, known))
            if source.kind == "reflect":
                reach = range(attempt.index + 2, attempt.index + 1 + REFLECTION_REACH)
                prompts = [step for index in reach for step in self._drafting_prompts.get(index, ())]
                self._link(source, self._search.containing_whole(prompts, text))
        if not following or not searched or attempt.passed:
            return None
        return reached or self._relayed(attempt, following, known)

    def _relayed(self, attempt: Attempt, following: list[Step], known: Callable[[], list[str]]) -> bool:
        """Whether the feedback arrived indirectly: reworded by another step, or in a conversation kept by the
        server.
        """
        if any(HISTORY_KEYS & step.content["input"].keys() for step in following):
            return True
        since = min((step.end_ns or 0 for step in attempt.critiques), default=None)
        relays = [step for step in attempt.steps if since is not None and step.start_ns >= since]
        texts = [text for step in relays for text in (*step.lessons, step.text) if text]
        searchable = filter(self._search.searchable, texts)
        return any(self._search.containing(following, text, known) for text in searchable)

    def _link(self, source: Step, requests: list[Step]) -> bool:
        """Record that `source` informed these requests, and return whether there were any."""
        self.edges += [Edge(source.id, "informs", self._requester(step).id) for step in requests]
        return bool(requests)

    def _requester(self, request: Step) -> Step:
        """The step on whose behalf a request was made."""
        return next((step for step in self._loop.tree.ancestors(request) if step.kind != "other"), request)

    def follow_lessons(self, earlier: Sequence[EarlierLesson]) -> list[LessonUse]:
        memory = [step for step in self._loop.tree.by_time if step.kind == "memory" and step.status == "ok"]
        reflections = [step for attempt in self._loop.attempts for step in attempt.reflections if step.text]
        uses = []
        if all(step.memory_operation == "read" for step in memory):
            texts = {step.id: step.text for step in reflections}
            uses = [LessonUse(lesson_id(text), text, "write", key) for key, text in texts.items() if text]
        self._next_reads = _next_reads(memory)
        origins = _Origins(self._search, reflections, self._loop.attempts)
        for step in memory:
            for text in dict.fromkeys(step.lessons):
                operation = step.memory_operation or "read"
                in_prompt = self._follow_read(step, text) if operation == "read" else None
                uses.append(LessonUse(lesson_id(text), text, operation, step.id, in_prompt))
                if operation in ("write", "update") and (origin := origins.of(step, text)):
                    self.edges.append(Edge(step.id, "derives_from", origin.id))
        uses.sort(key=lambda use: self._loop.tree.by_id[use.step].start_ns)
        self._link_recalls(uses)
        if not memory:
            self._follow_earlier(earlier, {use.lesson_id for use in uses})
        return uses

    def _follow_read(self, read: Step, text: str) -> bool | None:
        if attr.IN_PROMPT in read.attributes and read.attempt:
            if draft := self._loop.attempts[read.attempt - 1].draft:
                self.edges.append(Edge(read.id, "informs", draft.id))
            return True
        # A lesson that is read again and again is followed from each read as far as the next.
        until = self._next_reads.get((read.id, text))
        first = bisect_right(self._by_time, read.end_ns or read.start_ns, key=_start)
        end = len(self._by_time) if until is None else bisect_right(self._by_time, until, key=_start)
        later = self._by_time[first : min(end, first + LESSON_REACH)]
        if not later or not self._search.searchable(text):
            return None
        nearby = [step for step in later if step.attempt == read.attempt]
        containing = self._search.containing
        if self._link(read, containing(nearby, text) or containing(later[len(nearby) :], text)[:1]):
            return True
        if end > first + LESSON_REACH:
            return None
        # Report the lesson as unused only if a drafting prompt was recorded: a critic's prompt need not have it.
        return False if any(step.id in self._drafting_ids for step in later) else None

    def _link_recalls(self, uses: list[LessonUse]) -> None:
        written: dict[str, str] = {}
        for use in uses:
            if use.operation in ("write", "update"):
                written[use.lesson_id] = use.step
            elif use.operation == "read" and use.lesson_id in written:
                self.edges.append(Edge(use.step, "recalls", written[use.lesson_id]))

    def _follow_earlier(self, earlier: Sequence[EarlierLesson], own: set[str]) -> None:
        opening = self._drafting_prompts.get(1, [])
        for lesson in earlier if opening else ():
            if lesson_id(lesson.text) not in own and len(self._search.normalized(lesson.text).split()) >= 3:
                self.edges += [
                    Edge(lesson.step, "informs", self._requester(step).id, source_episode=lesson.episode_id)
                    for step in opening
                    if self._search.contains_whole(step, lesson.text)
                ]


class _Origins:
    """Finds the reflection or critique that a lesson was taken from."""

    def __init__(self, search: PromptSearch, reflections: list[Step], attempts: Sequence[Attempt]) -> None:
        self._search, self._reflections, self._attempts = search, reflections, attempts

    @cached_property
    def _by_text(self) -> dict[str | None, Step]:
        return {step.text: step for step in self._reflections}

    @cached_property
    def _candidates(self) -> list[list[tuple[Step, str]]]:
        critiques = [step for attempt in self._attempts for step in attempt.critiques]
        return [
            [
                (step, self._search.normalized(text))
                for step in sorted(steps, key=_start)
                if self._search.searchable(text := _feedback(step))
            ]
            for steps in (self._reflections, critiques)
        ]

    def of(self, write: Step, text: str) -> Step | None:
        """The latest one before the write whose text contains the lesson, or is contained in it."""
        if not self._search.searchable(text):
            return self._by_text.get(text)
        lesson = self._search.normalized(text)
        for candidates in self._candidates:
            end = bisect_right(candidates, write.start_ns, key=lambda candidate: candidate[0].start_ns)
            for step, feedback in reversed(candidates[max(0, end - LESSON_REACH) : end]):
                if feedback in lesson or lesson in feedback:
                    return step
        return None


def _start(step: Step) -> int:
    return step.start_ns


def _next_reads(memory: Sequence[Step]) -> dict[tuple[str, str], int]:
    """For each read and each of its lessons, when that lesson was next read."""
    found, upcoming = {}, dict[str, int]()
    for step in reversed(memory):
        for text in step.lessons if step.memory_operation == "read" else ():
            if upcoming.get(text, step.start_ns) != step.start_ns:
                found[step.id, text] = upcoming[text]
            upcoming[text] = step.start_ns
    return found


def _feedback(step: Step) -> str:
    review = step.review
    return (review.feedback if review else step.text) or ""

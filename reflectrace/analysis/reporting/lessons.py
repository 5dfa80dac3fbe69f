"""The health of an agent's lessons. The fields of the results are the keys of `lessons --json`."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from heapq import nsmallest
from itertools import pairwise
from typing import Literal, NamedTuple, get_args
from zlib import crc32

from rapidfuzz import fuzz, process

from reflectrace.analysis.intervals import Estimate, Sums, clustered_rate, effective_size, newcombe
from reflectrace.analysis.reporting.wording import count_of, percent, whole, with_interval
from reflectrace.core.display import ShownInNotebooks
from reflectrace.text.phrases import counted
from reflectrace.text.similarity import likeness, words

Flag = Literal["with_failure", "never_recalled", "near_duplicate", "stale"]
FLAGS: tuple[Flag, ...] = get_args(Flag)

# A lesson that its agent has done without for this many episodes has dropped out of use.
STALE_EPISODES = 50
# In fewer episodes, a lesson cannot be told from the hard task that it was written for.
FEWEST_EPISODES = 3
FORK_RUNS = 10
# Comparing every pair would be quadratic. So each text goes into a bucket for each of its word pairs with the lowest
# hashes, which near duplicates almost surely share, and is compared with the latest few in each.
_BUCKETS_PER_TEXT, _BUCKET_SIZE = 8, 24
# A cheap first test, by characters and out of 100, that lets through everything `likeness` could accept.
_ROUGHLY_ALIKE = 75


class LessonTally(NamedTuple):
    """What a store knows of one lesson. Counts are of the selected episodes, and the rest of the whole store."""

    # For each episode that was given the lesson: its passes (x) and attempts (y) with it.
    had: Sums
    id: str
    text: str
    agent: str | None
    writes: int
    recalls: int
    in_prompt: int | None
    tokens: int | None
    # The pass rate and number of like attempts without it.
    others_rate: float | None
    others: int
    removed: bool
    # Never recalled, although there was a later attempt and this agent's recalls are recorded.
    passed_over: bool
    # For one that was recalled beyond its own episode: how many episodes its agent has run since.
    idle_episodes: int
    fork_episode: str | None
    fork_attempt: int | None


@dataclass(frozen=True, slots=True)
class Source:
    """Where a lesson was first written, and what the critic had said there."""

    episode: str
    attempt: int | None
    step: str
    critique: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Lesson:
    id: str
    text: str
    source: Source | None = None
    writes: int
    recalls: int
    in_prompt: int | None
    prompt_tokens: int | None
    pass_rate: Estimate | None
    pass_rate_without: float | None
    removed: bool
    flags: Sequence[Flag]
    duplicate_of: str | None
    fork: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class LessonReport(ShownInNotebooks):
    summary: Sequence[str] = ()
    notes: Sequence[str] = ()
    # Distinct lessons, and what was done with them.
    count: int
    written: int
    updated: int
    removed: int
    recalls: int
    precision: Estimate | None
    prompt_tokens: int | None
    flags: Mapping[Flag, int]
    lessons: Sequence[Lesson]


def make_lesson_report(
    tallies: Sequence[LessonTally], operations: Mapping[str, int], followed: Sums, untimed: bool
) -> LessonReport:
    """`tallies` are oldest first. `followed` has each episode's recalls before a pass, and its judged recalls."""
    current = ((tally.id, tally.agent, tally.text) for tally in tallies if not tally.removed)
    duplicates = near_duplicates(current)
    lessons = [_lesson(tally, duplicates.get(tally.id)) for tally in tallies]
    lessons.sort(key=lambda lesson: ("with_failure" not in lesson.flags, not lesson.flags, -lesson.recalls))
    tokens = [tally.tokens for tally in tallies if tally.tokens is not None]
    report = LessonReport(
        count=len(lessons),
        written=operations.get("write", 0),
        updated=operations.get("update", 0),
        removed=operations.get("delete", 0),
        recalls=sum(lesson.recalls for lesson in lessons),
        precision=clustered_rate(followed),
        prompt_tokens=sum(tokens) if tokens else None,
        flags={flag: sum(flag in lesson.flags for lesson in lessons) for flag in FLAGS},
        lessons=lessons,
    )
    return replace(report, summary=list(_summary(report)), notes=list(_notes(report, untimed)))


def near_duplicates(lessons: Iterable[tuple[str, str | None, str]]) -> dict[str, str]:
    """Of ids, agents and texts: for each that rewords an earlier one of its agent, that one's id."""
    buckets: defaultdict[tuple[str | None, int], deque[tuple[str, str]]] = defaultdict(
        lambda: deque(maxlen=_BUCKET_SIZE)
    )
    duplicates = {}
    for lesson_id, agent, text in lessons:
        pairs = pairwise(["", *words(text.casefold())])
        hashes = {crc32(" ".join(pair).encode(errors="replace")) for pair in pairs}
        keys = nsmallest(_BUCKETS_PER_TEXT, hashes)
        near = dict(entry for key in keys for entry in buckets[agent, key])
        alike = process.extract(
            text, near, scorer=fuzz.ratio, processor=str.casefold, score_cutoff=_ROUGHLY_ALIKE
        )
        if duplicate := next((other_id for other, _, other_id in alike if likeness(other, text)), None):
            duplicates[lesson_id] = duplicate
        else:
            for key in keys:
                buckets[agent, key].append((lesson_id, text))
    return duplicates


def _lesson(tally: LessonTally, duplicate: str | None) -> Lesson:
    flagged = {
        "with_failure": _correlates_with_failure(tally),
        "never_recalled": tally.passed_over,
        "near_duplicate": duplicate is not None,
        "stale": tally.idle_episodes >= STALE_EPISODES,
    }
    options = f"--at {tally.fork_attempt} --drop-lesson {tally.id} --runs {FORK_RUNS}"
    return Lesson(
        id=tally.id,
        text=tally.text,
        writes=tally.writes,
        recalls=tally.recalls,
        in_prompt=tally.in_prompt,
        prompt_tokens=tally.tokens,
        pass_rate=clustered_rate(tally.had),
        pass_rate_without=tally.others_rate,
        removed=tally.removed,
        flags=[flag for flag in FLAGS if flagged[flag] and not tally.removed],
        duplicate_of=duplicate,
        fork=tally.fork_episode and f"reflectrace fork {tally.fork_episode[:12]} {options}",
    )


def _correlates_with_failure(tally: LessonTally) -> bool:
    if tally.had.n < FEWEST_EPISODES or tally.others_rate is None:
        return False
    _, high = newcombe(tally.had.x / tally.had.y, effective_size(tally.had), tally.others_rate, tally.others)
    return high < 0


def _summary(report: LessonReport) -> Iterator[str]:
    if not report.count:
        yield "These episodes have no lessons: no reflection, and no text in a memory step."
        return
    yield (
        f"{counted(report.count, 'lesson')}, with {counted(report.written, 'write')},"
        f" {counted(report.updated, 'update')} and {counted(report.removed, 'removal')}."
    )
    if precision := report.precision:
        yield (
            f"Memory precision is {with_interval(precision, percent)}:"
            f" {count_of(precision)} recalls were followed by a pass."
        )
    if report.prompt_tokens:
        yield f"Lessons took about {whole(report.prompt_tokens)} prompt tokens."
    if flagged := [f"{count:,} {flag}" for flag, count in report.flags.items() if count]:
        yield f"Flagged: {', '.join(flagged)}."


def _notes(report: LessonReport, untimed: bool) -> Iterator[str]:
    if report.recalls:
        yield (
            "These are associations, not effects: lessons are written for hard tasks, and recalled for them."
            " A fork runs one attempt again without a lesson, and so tests it."
        )
        if not any(lesson.fork for lesson in report.lessons):
            yield "No episode here can be forked: record one with `reflectrace run` or the decorators, with its text."
    elif report.count:
        yield "No recall is recorded. It takes a memory read, or a reflection that is found in a later prompt."
    if untimed and report.count:
        yield "Episodes imported without times cannot make a lesson stale."

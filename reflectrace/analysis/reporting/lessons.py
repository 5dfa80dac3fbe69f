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
from reflectrace.text.phrases import counted
from reflectrace.text.similarity import likeness, words

Flag = Literal["with_failure", "never_recalled", "near_duplicate", "stale"]
FLAGS: tuple[Flag, ...] = get_args(Flag)

# A lesson that its agent has done without for this many episodes has dropped out of use.
STALE_EPISODES = 50
# In fewer episodes, a lesson cannot be told from the hard task that it was written for.
FEWEST_EPISODES = 3
FORK_RUNS = 10
# Comparing every pair would be quadratic. Texts are filed under their pairs of words with the lowest hashes,
# which near twins are all but sure to share, and compared with the latest few under each.
_KEYS, _UNDER_A_KEY = 8, 24
# Of 100, by characters: a cheap test that lets through whatever the real one could accept.
_ROUGHLY_ALIKE = 75


class LessonTally(NamedTuple):
    """What a store knows of one lesson. Counts are of the selected episodes, and the rest of the whole store."""

    # The passes and the attempts that had it, by episode.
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
    # There was a later attempt to recall it in, its agent's recalls are recorded, and there is none of it.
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
class LessonReport:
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
    twins = near_duplicates((one.id, one.agent, one.text) for one in tallies if not one.removed)
    lessons = [_lesson(one, twins.get(one.id)) for one in tallies]
    lessons.sort(key=lambda one: ("with_failure" not in one.flags, not one.flags, -one.recalls))
    tokens = [one.tokens for one in tallies if one.tokens is not None]
    report = LessonReport(
        count=len(lessons),
        written=operations.get("write", 0),
        updated=operations.get("update", 0),
        removed=operations.get("delete", 0),
        recalls=sum(one.recalls for one in lessons),
        precision=clustered_rate(followed),
        prompt_tokens=sum(tokens) if tokens else None,
        flags={flag: sum(flag in one.flags for one in lessons) for flag in FLAGS},
        lessons=lessons,
    )
    return replace(report, summary=list(_summary(report)), notes=list(_notes(report, untimed)))


def near_duplicates(lessons: Iterable[tuple[str, str | None, str]]) -> dict[str, str]:
    """Of ids, agents and texts: for each that rewords an earlier one of its agent, that one's id."""
    filed: defaultdict[tuple[str | None, int], deque[tuple[str, str]]] = defaultdict(
        lambda: deque(maxlen=_UNDER_A_KEY)
    )
    twins = {}
    for lesson_id, agent, text in lessons:
        pairs = pairwise(["", *words(text.casefold())])
        keys = nsmallest(_KEYS, {crc32(" ".join(pair).encode(errors="replace")) for pair in pairs})
        near = dict(one for key in keys for one in filed[agent, key])
        alike = process.extract(
            text, near, scorer=fuzz.ratio, processor=str.casefold, score_cutoff=_ROUGHLY_ALIKE
        )
        if twin := next((other_id for other, _, other_id in alike if likeness(other, text)), None):
            twins[lesson_id] = twin
        else:
            for key in keys:
                filed[agent, key].append((lesson_id, text))
    return twins


def _lesson(one: LessonTally, twin: str | None) -> Lesson:
    raised = {
        "with_failure": _keeps_bad_company(one),
        "never_recalled": one.passed_over,
        "near_duplicate": twin is not None,
        "stale": one.idle_episodes >= STALE_EPISODES,
    }
    fork = one.fork_episode and (
        f"reflectrace fork {one.fork_episode[:12]} --at {one.fork_attempt} --drop-lesson {one.id} --runs {FORK_RUNS}"
    )
    return Lesson(
        id=one.id,
        text=one.text,
        writes=one.writes,
        recalls=one.recalls,
        in_prompt=one.in_prompt,
        prompt_tokens=one.tokens,
        pass_rate=clustered_rate(one.had),
        pass_rate_without=one.others_rate,
        removed=one.removed,
        flags=[flag for flag in FLAGS if raised[flag] and not one.removed],
        duplicate_of=twin,
        fork=fork,
    )


def _keeps_bad_company(one: LessonTally) -> bool:
    if one.had.n < FEWEST_EPISODES or one.others_rate is None:
        return False
    return newcombe(one.had.x / one.had.y, effective_size(one.had), one.others_rate, one.others)[1] < 0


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
    if raised := [f"{count:,} {flag}" for flag, count in report.flags.items() if count]:
        yield f"Flagged: {', '.join(raised)}."


def _notes(report: LessonReport, untimed: bool) -> Iterator[str]:
    if report.recalls:
        yield (
            "These are associations, not effects: lessons are written for hard tasks, and recalled for them."
            " A fork runs one attempt again without a lesson, and so tests it."
        )
        if not any(one.fork for one in report.lessons):
            yield "No episode here can be forked: that takes one recorded by the decorators, with its text."
    elif report.count:
        yield "No recall is recorded. It takes a memory read, or a reflection that is found in a later prompt."
    if untimed and report.count:
        yield "Episodes imported without times cannot make a lesson stale."

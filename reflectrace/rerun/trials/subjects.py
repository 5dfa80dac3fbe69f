"""Which episodes a trial takes, where it forks each, and what runs each arm."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from reflectrace.analysis.rerunnable import can_fork_at, check_replayable, check_whole
from reflectrace.analysis.trials import LeftOut
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal.launch import Launch
from reflectrace.model import Episode, EpisodeSummary, Step
from reflectrace.rerun.alone import NotAloneError
from reflectrace.rerun.plan import Change, change_for
from reflectrace.rerun.runner import Runner, needs_its_script
from reflectrace.rerun.trials.judging import FullLength, FullLengths, judged
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection

# The sample of episodes that had passed is as large as the trial, within these bounds.
_SAMPLE_SIZES = (5, 20)
# It is drawn from this many times as many, since some cannot be forked.
_CANDIDATES = 5
_PASSED = ("first_try", "converged")


@dataclass(frozen=True, slots=True, kw_only=True)
class Design:
    """What sets the two arms apart."""

    # The keywords of `change_for`, other than `at`.
    changes: Mapping[str, Any] = field(default_factory=dict)
    at: str | int | None = None
    command: Sequence[str] | None = None
    baseline: Sequence[str] | None = None

    @property
    def has_change(self) -> bool:
        settings = ("to", "write_memory")
        return any(
            value not in (None, False, (), [], {})
            for name, value in self.changes.items()
            if name not in settings
        )

    @property
    def control_command(self) -> Sequence[str] | None:
        """Beside a change, a command is only the way to run the agent, so both arms get it."""
        return self.baseline or (self.command if self.has_change else None)

    @property
    def edits_code(self) -> bool:
        return bool(self.baseline or (self.command and not self.has_change))


@dataclass(frozen=True, slots=True)
class Way:
    """One way to run a pair of forks."""

    change: Change
    changed: Runner
    unchanged: Runner


@dataclass(frozen=True, slots=True)
class Subject:
    episode: Episode
    launch: Launch | None
    had_passed: bool
    # Each is tried if the one before cannot get to its fork, which costs nothing.
    ways: Sequence[Way]
    full_length: FullLength | None


def choose(
    reader: Reader, selection: Selection, design: Design, limit: int | None
) -> tuple[list[Subject], list[LeftOut]]:
    """The newest first. Unless the selection names episodes or verdicts, those that passed are not among them."""
    is_explicit = bool(selection.ids or selection.verdicts)
    subjects, left_out = [], []
    ids = [_id_of(reader, name) for name in selection.ids]
    found = reader.summaries(replace(selection, ids=ids, reruns=bool(ids)))
    lengths = FullLengths(reader)
    for episode in _loaded(reader, found):
        full = lengths.of(episode)
        if not is_explicit and judged(episode, full)[0]:
            continue
        try:
            subjects.append(_subject(reader, episode, design, full, had_passed=False))
        except ReflectraceError as error:
            left_out.append(LeftOut(episode=episode.id, reason=str(error)))
        if len(subjects) == limit:
            break
    return subjects, left_out


def sample_that_passed(
    reader: Reader, selection: Selection, design: Design, chosen: Sequence[Subject], size: int | None
) -> list[Subject]:
    """Of the same agents and variants. Ids are random, so their order draws the same fair sample every time."""
    least, most = _SAMPLE_SIZES
    size = min(most, max(least, len(chosen))) if size is None else size
    kin = {(subject.episode.agent, subject.episode.variant) for subject in chosen}
    taken = {subject.episode.id for subject in chosen}
    # Where a pass leaves no trace, no verdict tells of it.
    verdicts = () if any(subject.full_length for subject in chosen) else _PASSED
    passed = Selection(labels=selection.labels, since=selection.since, verdicts=verdicts, reruns=False)
    found = [
        one
        for one in reader.summaries(passed)
        if (one.agent, one.variant) in kin and one.id not in taken and not one.stuck
    ]
    sample: list[Subject] = []
    lengths = FullLengths(reader)
    for episode in _loaded(reader, sorted(found, key=lambda one: one.id)[: size * _CANDIDATES]):
        if len(sample) < size and judged(episode, full := lengths.of(episode))[0]:
            with suppress(ReflectraceError):
                sample.append(_subject(reader, episode, design, full, had_passed=True))
    return sample


def _id_of(reader: Reader, name: str) -> str:
    """`last` is the last real run, or it would name a fork once the trial had begun."""
    real = reader.summaries(Selection(reruns=False), limit=1) if name == "last" else []
    return real[0].id if real else reader.resolve(name)


def _loaded(reader: Reader, summaries: Sequence[EpisodeSummary], page: int = 100) -> Iterator[Episode]:
    for start in range(0, len(summaries), page):
        ids = [summary.id for summary in summaries[start : start + page]]
        by_id = {episode.id: episode for episode in reader.episodes(Selection(ids=ids))}
        yield from (by_id[one] for one in ids if one in by_id)


def _subject(
    reader: Reader, episode: Episode, design: Design, full: FullLength | None, *, had_passed: bool
) -> Subject:
    check_replayable(episode)
    check_whole(episode)
    if all(attempt.result is None for attempt in episode.attempts) and judged(episode, full)[0] is None:
        raise ReflectraceError(
            f"Nothing in episode {episode.id[:8]} says pass or fail, so its forks could not be judged."
            " Record rt.outcome(), or say what passes: parse= on the critique, or --pass-at or --pass for `run`."
        )
    launch = reader.launch(episode.id)
    ways = []
    for at in _points(episode, design, had_passed):
        change = change_for(episode, at, **design.changes)
        if not (design.command or design.baseline or needs_its_script(episode, launch)):
            with suppress(NotAloneError):
                alone = Runner(episode, change, launch, alone=True)
                ways.append(Way(change, alone, alone))
        changed = Runner(episode, change, launch, _with_its_arguments(design.command, launch))
        unchanged = Runner(episode, None, launch, _with_its_arguments(design.control_command, launch))
        if design.edits_code and not design.baseline and changed.runs_the_recorded_command:
            raise ReflectraceError(
                f"That command recorded episode {episode.id[:8]}, so both arms would run the same code."
                " Keep a copy of the old code, and name it with --baseline."
            )
        ways.append(Way(change, changed, unchanged))
    return Subject(episode, launch, had_passed, ways, full)


def _points(episode: Episode, design: Design, had_passed: bool) -> list[str | int]:
    names_a_step = design.changes.get("output") is not None or design.changes.get("drop_reflection")
    if had_passed and not names_a_step:
        # A change that is adopted holds from the start.
        return [1]
    if design.at is not None:
        return [design.at]
    stuck = _where_stuck(episode, design)
    # Edited code may ask otherwise from its very first request, and nothing can then be replayed.
    return [stuck, 1] if (design.command or design.baseline) and stuck != 1 and not names_a_step else [stuck]


def _where_stuck(episode: Episode, design: Design) -> str | int:
    """The first attempt that brought nothing, or the step before it that the change is about."""
    attempt = min(episode.stuck_at or 2, episode.attempt_count)
    kind = "critique" if design.changes.get("output") is not None else design.changes.get("to")
    if design.changes.get("drop_reflection"):
        kind = "reflect"
    if kind in ("critique", "reflect") and (step := last_before_the_draft(episode, attempt, kind)):
        return step.id
    if design.changes.get("add_lesson") or design.changes.get("drop_lesson"):
        # Many agents read their memory once, before the first draft.
        reads = [step for step in episode.steps if step.memory_operation == "read"]
        if reads and all((step.attempt or 0) < attempt for step in reads):
            return reads[-1].id
    return attempt


def last_before_the_draft(episode: Episode, attempt: int, kind: str) -> Step | None:
    """The critique or reflection that the attempt had to go on, if a fork can start there."""
    steps = (step for step in reversed(episode.steps) if step.kind == kind and can_fork_at(step))
    return next((step for step in steps if _is_before_the_draft(step, episode, attempt)), None)


def _is_before_the_draft(step: Step, episode: Episode, attempt: int) -> bool:
    draft = episode.attempts[attempt - 1].draft
    return step.start_ns < draft.start_ns if draft else (step.attempt or 0) < attempt


def _with_its_arguments(command: Sequence[str] | None, launch: Launch | None) -> Sequence[str] | None:
    """A script that is named with no arguments gets the recorded ones, which may differ for each task."""
    if not (command and launch and command[-1].endswith(".py")):
        return command
    scripts = [
        [at for at, word in enumerate(words) if word.endswith(".py")] for words in (command, launch.command)
    ]
    is_bare = len(scripts[0]) == 1
    return [*command, *launch.command[scripts[1][0] + 1 :]] if is_bare and scripts[1] else command

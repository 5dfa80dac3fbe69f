"""Run one pair of forks, or find it in the ledger, and judge it."""

import json
import signal
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from reflectrace.analysis.trials import Fork, Pair
from reflectrace.capture.recording import new_id
from reflectrace.core import attributes as attr
from reflectrace.core.values import digest
from reflectrace.model import Episode
from reflectrace.rerun.alone import NotAloneError
from reflectrace.rerun.ledger import Account, Ledger
from reflectrace.rerun.plan import Change, Plan
from reflectrace.rerun.prepared import where_unapplied
from reflectrace.rerun.runner import Ran, Runner
from reflectrace.rerun.trials.judging import judged
from reflectrace.rerun.trials.subjects import Subject, Way
from reflectrace.store.duckdb.reader import Reader

# How Ctrl-C ends a process: on POSIX, through a shell, and on Windows.
_INTERRUPTED = (-signal.SIGINT, 130, 0xC000013A)


class StoppedError(Exception):
    """The trial is to end, and this fork says nothing about the change."""


class NotForkedError(Exception):
    """The code did not follow the recording to the point of the fork, or could not go on from there."""


class Forks:
    """`pair` may be called from several threads at once."""

    def __init__(
        self, reader: Reader, ledger: Ledger, plan: Plan, max_cost: float | None, stop: threading.Event
    ) -> None:
        self._reader, self._ledger, self._plan, self._max_cost, self._stop = (
            reader,
            ledger,
            plan,
            max_cost,
            stop,
        )
        self._finished = ledger.finished()
        self._lock = threading.Lock()
        # By episode, how many of its ways are known not to work.
        self._dead_ends: Counter[str] = Counter()
        self.is_over_the_limit = False
        # For each sentence that says where the change did not reach, of how many forks it is true.
        self.unapplied: Counter[str] = Counter()

    def pair(self, subject: Subject, run: int) -> Pair:
        episode = subject.episode
        *others, last = subject.ways
        for number, way in list(enumerate(others))[self._dead_ends[episode.id] :]:
            with suppress(NotForkedError):
                pair = self._pair(subject, way, run)
                if not (way.changed.alone and _never_got_going(pair)):
                    return pair
            self._dead_ends[episode.id] = number + 1
        return self._pair(subject, last, run)

    def _pair(self, subject: Subject, way: Way, run: int) -> Pair:
        # One right after the other, so that a model that drifts or slows down affects both alike.
        changed = self._fork(subject, way.changed, way.change, key_of(subject, way, run, "changed"))
        control = way.change.control()
        unchanged = self._fork(subject, way.unchanged, control, key_of(subject, way, run, "unchanged"))
        episode = subject.episode
        return Pair(
            episode=episode.id,
            task=episode.task,
            at=control.at,
            changed=changed,
            unchanged=unchanged,
            question=episode.question,
        )

    def _fork(self, subject: Subject, runner: Runner, change: Change, key: str) -> Fork:
        if key in self._finished:
            fork, episode_id = self._finished[key]
            if episode := self._stored(episode_id):
                return self._judged(subject, episode, fork)
        if self._stop.is_set() or self.is_over_the_limit:
            raise StoppedError
        account = Account(str(self._ledger.file), new_id(8), self._max_cost)
        plan = replace(self._plan, episode_id=subject.episode.id, change=change, account=account)
        try:
            ran = runner.run(plan, shown_lines=0, stop=self._stop)
        except NotAloneError as error:
            raise NotForkedError(str(error)) from None
        try:
            episode = self._episode_of(ran, account)
        finally:
            if ran.output:
                ran.output.unlink()
        self._ledger.finish(key, account.fork, episode.id)
        with self._lock:
            self.unapplied.update(where_unapplied(ran.report) if episode.status == "ok" else ())
        return self._judged(subject, episode, account.fork)

    def _episode_of(self, ran: Ran, account: Account) -> Episode:
        report = ran.report
        if reason := self._ledger.refusal(account.fork):
            self.is_over_the_limit = True
            raise StoppedError(reason)
        episode = self._stored(report.episode_id) if report.episode_id else None
        has_ended = episode is not None and episode.status == "ok"
        is_interrupted = ran.exit_code in _INTERRUPTED or _error_type(episode) == "KeyboardInterrupt"
        if not has_ended and (self._stop.is_set() or is_interrupted):
            raise StoppedError
        # An error of the agent's own also keeps it from the fork. That is a crash, and counts.
        if episode is None or (report.divergence and (report.was_refused or has_ended)):
            last_words = ran.last_lines(1) if ran.exit_code and not report.was_refused else []
            raise NotForkedError(" ".join([report.divergence or "The fork was not stored.", *last_words]))
        return episode

    def _stored(self, episode_id: str) -> Episode | None:
        with self._lock:
            self._reader.refresh()
            return self._reader.episode(episode_id) if self._reader.known_ids([episode_id]) else None

    def _judged(self, subject: Subject, episode: Episode, fork: str) -> Fork:
        passed, judged_by = judged(episode, subject.full_length) if episode.status == "ok" else (False, None)
        return Fork(
            id=episode.id,
            passed=passed,
            judged_by=judged_by,
            attempts=episode.attempt_count,
            cost_usd=self._ledger.spent(fork).cost_usd,
            crash=crash_of(episode, subject.episode),
        )


def crash_of(rerun: Episode, recording: Episode) -> str | None:
    # Many loops raise when they give up. If the recording did so too, that is an ordinary failure.
    gave_up = rerun.status == "error" and _error_type(rerun) == _error_type(recording)
    errors = (step.error for step in reversed(rerun.steps) if step.role == "episode" and step.error)
    return None if rerun.status == "ok" or gave_up else next(errors, "its process ended")


def _never_got_going(pair: Pair) -> bool:
    """As when it is the script that loads the API key."""
    return all(fork.crash and fork.cost_usd == 0 for fork in (pair.changed, pair.unchanged))


def _error_type(episode: Episode | None) -> str | None:
    calls = [step for step in episode.steps if step.role == "episode"] if episode else []
    return calls[-1].attributes.get(attr.ERROR_TYPE) if calls else None


def key_of(subject: Subject, way: Way, run: int, arm: str) -> str:
    """Equal for a fork that need not be run again. Editing a file that is known to hold the agent changes it."""
    runner = way.changed if arm == "changed" else way.unchanged
    modules = subject.launch.functions.values() if subject.launch and subject.launch.functions else ()
    names = [*(word for word in runner.command if word.endswith(".py")), *(module.file for module in modules)]
    sources = [_digest_of(Path(runner.folder or "", name)) for name in names]
    fork = [subject.episode.id, run, arm, asdict(way.change), runner.command, runner.alone, sources]
    return digest(json.dumps(fork, default=str))


def _digest_of(file: Path) -> str | None:
    try:
        return digest(file.read_bytes())
    except OSError:
        return None

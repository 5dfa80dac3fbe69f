"""A trial from start to end: choose the episodes, say what it will cost, run the pairs, and add them up."""

import json
import math
import os
import shlex
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import portalocker

from reflectrace.analysis.trials import (
    Effect,
    LeftOut,
    Pair,
    TrialResult,
    effect_of,
)
from reflectrace.capture import interception, settings
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.values import digest
from reflectrace.journal import location
from reflectrace.journal.writer import private_opener
from reflectrace.model import named_fields
from reflectrace.rerun.ledger import Ledger
from reflectrace.rerun.plan import Plan
from reflectrace.rerun.prepared import compiled
from reflectrace.rerun.trials import caveats, costs
from reflectrace.rerun.trials.forks import Forks, NotForkedError, StoppedError
from reflectrace.rerun.trials.outlook import outlook_of
from reflectrace.rerun.trials.subjects import Design, Subject, choose, sample_that_passed
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import counted

# Given how many forks are done, of how many, and the dollars spent so far.
Progress = Callable[[int, int, float | None], None]

# Windows lets Ctrl-C through only between waits.
_WAIT_S = 0.5


class PreparedTrial:
    """Making one refuses what cannot be tried, and runs nothing."""

    def __init__(
        self,
        store: Path,
        selection: Selection,
        design: Design,
        *,
        runs: int = 1,
        limit: int | None = None,
        passed_sample: int | None = None,
        ignore: Sequence[str] = (),
        allow_network: bool = False,
        strict: bool = False,
        fresh: bool = False,
    ) -> None:
        if not (design.has_change or design.command or design.baseline):
            raise ReflectraceError(
                "A trial needs a change to try, such as --add-instruction TEXT, or edited code after `--`."
            )
        if runs < 1 or (limit is not None and limit < 1) or (passed_sample or 0) < 0:
            raise ReflectraceError("A trial needs at least one run of at least one episode.")
        if interception.session is not None:
            # A script that records episodes and then tries them is run again by each fork.
            raise ReflectraceError(
                "A trial cannot start inside a replay or fork: start it from another script."
            )
        if settings.disabled():
            raise ReflectraceError("Nothing can be forked under REFLECTRACE_DISABLED: unset it.")
        self._store, self._design, self._runs, self._fresh = store, design, runs, fresh
        self._plan = Plan(
            source=str(store),
            store=str(store),
            episode_id="",
            ignore=[compiled(pattern).pattern for pattern in ignore],
            allow_network=allow_network,
            strict=strict,
        )
        with closing(Reader(store)) as reader:
            reader.refresh()
            self._chosen, self._left_out = choose(reader, selection, design, limit)
            if not self._chosen:
                raise _nothing_to_try(self._left_out)
            self._subjects = self._chosen + sample_that_passed(
                reader, selection, design, self._chosen, passed_sample
            )
        # The episodes are not in the name, so that `--since 2h` finds its ledger an hour later.
        name = digest(json.dumps([asdict(design), asdict(self._plan)], default=str, sort_keys=True))
        self._ledger = Ledger(store / location.TRIALS / f"{name}.sqlite")
        self._lock_file = self._ledger.file.with_suffix(".lock")
        self._stop = threading.Event()
        earlier = self._ledger if self._ledger.file.is_file() and not fresh else None
        self.outlook = outlook_of(self._subjects, self._left_out, design, runs, earlier)
        # What counts against the limit. It is up to date once `run` has returned or raised.
        self.committed_usd = self.outlook.spent_usd

    def stop(self) -> None:
        """From another thread: end the forks that are running, and let `run` return what there is."""
        self._stop.set()

    def check_limit(self, max_cost: float | None) -> None:
        if max_cost is None:
            return
        if not (math.isfinite(max_cost) and max_cost >= 0):
            raise ReflectraceError(f"The spending limit must be an amount in US dollars, not {max_cost}.")
        if (model := self.unpriced_model()) is not None:
            raise ReflectraceError(
                f"The spending limit cannot be kept, since {model or 'a model'} has no known price."
                " Give it one in REFLECTRACE_PRICES: 0 for a model that is free."
            )

    def unpriced_model(self) -> str | None:
        """A model that the forks will ask and that has no price. Empty if its name is unknown too."""
        for model, usage in costs.dearest_requests(self._subjects).items():
            if usage.cost_usd is None and not costs.has_own_price(model):
                return model
        return None

    def run(
        self, max_cost: float | None = None, jobs: int = 1, on_progress: Progress | None = None
    ) -> TrialResult:
        """`max_cost` is for the whole trial, with what an interrupted one has spent."""
        self.check_limit(max_cost)
        with self._own_ledger(), closing(Reader(self._store)) as reader:
            forks = Forks(reader, self._ledger, self._plan, max_cost, self._stop)
            try:
                pairs, left_out, stopped = self._run_pairs(forks, jobs, on_progress or (lambda *_: None))
            finally:
                self.committed_usd = self._ledger.committed_usd()
            result = self._result(pairs, left_out, forks, stopped)
            if not stopped:
                self._ledger.file.unlink()
        # Another trial may have opened it by now, and Windows then refuses.
        with suppress(OSError):
            if not stopped:
                self._lock_file.unlink()
        return result

    def _run_pairs(
        self, forks: Forks, jobs: int, on_progress: Progress
    ) -> tuple[list[Pair], dict[str, str], str | None]:
        left_out: dict[str, str] = {}
        reasons: list[str] = []

        def pair(subject: Subject, run: int) -> Pair | None:
            try:
                return None if subject.episode.id in left_out else forks.pair(subject, run)
            except NotForkedError as error:
                left_out[subject.episode.id] = str(error)
            except StoppedError as error:
                reasons.append(str(error))
            return None

        with ThreadPoolExecutor(max(1, jobs)) as pool:
            try:
                futures = [pool.submit(pair, subject, run) for subject, run in self._in_order()]
                waiting: set[Future[Pair | None]] = set(futures)
                while waiting:
                    on_progress(
                        2 * (len(futures) - len(waiting)), 2 * len(futures), self._ledger.spent().cost_usd
                    )
                    done, waiting = wait(waiting, _WAIT_S, FIRST_COMPLETED)
                    for future in done:
                        future.result()
                on_progress(2 * len(futures), 2 * len(futures), self._ledger.spent().cost_usd)
            except BaseException:
                self.stop()
                pool.shutdown(cancel_futures=True)
                raise
        pairs = [found for future in futures if (found := future.result()) and found.episode not in left_out]
        return pairs, left_out, (max(reasons) or "it was interrupted") if reasons else None

    def _in_order(self) -> list[tuple[Subject, int]]:
        """A trial that ends early has then learned the most: another episode tells more than another run."""
        return [(subject, run) for run in range(self._runs) for subject in self._subjects]

    @contextmanager
    def _own_ledger(self) -> Iterator[None]:
        folder = self._ledger.file.parent
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            lock = open(self._lock_file, "ab", opener=private_opener)  # noqa: SIM115
        except OSError as error:
            raise ReflectraceError(f"Cannot write to {folder}: {error.strerror}.") from None
        with lock:
            try:
                portalocker.lock(lock, portalocker.LOCK_EX | portalocker.LOCK_NB)
            except portalocker.LockException:
                raise ReflectraceError(
                    "A trial of this change is running already: wait for it to end."
                ) from None
            if self._fresh:
                self._ledger.file.unlink(missing_ok=True)
            self._ledger.open(costs.dearest_requests(self._subjects))
            yield

    def _result(
        self, pairs: list[Pair], left_out: dict[str, str], forks: Forks, stopped: str | None
    ) -> TrialResult:
        chosen = {subject.episode.id for subject in self._chosen}
        sample = [pair for pair in pairs if pair.episode not in chosen]
        effect, spent = effect_of([pair for pair in pairs if pair.episode in chosen]), self._ledger.spent()
        by_critic = {pair.episode for pair in pairs if pair.changed.judged_by in ("critic", "early_end")}
        unchecked = [subject for subject in self._chosen if subject.episode.id in by_critic]
        return TrialResult(
            **named_fields(effect, *Effect.__slots__),
            change=self.outlook.change,
            had_passed=effect_of(sample) if sample else None,
            left_out=(*self._left_out, *(LeftOut(episode=one, reason=why) for one, why in left_out.items())),
            cost_usd=spent.cost_usd,
            cost_partial=spent.cost_partial,
            stopped=stopped,
            notes=(
                *caveats.kinder_critic(unchecked, self._design),
                *caveats.about_the_forks(pairs, self._subjects, forks.unapplied),
            ),
        )


def _nothing_to_try(left_out: Sequence[LeftOut]) -> ReflectraceError:
    if not left_out:
        return ReflectraceError(
            "No episode that failed matches: see `reflectrace list`. To try ones that passed, add --verdict converged."
        )
    others = f"None of the {counted(len(left_out), 'episode')} can be forked. " if len(left_out) > 1 else ""
    return ReflectraceError(others + left_out[0].reason)


def split_command(command: str | Sequence[str] | None) -> list[str] | None:
    if not isinstance(command, str):
        return None if command is None else [os.fspath(word) for word in command]
    try:
        # On Windows a backslash separates folders, and escapes nothing.
        return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise ReflectraceError(f"Cannot read the command {command}: {str(error).lower()}.") from None

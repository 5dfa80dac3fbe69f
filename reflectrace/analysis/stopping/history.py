"""Finished episodes, cut down to what learning when to stop needs."""

from collections.abc import Iterable
from dataclasses import dataclass

from reflectrace.analysis.loop.repeats import StateRepeats
from reflectrace.analysis.stopping.features import Features, features_after, results_of
from reflectrace.analysis.stopping.rules import default_rule
from reflectrace.core import attributes as attr
from reflectrace.core.values import digest
from reflectrace.model import Episode, Usage

# The default rule is replayed on every prefix of a loop, which is quadratic, so only this far.
_LONGEST_REPLAY = 50


@dataclass(frozen=True, slots=True)
class Run:
    """An episode that began by failing, up to its first pass. Attempts with no result are left out."""

    agent: str | None
    variant: str | None
    task: str
    recovered: bool
    # One entry for each failed attempt.
    features: tuple[Features, ...]
    usage: tuple[Usage, ...]
    # The numbers of failures after which the default rule says stop.
    default_stops: tuple[int, ...]
    # Our own advice ended it, so nobody saw what its next retries would have done.
    cut_short: bool
    max_attempts: int | None

    @property
    def default_stop(self) -> int | None:
        return min(self.default_stops, default=None)

    @property
    def retried_after(self) -> tuple[Features, ...]:
        """The features before each retry that was made. If the run recovered, the last of them passed."""
        return self.features if self.recovered else self.features[:-1]


@dataclass(frozen=True, slots=True)
class History:
    runs: tuple[Run, ...]
    episodes: int
    # Those that were left out. The rest passed at once, and have nothing to teach about retries.
    running: int
    without_results: int


def read_history(episodes: Iterable[Episode]) -> History:
    runs = []
    count = running = without_results = 0
    for episode in episodes:
        count += 1
        if episode.status == "running":
            running += 1
        elif all(result is None for result in results_of(episode.attempts)):
            without_results += 1
        elif run := run_of(episode):
            runs.append(run)
    return History(tuple(runs), count, running, without_results)


def run_of(episode: Episode) -> Run | None:
    results = results_of(episode.attempts)
    recovered = True in results
    before_pass = results[: results.index(True)] if recovered else results
    positions = [index for index, result in enumerate(before_pass) if result is False]
    if not positions:
        return None
    failures = [episode.attempts[index] for index in positions]
    prefixes = (episode.attempts[: index + 1] for index in positions[:_LONGEST_REPLAY])
    states = StateRepeats()
    advised = any(attr.ADVISED_STOP in step.attributes for step in episode.steps if step.role == "episode")
    at_cap = episode.max_attempts is not None and episode.attempt_count >= episode.max_attempts
    return Run(
        agent=episode.agent,
        variant=episode.variant,
        task=episode.task or episode.id,
        recovered=recovered,
        features=tuple(features_after(failures)),
        usage=tuple(attempt.usage for attempt in failures),
        default_stops=tuple(
            count for count, prefix in enumerate(prefixes, 1) if default_rule(prefix, states)
        ),
        cut_short=advised and not recovered and not at_cap,
        max_attempts=episode.max_attempts,
    )


def split_by_task(runs: Iterable[Run], folds: int, seed: str) -> list[tuple[list[Run], list[Run]]]:
    """For each fold, the runs to learn from and those held out. A task is never on both sides."""
    runs = list(runs)
    tasks = sorted({run.task for run in runs}, key=lambda task: digest(f"{seed}/{task}"))
    fold_of = {task: position % folds for position, task in enumerate(tasks)}
    return [
        (
            [run for run in runs if fold_of[run.task] != fold],
            [run for run in runs if fold_of[run.task] == fold],
        )
        for fold in range(folds)
    ]

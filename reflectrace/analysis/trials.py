"""What a trial across many episodes showed. Each episode is one pair: its changed forks against its unchanged ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, fsum, lcm
from statistics import fmean
from typing import Literal

from reflectrace.analysis.intervals import Z_95, Sums, paired_rates
from reflectrace.core import attributes as attr
from reflectrace.core.display import ShownInNotebooks
from reflectrace.model import Episode

Conclusion = Literal["helps", "hurts", "unclear"]
# `early_end`: the critic is code that is not recorded, and the loop ended before its last attempt.
Judge = Literal["outcome", "critic", "early_end"]

# How often a change that does nothing may be said to help.
ERROR_RATE = 0.05
# With fewer episodes, not even all of them passing against none is that rare.
FEWEST_EPISODES = 5
# With this, a trial of the size that we advise finds a real difference four times in five.
_Z_80 = 0.8416
# Where the arms differ by less, the size is that which would show this much.
_LEAST_DIFFERENCE = 0.1


@dataclass(frozen=True, slots=True, kw_only=True)
class Fork:
    id: str
    # None where neither an outcome nor the critic says.
    passed: bool | None
    judged_by: Judge | None
    attempts: int
    cost_usd: float | None
    # Why it crashed, which counts as a failure.
    crash: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Pair:
    """One run of one episode, with the change and without, from the same step."""

    episode: str
    task: str | None
    at: str
    changed: Fork
    unchanged: Fork
    question: str | None = None

    @property
    def is_judged(self) -> bool:
        return self.changed.passed is not None and self.unchanged.passed is not None


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmTotals:
    """Counts are of forks, and `attempts` is their mean."""

    passed: int
    failed: int
    crashed: int
    rate: float | None
    attempts: float | None
    cost_usd: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Effect:
    """The change's effect on a set of episodes. A pair with a fork that cannot be judged is in neither arm."""

    episodes: int
    changed: ArmTotals
    unchanged: ArmTotals
    # The mean, over episodes, of the changed pass rate less the unchanged one, and its 95% interval.
    difference: float | None
    interval: tuple[float, float] | None
    conclusion: Conclusion
    # Episodes that passed more often with the change than without, and less often.
    better: int
    worse: int
    # For `unclear`: about how many episodes, in all, would settle it.
    episodes_needed: int | None
    pairs: tuple[Pair, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class LeftOut:
    episode: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TrialResult(Effect, ShownInNotebooks):
    """The effect on the chosen episodes. `had_passed` is that on a sample of those that had passed."""

    change: str
    had_passed: Effect | None
    left_out: tuple[LeftOut, ...]
    # Of every live request, also in forks that were left out or cut short. With `cost_partial`, a lower bound.
    cost_usd: float | None
    cost_partial: bool
    # Why it ended early, if it did. The same trial then goes on from there.
    stopped: str | None
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Outlook:
    """What a trial is about to do."""

    change: str
    episodes: int
    had_passed: int
    runs: int
    forks: int
    # By what the recordings cost from the point of each fork on. With `cost_partial`, some have no price.
    cost_usd: float | None
    cost_partial: bool
    # The same from attempt 1, where edited code may have to start there.
    cost_from_start_usd: float | None
    live_tools: tuple[str, ...]
    writes_memory: bool
    # How many episodes run without their script, and the whole commands that are or may be run.
    alone: int
    commands: tuple[str, ...]
    left_out: tuple[LeftOut, ...]
    # Of an earlier trial of this change that did not end.
    forks_done: int
    spent_usd: float
    notes: tuple[str, ...]


def result_of(episode: Episode) -> tuple[bool | None, Judge | None]:
    """By its last judged attempt. An outcome counts before a review, since a changed critic may only be kinder."""
    # The agent may have returned an earlier draft than its last.
    if graded := [step for step in episode.steps if {attr.OF_RESULT, attr.CORRECT} <= step.attributes.keys()]:
        return max(graded, key=lambda step: step.start_ns).attributes[attr.CORRECT], "outcome"
    for attempt in reversed(episode.attempts):
        if attempt.correct is not None:
            return attempt.correct, "outcome"
        # A critique whose verdict cannot be read leaves the result unknown: an earlier rejection says nothing of it.
        if attempt.passed is not None or attempt.critiques:
            return attempt.passed, None if attempt.passed is None else "critic"
    return None, None


def effect_of(pairs: Sequence[Pair]) -> Effect:
    judged = [pair for pair in pairs if pair.is_judged]
    gains: defaultdict[str, list[int]] = defaultdict(list)
    for pair in judged:
        gains[pair.episode].append(bool(pair.changed.passed) - bool(pair.unchanged.passed))
    differences = [Fraction(sum(runs), len(runs)) for runs in gains.values()]
    conclusion, interval = concluded(differences, len(judged) / (len(gains) or 1))
    return Effect(
        episodes=len(gains),
        changed=_totals([pair.changed for pair in judged]),
        unchanged=_totals([pair.unchanged for pair in judged]),
        difference=float(sum(differences) / len(differences)) if differences else None,
        interval=interval,
        conclusion=conclusion,
        better=sum(difference > 0 for difference in differences),
        worse=sum(difference < 0 for difference in differences),
        episodes_needed=_episodes_needed(differences) if differences and conclusion == "unclear" else None,
        pairs=tuple(pairs),
    )


def concluded(differences: Sequence[Fraction], runs: float) -> tuple[Conclusion, tuple[float, float] | None]:
    """From each episode's difference. Runs of one episode resemble each other, so they are never counted apart.

    Both the interval and an exact test must rule out chance. The test is what holds the error rate at every size.
    """
    total, squares = float(sum(differences)), float(sum(each * each for each in differences))
    estimate = paired_rates(Sums(n=len(differences), x=total, xx=squares), runs)
    if estimate is None or estimate.low is None or estimate.high is None:
        return "unclear", None
    if estimate.sign and _chance_of_as_much(differences) <= ERROR_RATE:
        return "helps" if estimate.sign > 0 else "hurts", (estimate.low, estimate.high)
    return "unclear", (min(estimate.low, 0.0), max(estimate.high, 0.0))


def _chance_of_as_much(differences: Sequence[Fraction]) -> float:
    """Of a sum as far to the same side, if each episode's difference could as well have had the other sign."""
    unit = lcm(*(difference.denominator for difference in differences))
    whole = [int(difference * unit) for difference in differences if difference]
    ways = Counter({0: 1})
    for size in whole:
        ways, before = Counter(), ways
        for total, count in before.items():
            ways[total + size] += count
            ways[total - size] += count
    return sum(count for total, count in ways.items() if total >= abs(sum(whole))) / ways.total()


def _episodes_needed(differences: Sequence[Fraction]) -> int:
    # As in the interval, one made-up episode that flips each way keeps the spread from being 0.
    size, total = len(differences) + 2, float(sum(differences))
    variance = (float(sum(each * each for each in differences)) + 2) / size - (total / size) ** 2
    difference = max(abs(total) / len(differences), _LEAST_DIFFERENCE)
    needed = max(ceil(variance * ((Z_95 + _Z_80) / difference) ** 2), len(differences) + 1, FEWEST_EPISODES)
    step = 1 if needed < 20 else 10 if needed < 200 else 50
    return ceil(needed / step) * step


def _totals(forks: Sequence[Fork]) -> ArmTotals:
    passed, costs = sum(bool(fork.passed) for fork in forks), [fork.cost_usd for fork in forks]
    return ArmTotals(
        passed=passed,
        failed=len(forks) - passed,
        crashed=sum(fork.crash is not None for fork in forks),
        rate=passed / len(forks) if forks else None,
        attempts=fmean(fork.attempts for fork in forks) if forks else None,
        cost_usd=None if None in costs else fsum(filter(None, costs)),
    )

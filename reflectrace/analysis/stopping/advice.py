"""Advice on a running episode, from its attempts so far. It is a forecast, and is sometimes wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reflectrace.analysis.loop.repeats import StateRepeats
from reflectrace.analysis.stopping.features import FeatureCounter, Features, results_of
from reflectrace.analysis.stopping.policy import AgentPolicy, Policy
from reflectrace.analysis.stopping.rules import default_rule, out_of_patience
from reflectrace.model import Attempt, Usage
from reflectrace.text.phrases import counted, money


@dataclass(frozen=True, slots=True)
class Advice:
    """Truthy when the loop should stop. `reason` says why, or why not."""

    stop: bool
    reason: str

    def __bool__(self) -> bool:
        return self.stop


@dataclass(frozen=True, slots=True)
class Comparisons:
    """Kept between two pieces of advice on one episode, it spares comparing the earlier attempts again."""

    states: StateRepeats = field(default_factory=StateRepeats)
    features: FeatureCounter = field(default_factory=FeatureCounter)


def advise(
    attempts: Sequence[Attempt],
    *,
    agent: str | None,
    variant: str | None,
    usage: Usage,
    max_attempts: int | None = None,
    policy: Policy | None = None,
    patience: int | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    comparisons: Comparisons | None = None,
) -> Advice:
    """Stop at a pass or at any limit. Otherwise the policy decides or, without one, the default rule.

    `patience`, if given, replaces the default rule.
    """
    attempts = _without_empty_end(attempts)
    results = results_of(attempts)
    limit = (
        _passed(attempts, results)
        or _over_budget(usage, max_tokens, max_cost)
        or _at_cap(attempts, max_attempts)
    )
    if limit:
        return Advice(True, limit)

    # A loop that continued after a pass is working on something else, so judge only what came after it.
    start = len(results) - results[::-1].index(True) if True in results else 0
    comparisons = comparisons or Comparisons()
    attempts, results = attempts[start:], results[start:]
    if patience is not None and (reason := out_of_patience(attempts, max(1, patience), comparisons.states)):
        return Advice(True, f"{reason}, and patience is {patience}.")

    failures = [attempt for attempt, result in zip(attempts, results, strict=True) if result is False]
    learned = policy.agents.get(agent) if policy else None
    caveats = _unchecked_limits(usage, max_tokens, max_cost)
    if policy and learned and failures:
        features = comparisons.features.after(failures)[-1]
        forecast = _forecast(learned, variant, features, policy.threshold(learned))
        # Beyond the longest loop in the history the forecast is a guess, so the default rule may stop the loop too.
        if forecast or len(failures) <= learned.most_failures:
            return forecast if forecast else Advice(False, forecast.reason + caveats)

    unknown = " The policy does not know this agent." if policy and not learned else ""
    if patience is None and (reason := default_rule(attempts, comparisons.states)):
        return Advice(True, f"{reason}.{unknown}")
    if not attempts:
        return Advice(False, f"There is no attempt to judge yet.{unknown}{caveats}")
    return Advice(False, f"There is too little evidence that the loop is stuck.{unknown}{caveats}")


def _is_reviewed(attempt: Attempt) -> bool:
    known = (attempt.result, attempt.score, attempt.feedback)
    return bool(attempt.critiques) or any(part is not None for part in known)


def _without_empty_end(attempts: Sequence[Attempt]) -> Sequence[Attempt]:
    """An attempt that has only just begun tells nothing."""
    end = len(attempts)
    while end and attempts[end - 1].output is None and not _is_reviewed(attempts[end - 1]):
        end -= 1
    return attempts[:end]


def _passed(attempts: Sequence[Attempt], results: Sequence[bool | None]) -> str | None:
    if not results or not results[-1]:
        return None
    return f"Attempt {attempts[-1].index} {'passed' if attempts[-1].passed else 'was correct'}."


def _over_budget(usage: Usage, max_tokens: int | None, max_cost: float | None) -> str | None:
    if max_tokens is not None and usage.tokens is not None and usage.tokens >= max_tokens:
        return f"The episode has used {usage.tokens:,} tokens, and max_tokens is {max_tokens:,}."
    if max_cost is not None and usage.cost_usd is not None and usage.cost_usd >= max_cost:
        spent, limit = money(usage.cost_usd, exact=True), money(max_cost, exact=True)
        return f"The episode has cost {spent}, and max_cost is {limit}."
    return None


def _unchecked_limits(usage: Usage, max_tokens: int | None, max_cost: float | None) -> str:
    note = ""
    if max_tokens is not None and usage.tokens is None:
        note += " max_tokens cannot be checked, since no tokens were counted."
    if max_cost is not None and usage.cost_usd is None:
        note += " max_cost cannot be checked, since no cost is known."
    return note


def _at_cap(attempts: Sequence[Attempt], max_attempts: int | None) -> str | None:
    """In a loop that reviews its drafts, the last draft gets its review first."""
    if not max_attempts or not attempts or attempts[-1].index < max_attempts:
        return None
    done = next(filter(_is_reviewed, reversed(attempts)), attempts[-1]).index
    return f"Attempt {done} is done, and max_attempts is {max_attempts}." if done >= max_attempts else None


def _forecast(learned: AgentPolicy, variant: str | None, features: Features, stop_below: float) -> Advice:
    chance = learned.chance(variant, features)
    seen = counted(features.failures, "failed attempt")
    if features.repeated_outputs:
        seen += f", {features.repeated_outputs} of them with a repeated output"
    return Advice(
        chance < stop_below,
        f"After {seen}, this agent's history gives the next attempt a {chance:.2%} chance to pass,"
        f" and the policy stops below {stop_below:.2%}.",
    )

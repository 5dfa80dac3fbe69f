"""Advice on a running episode, from its attempts so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from reflectrace.analysis.similarity import same_text
from reflectrace.analysis.stopping.policy import Policy
from reflectrace.model import Attempt, Usage


@dataclass(frozen=True, slots=True)
class Advice:
    """Truthy when the loop should stop. `reason` says why, or why not."""

    stop: bool
    reason: str

    def __bool__(self) -> bool:
        return self.stop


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
) -> Advice:
    if max_tokens is not None and (usage.tokens or 0) >= max_tokens:
        return Advice(True, f"The episode has used {usage.tokens:,} tokens, and the limit is {max_tokens:,}.")
    if max_cost is not None and (usage.cost_usd or 0) >= max_cost:
        return Advice(True, f"The episode has reached its limit of ${max_cost:g}.")
    if policy and len(attempts) >= policy.caps.get(agent, len(attempts) + 1):
        return Advice(True, "This agent rarely passes after so many attempts.")
    if len(attempts) >= 3 and all(same_text(one.output, attempts[-1].output) for one in attempts[-3:]):
        return Advice(True, "The last 3 attempts gave the same output.")
    return Advice(False, "Nothing shows that the loop is stuck.")

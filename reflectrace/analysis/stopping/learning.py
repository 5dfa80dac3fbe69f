"""Learn a policy: forecast each retry's chance to pass, then find how low a chance is worth giving up on."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from reflectrace.analysis.stopping.features import PLAIN_TERMS, TERMS, Features
from reflectrace.analysis.stopping.history import Run, split_by_task
from reflectrace.analysis.stopping.policy import AgentPolicy, Forecast, Policy, Weights
from reflectrace.analysis.stopping.regression import Cell, Group, fit
from reflectrace.analysis.stopping.thresholds import Losses, thresholds

# One agent's habits do not carry over to another, so with fewer retried episodes it keeps the default rule.
FEWEST_RUNS = 10
# The threshold is set on forecasts for tasks that were held out, a fifth at a time.
THRESHOLD_FOLDS = 5
# Estimate at most this many of the retries that our advice prevented. Later ones add almost nothing.
_MOST_UNSEEN = 50
# What did not happen in n tries has a chance below 3 / n, with 95% confidence.
_RULE_OF_THREE = 3
_WEIGHT_DIGITS = 3

Agents = Mapping[str | None, AgentPolicy]
_Label = tuple[str | None, str | None]


@dataclass(frozen=True, slots=True)
class Learned:
    agents: Agents
    losses: Mapping[str | None, Losses]

    def policy(self, max_loss: float) -> Policy:
        common, own = thresholds(self.losses, max_loss)
        agents = {
            name: replace(agent, stop_below=_rounded(own[name])) if name in own else agent
            for name, agent in self.agents.items()
        }
        return Policy(max_loss, _rounded(common), agents)


def learn(runs: Sequence[Run]) -> Learned:
    retried = Counter(run.agent for run in runs if run.retried_after)
    runs = [run for run in runs if retried[run.agent] >= FEWEST_RUNS]
    agents = _forecasts(runs)
    folds = split_by_task(runs, THRESHOLD_FOLDS, "threshold")
    losses = {name: Losses() for name in agents}
    for rest, held in folds:
        for agent, level, expected, counted in _retries(_forecasts(rest), held):
            losses[agent].expected[level] += expected
            losses[agent].counted[level] += counted
    for agent, level, _, counted in _retries(agents, runs):
        losses[agent].in_sample[level] += counted
    return Learned(agents, losses)


def _retries(agents: Agents, runs: Sequence[Run]) -> Iterator[tuple[str | None, float, float, float]]:
    """For each retry: its agent, the lowest forecast up to it, and the passes expected of it and counted."""
    chance_after = cache(lambda agent, variant, features: agents[agent].chance(variant, features))
    for run in (run for run in runs if run.agent in agents):
        level = 1.0
        for features in run.retried_after:
            chance = chance_after(run.agent, run.variant, features)
            level = min(level, chance)
            yield run.agent, level, chance, run.recovered and features is run.features[-1]
        # Without these, each policy would hide its own losses from the next, which would stop sooner still.
        still_failing = 1.0
        for features in _unseen_retries(run, agents[run.agent].most_failures):
            chance = chance_after(run.agent, run.variant, features)
            level = min(level, chance)
            yield run.agent, level, still_failing * chance, still_failing * chance
            still_failing *= 1 - chance


def _unseen_retries(run: Run, most_failures: int) -> Iterator[Features]:
    """The features before each retry that our advice prevented, had the run gone on repeating at its own rate."""
    if not run.cut_short:
        return
    failures, outputs, feedback, crashed = run.features[-1]
    last = run.max_attempts - 1 if run.max_attempts else most_failures
    for later in range(failures, min(last, failures + _MOST_UNSEEN) + 1):
        growth = (later - 1) / max(1, failures - 1)
        yield Features(later, round(outputs * growth), feedback and round(feedback * growth), crashed)


def _forecasts(runs: Sequence[Run]) -> Agents:
    tries: defaultdict[_Label, Counter[Features]] = defaultdict(Counter)
    passes: defaultdict[_Label, Counter[Features]] = defaultdict(Counter)
    for run in runs:
        tries[run.agent, run.variant].update(run.retried_after)
        passes[run.agent, run.variant][run.features[-1]] += run.recovered
    plain, with_feedback = (_fitted(tries, passes, feedback=feedback) for feedback in (False, True))

    agents = {}
    for name, agent in plain.members.items():
        seen = [features for variant in agent.members for features in tries[name, variant]]
        repeats = any(features.repeated_outputs for features in seen)
        extended = with_feedback.members.get(name)
        agents[name] = AgentPolicy(
            max(features.failures for features in seen),
            _forecast(agent, extended, repeats=repeats),
            {
                variant: _forecast(group, extended and extended.members.get(variant), repeats=repeats)
                for variant, group in agent.members.items()
            },
            *_late_bound([(tries[name, variant], passes[name, variant]) for variant in agent.members]),
        )
    return agents


def _late_bound(variants: Sequence[tuple[Counter[Features], Counter[Features]]]) -> tuple[int, float]:
    """The most failures that were followed by a pass, and how likely a pass can be after more."""
    latest = max((features.failures for _, passes in variants for features in +passes), default=0)
    later = sum(
        count for tries, _ in variants for features, count in tries.items() if features.failures > latest
    )
    return latest, _rounded(_RULE_OF_THREE / max(later, _RULE_OF_THREE))


def _rounded(chance: float) -> float:
    return float(f"{chance:.4g}")


def _fitted(
    tries: Mapping[_Label, Counter[Features]], passes: Mapping[_Label, Counter[Features]], *, feedback: bool
) -> Group:
    variants: defaultdict[str | None, dict[str | None, Group]] = defaultdict(dict)
    for agent, variant in sorted(tries, key=repr):
        tried, passed = Counter[tuple[float, ...]](), Counter[tuple[float, ...]]()
        for features, count in tries[agent, variant].items():
            if not feedback or features.repeated_feedback is not None:
                terms = features.terms(feedback=feedback)
                tried[terms] += count
                passed[terms] += passes[agent, variant][features]
        if tried:
            variants[agent][variant] = Group([Cell(key, tried[key], passed[key]) for key in sorted(tried)])
    root = Group(members={agent: Group(members=members) for agent, members in variants.items()})
    fit(root, len(TERMS if feedback else PLAIN_TERMS))
    return root


def _forecast(plain: Group, feedback_model: Group | None, *, repeats: bool) -> Forecast:
    def kept(group: Group) -> Weights:
        # Where an agent never repeated an output, that weight would be other agents' alone.
        return tuple(
            round(weight, _WEIGHT_DIGITS) if repeats or term != "repeated_outputs" else 0.0
            for term, weight in zip(TERMS, group.weights, strict=False)
        )

    return Forecast(kept(plain), kept(feedback_model) if feedback_model else None)

"""Learn a policy from a history, and measure on held-out tasks what the whole of that learning is worth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil

from reflectrace.analysis.stopping.history import History, Run, split_by_task
from reflectrace.analysis.stopping.learning import FEWEST_RUNS, learn
from reflectrace.analysis.stopping.policy import Policy
from reflectrace.analysis.stopping.tradeoff import Stop, TradeOff, best_cap, policy_stop, trade_off
from reflectrace.core.errors import ReflectraceError

# Each policy that is measured has learned from nine tenths of the tasks, so it is close to the one written.
FOLDS = 10


@dataclass(frozen=True, slots=True)
class Tuning:
    history: History
    # With too little history it knows no agent, and `shortfall` says what is missing.
    policy: Policy
    shortfall: str | None
    default_rule: TradeOff
    cap: int | None
    capped: TradeOff | None
    # Cross-validated, by limit: the one asked for, and a stricter and a looser one to compare it with.
    by_limit: Mapping[float, TradeOff]
    by_agent: Mapping[str | None, TradeOff]


def tune(history: History, max_loss: float) -> Tuning:
    check_limit(max_loss)
    runs = history.runs
    default = trade_off((run, run.default_stop) for run in runs)
    cap = best_cap(runs, max_loss) if default.recoveries_lost else None
    capped = trade_off((run, cap) for run in runs) if cap else None
    if shortfall := shortfall_of(runs, max_loss):
        return Tuning(history, Policy(max_loss, 0.0, {}), shortfall, default, cap, capped, {}, {})

    candidates = (max_loss / 2, max_loss, max_loss * 2)
    limits = [limit for limit in candidates if limit < 1 and not shortfall_of(runs, limit)]
    stops = held_out_stops(runs, limits)
    by_agent: dict[str | None, list[Stop]] = {}
    for stop in stops[max_loss]:
        by_agent.setdefault(stop[0].agent, []).append(stop)
    return Tuning(
        history,
        learn(runs).policy(max_loss),
        None,
        default,
        cap,
        capped,
        {limit: trade_off(stops[limit]) for limit in limits},
        {agent: trade_off(by_agent[agent]) for agent in sorted(by_agent, key=lambda name: name or "")},
    )


def check_limit(max_loss: float) -> None:
    if not 0 < max_loss < 1:
        raise ReflectraceError(
            f"--max-loss is a share above 0 and below 1, such as 0.05 for 5%, and cannot be {max_loss:g}."
        )


def held_out_stops(runs: Sequence[Run], limits: Sequence[float]) -> dict[float, list[Stop]]:
    """Where each run is stopped by a policy whose weights and threshold never saw its task."""
    stops: dict[float, list[Stop]] = {limit: [] for limit in limits}
    for rest, held in split_by_task(runs, FOLDS, seed="measure"):
        learned = learn(rest)
        for limit in limits:
            policy = learned.policy(limit)
            stops[limit].extend((run, policy_stop(policy, run)) for run in held)
    return stops


def shortfall_of(runs: Sequence[Run], max_loss: float) -> str | None:
    retried: dict[str | None, list[Run]] = {}
    for run in runs:
        if run.retried_after:
            retried.setdefault(run.agent, []).append(run)
    usable = [run for group in retried.values() if len(group) >= FEWEST_RUNS for run in group]
    if not usable:
        return f"no agent has {FEWEST_RUNS} episodes that failed and tried again"
    # With fewer, a single recovery is already more than the share that may be lost.
    recoveries, needed = sum(run.recovered for run in usable), ceil(min(1 / max_loss, 1e9))
    if recoveries < needed:
        return (
            f"a limit of {max_loss * 100:.3g}% needs {needed:,} episodes that passed after failing,"
            f" and the history has {recoveries:,}"
        )
    if (tasks := len({run.task for run in usable})) < FOLDS:
        return (
            f"testing on unseen tasks needs retries on {FOLDS} different tasks, and the history has {tasks}"
        )
    return None

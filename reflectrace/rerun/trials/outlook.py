"""What a trial is about to do, for its user to agree to."""

import shlex
from collections.abc import Sequence
from itertools import product

from reflectrace.analysis.trials import FEWEST_EPISODES, LeftOut, Outlook, result_of
from reflectrace.rerun.ledger import Ledger
from reflectrace.rerun.trials import caveats, costs
from reflectrace.rerun.trials.forks import key_of
from reflectrace.rerun.trials.subjects import Design, Subject

_TOO_FEW = (
    f"Fewer than {FEWEST_EPISODES} episodes can never show that a change helps. For one, use `fork --runs`."
)


def outlook_of(
    subjects: Sequence[Subject],
    left_out: Sequence[LeftOut],
    design: Design,
    runs: int,
    earlier: Ledger | None,
) -> Outlook:
    """`earlier` is the ledger of a trial of this change that did not end."""
    chosen = [subject for subject in subjects if not subject.had_passed]
    cost, from_start = (costs.likely_cost(subjects, runs, way=way) for way in (0, -1))
    last_ways, way = [subject.ways[-1] for subject in subjects], chosen[0].ways[0]
    commands = (shlex.join(runner.command) for way in last_ways for runner in (way.changed, way.unchanged))
    tools = {step.name for subject in subjects for step in subject.episode.steps if step.kind == "tool"}
    unchecked = [subject for subject in chosen if result_of(subject.episode)[1] != "outcome"]
    return Outlook(
        change=way.change.describe() or "with the edited code",
        episodes=len(chosen),
        had_passed=len(subjects) - len(chosen),
        runs=runs,
        forks=2 * runs * len(subjects),
        cost_usd=cost.cost_usd,
        cost_partial=cost.cost_partial,
        cost_from_start_usd=from_start.cost_usd if from_start.cost_usd != cost.cost_usd else None,
        live_tools=tuple(sorted(tools)),
        writes_memory=way.change.write_memory,
        alone=sum(subject.ways[0].changed.alone for subject in subjects),
        commands=tuple(dict.fromkeys(commands)),
        left_out=tuple(left_out),
        forks_done=_forks_done(subjects, runs, earlier) if earlier else 0,
        spent_usd=earlier.committed_usd() if earlier else 0.0,
        notes=(*caveats.kinder_critic(unchecked, design), *[_TOO_FEW] * (len(chosen) < FEWEST_EPISODES)),
    )


def _forks_done(subjects: Sequence[Subject], runs: int, ledger: Ledger) -> int:
    finished = ledger.finished()
    return sum(
        key_of(subject, way, run, arm) in finished
        for subject in subjects
        for way, run, arm in product(subject.ways, range(runs), ("changed", "unchanged"))
    )

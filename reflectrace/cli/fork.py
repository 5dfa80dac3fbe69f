from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reflectrace.cli.changes import with_changes
from reflectrace.cli.console import note, say, show, show_json
from reflectrace.cli.options import JsonOption, StoreOption, open_reader
from reflectrace.cli.rerunning import (
    AloneOption,
    AnnouncedRunner,
    CommandArgument,
    IgnoreOption,
    NetworkOption,
    OutputOption,
    SourceArgument,
    StrictOption,
)
from reflectrace.journal import location

if TYPE_CHECKING:
    from reflectrace.rerun.plan import Plan
    from reflectrace.rerun.trial import Arm, Trial


@with_changes
def run(
    name: SourceArgument,
    changes: dict[str, Any],
    command: CommandArgument = None,
    at: Annotated[
        str,
        typer.Option(
            metavar="STEP", help="Where to fork: an attempt (2), its step (2:critique), or a step's id."
        ),
    ] = "1",
    runs: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Fork N times with the change and N times without, and compare how often they pass.",
        ),
    ] = None,
    alone: AloneOption = False,
    show_output: OutputOption = False,
    ignore: IgnoreOption = None,
    allow_network: NetworkOption = False,
    strict: StrictOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Replay one episode up to a step, then go on with a change.

    From that step on, the agent asks real models and runs real tools.

    Examples:
      reflectrace fork last --at 2:critique --output "The date is wrong."
      reflectrace fork last --at 2 --drop-reflection --runs 10
    """
    from reflectrace.analysis.as_json import summary_json
    from reflectrace.render.episode.outline import evidence, verdict_line
    from reflectrace.rerun.plan import change_for
    from reflectrace.rerun.prepared import Prepared, warn_if_unapplied

    change = partial(change_for, at=at, **changes)
    rerun = Prepared(name, location.locate(store), ignore or (), allow_network, change, strict=strict)
    if runs:
        rerun.change_to_compare(runs)
    runner = AnnouncedRunner(
        rerun, command, alone=alone, show_output=show_output, keep_stdout=as_json or bool(runs)
    )
    origin, reports = rerun.origin.id[:8], []

    def fork(plan: "Plan") -> str:
        reports.append(report := runner.run(plan))
        if report.divergence or not report.episode_id:
            note(f"The fork of {origin} diverged. {report.divergence}")
            raise typer.Exit(1)
        warn_if_unapplied(report)
        return report.episode_id

    if runs:
        trial = rerun.compare(fork, runs)
        return show_json(asdict(trial)) if as_json else say(_trial_text(trial))
    note(rerun.announcement(1))
    new = fork(rerun.plan)
    episode = open_reader(store).episode(new)
    if as_json:
        return show_json(summary_json(episode) | asdict(reports[0].checked))
    say(str(reports[0].checked))
    if raised := next((step.error for step in episode.steps if step.role == "episode" and step.error), None):
        say(f"The fork raised {raised}")
    show([verdict_line(episode).append(": ").append(evidence(episode))])
    view = " --view prompt" if reports[0].checked.requests_edited else ""
    return say(f"The fork is episode {new[:8]}. Compare it with: reflectrace diff {origin} {new[:8]}{view}")


def _trial_text(trial: "Trial") -> str:
    from reflectrace.rerun.trial import FEWEST_RUNS
    from reflectrace.text.phrases import money

    def line(name: str, arm: "Arm") -> str:
        rate = (
            "no pass or fail"
            if arm.rate is None
            else f"{arm.passed} of {arm.passed + arm.failed} passed ({arm.rate:.0%})"
        )
        return f"{name:<10} {rate}   {' '.join(fork_id[:8] for fork_id in arm.episode_ids[:5])}"

    lines = [line("changed", trial.changed), line("unchanged", trial.unchanged)]
    if trial.difference is not None and trial.interval is not None:
        points, low, high = (100 * share for share in (trial.difference, *trial.interval))
        meaning = (
            "The change helps." if low > 0 else "The change hurts." if high < 0 else "That may be chance."
        )
        if low <= 0 <= high and len(trial.changed.episode_ids) < FEWEST_RUNS:
            meaning += f" Fewer than {FEWEST_RUNS} runs can never rule that out: raise --runs."
        spread = f"95% interval {low:+.0f} to {high:+.0f}, p = {trial.p_value:.2g}"
        lines.append(f"difference {points:+.0f} points ({spread}). {meaning}")
    return "\n".join(lines if trial.cost_usd is None else [*lines, f"cost       {money(trial.cost_usd)}"])

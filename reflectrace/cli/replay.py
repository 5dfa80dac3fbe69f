from dataclasses import asdict

import typer

from reflectrace.cli.console import say, show_json
from reflectrace.cli.options import JsonOption, StoreOption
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


def run(
    name: SourceArgument,
    command: CommandArgument = None,
    alone: AloneOption = False,
    show_output: OutputOption = False,
    ignore: IgnoreOption = None,
    allow_network: NetworkOption = False,
    strict: StrictOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Run an episode again offline, to check that the code still does the same.

    Models and tools are answered from the recording. Exits with 1 if the code
    makes other calls or gives another result.

    Example:
      reflectrace replay last
    """
    from reflectrace.rerun.prepared import Prepared

    rerun = Prepared(name, location.locate(store), ignore or (), allow_network, strict=strict)
    runner = AnnouncedRunner(rerun, command, alone=alone, show_output=show_output, keep_stdout=as_json)
    report, origin = runner.run(rerun.plan), rerun.origin.id
    new = report.episode_id or ""
    if as_json:
        show_json(
            {
                "origin": origin,
                "id": report.episode_id,
                "divergence": report.divergence,
                **asdict(report.checked),
            }
        )
    elif report.divergence:
        say(f"The replay of {origin[:8]} diverged. {report.divergence}")
        if report.episode_id:
            say(str(report.checked))
    else:
        say(f"The replay of {origin[:8]} {report.replay_outcome}: episode {new[:8]}.\n{report.checked}")
    if report.divergence:
        raise typer.Exit(1)

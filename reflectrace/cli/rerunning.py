"""What `replay` and `fork` share: their options, and what they say around the agent's process."""

import shlex
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reflectrace.cli.console import note

if TYPE_CHECKING:
    from reflectrace.rerun.plan import Plan
    from reflectrace.rerun.prepared import Prepared
    from reflectrace.rerun.report import Report

SourceArgument = Annotated[
    str, typer.Argument(metavar="EPISODE", help="The start of an episode's id, 'last', or an exported file.")
]
CommandArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="-- COMMAND", help="The command that runs the agent. Default: the one that was recorded."
    ),
]


def _running(name: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(f"--{name}", metavar=metavar, help=help, rich_help_panel="How the agent is run")


IgnoreOption = Annotated[
    list[str] | None,
    _running("ignore", "Ignore text that varies between runs, such as a date. Repeatable.", "REGEX"),
]
NetworkOption = Annotated[
    bool, _running("allow-network", "Let replayed steps use the network, except to ask a model.")
]
StrictOption = Annotated[
    bool, _running("strict", "Count new random ids and the current time as differences from the recording.")
]
AloneOption = Annotated[
    bool, _running("alone", "Call only the episode's function, without the rest of its script.")
]
OutputOption = Annotated[
    bool, _running("show-output", "Show all that the agent prints, and let it use the terminal.")
]

_LAST_LINES = 12


class AnnouncedRunner:
    """Says what is about to run, and after a run that never got to the episode, what may be the cause."""

    def __init__(
        self,
        rerun: "Prepared",
        command: list[str] | None,
        *,
        alone: bool,
        show_output: bool,
        keep_stdout: bool,
    ) -> None:
        from reflectrace.rerun.child_output import SHOWN_LINES

        self._runner = runner = rerun.runner(command, alone=alone)
        self._shown_lines, self._stdout = None if show_output else SHOWN_LINES, 2 if keep_stdout else 1
        self._offers_alone = not alone and runner.could_run_alone()
        if alone:
            note(f"Running episode {rerun.origin.id[:8]} alone, in {runner.folder}.")
            return
        if not command:
            note(f"Running, in {runner.folder}: {shlex.join(runner.command)}")
        offer = " --alone would call only this episode's function." if self._offers_alone else ""
        note(f"The whole command runs, with its side effects, such as the files that it writes.{offer}")

    def run(self, plan: "Plan") -> "Report":
        ran = self._runner.run(plan, shown_lines=self._shown_lines, stdout=self._stdout)
        if ran.output and (ran.exit_code or not ran.report.episode_id):
            note(
                "\n".join(
                    [f"Its output, which is in {ran.output}, ended with:", *ran.last_lines(_LAST_LINES)]
                )
            )
        elif ran.output and not self._shown_lines:
            ran.output.unlink()
        if self._offers_alone and not ran.report.episode_id and not ran.exit_code:
            note("If the script skips work that it has done already, try --alone.")
        # Of many runs, only the first shows its output.
        self._shown_lines = None if self._shown_lines is None else 0
        return ran.report

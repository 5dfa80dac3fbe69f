"""What `replay` and `fork` share: starting the agent's command, and reading its report."""

import os
import shlex
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reflectrace.cli.console import note
from reflectrace.core.errors import ReflectraceError

if TYPE_CHECKING:
    from reflectrace.rerun.plan import Plan
    from reflectrace.rerun.prepared import Prepared
    from reflectrace.rerun.report import Report

SourceArgument = Annotated[
    str, typer.Argument(metavar="EPISODE", help="The start of an id, 'last', or an exported file.")
]
CommandArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="-- COMMAND", help="What runs the agent. Default: what recorded it into this store."
    ),
]
IgnoreOption = Annotated[
    list[str] | None, typer.Option(metavar="PATTERN", help="Text that varies, such as a date. Repeatable.")
]
NetworkOption = Annotated[
    bool, typer.Option("--allow-network", help="Let replayed steps open connections other than to a model.")
]
StrictOption = Annotated[
    bool, typer.Option("--strict", help="Count fresh ids and the time of the run as differences.")
]


class Runner:
    def __init__(self, rerun: "Prepared", command: list[str] | None, *, keep_stdout: bool) -> None:
        from reflectrace.store.duckdb.reader import Reader

        self._rerun, self._keep_stdout = rerun, keep_stdout
        self._command, self._folder = command or [], None
        with closing(Reader(Path(rerun.plan.source))) as reader:
            launch = reader.launch(rerun.origin.id)
        self._same = launch is not None and (not command or command[1:] == launch.command[1:])
        if not command:
            if launch is None:
                raise ReflectraceError(
                    f"This store has no command of its own for episode {rerun.origin.id[:8]}:"
                    " add the one that runs the agent, as in `-- python agent.py`."
                )
            self._command, self._folder = launch.command, launch.folder
            note(f"Running, in {launch.folder}: {shlex.join(launch.command)}")

    def run(self, plan: "Plan") -> "Report":
        from reflectrace.rerun.keys import dummy_keys
        from reflectrace.rerun.plan import VARIABLE
        from reflectrace.rerun.report import Report, read_report
        from reflectrace.rerun.session import never_ran

        report_file = Path(str(plan.report))
        report_file.write_bytes(b"")
        environment = {
            **os.environ,
            # For a client that is made before reflectrace is imported.
            **dummy_keys(plan, self._rerun.origin),
            VARIABLE: replace(plan, same_command=self._same).as_json(),
            "REFLECTRACE_STORE": plan.store,
        }
        sys.stdout.flush()
        try:
            ran = subprocess.run(
                self._command, cwd=self._folder, env=environment, stdout=2 if self._keep_stdout else None
            )
        except OSError as error:
            raise ReflectraceError(f"Cannot run {shlex.join(self._command)}: {error.strerror}.") from None
        ending = f" The command exited with code {ran.returncode}." if ran.returncode else ""
        return read_report(report_file) or Report(None, never_ran(self._rerun.origin) + ending)

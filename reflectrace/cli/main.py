"""The `reflectrace` command. Exit codes: 0 done, 1 a check failed, 2 bad input."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from reflectrace import __version__
from reflectrace.cli import (
    check,
    compare,
    demo,
    diff,
    export,
    fork,
    import_,
    lessons,
    list_,
    mcp,
    prune,
    replay,
    report,
    run,
    salvage,
    serve,
    show,
    sql,
    status,
    trial,
    tune,
    ui,
    why,
)
from reflectrace.cli.command import Command, show_plainly
from reflectrace.cli.exits import run_and_exit
from reflectrace.cli.options import StoreOption
from reflectrace.journal import location

_HELP = ["-h", "--help"]

app = typer.Typer(pretty_exceptions_enable=False, context_settings={"help_option_names": _HELP})

# The headings of `--help`. A command is named after its module, without the `_` that avoids a Python name.
_COMMANDS = {
    "Record": (run, import_, serve),
    "Look": (ui, demo, list_, show, diff),
    "Understand": (why, report, compare, lessons, sql),
    "Try a fix": (trial, fork, tune),
    "Keep it fixed": (replay, check),
    "Use with other tools": (export, mcp),
    "Manage the store": (status, prune, salvage),
}
for heading, modules in _COMMANDS.items():
    for module in modules:
        name = module.__name__.rpartition(".")[2].removesuffix("_")
        # The options of `run` end where its command starts, so that `--` may be left out.
        settings = {"allow_interspersed_args": module is not run}
        app.command(name, cls=Command, rich_help_panel=heading, context_settings=settings)(module.run)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    store: StoreOption = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Find out why an agent that drafts, gets criticised and retries is stuck.

    reflectrace run -- python agent.py         record it, with no edit
    reflectrace                                look at its episodes in the UI
    reflectrace why                            find what the stuck ones share
    reflectrace trial --add-instruction TEXT   test a fix against a control

    An episode is one run of the agent's loop on one task.
    With no agent at hand, start with `reflectrace demo`.
    """
    if version:
        print(f"reflectrace {__version__}")
        raise typer.Exit
    if store is not None:
        os.environ["REFLECTRACE_STORE"] = location.url_of(store) or str(Path(store).absolute())
    if context.invoked_subcommand is None:
        ui.run()


def main() -> None:
    run_and_exit(_run)


def _command() -> Callable[..., object]:
    root = typer.main.get_command(app)
    for command in (root, *getattr(root, "commands", {}).values()):
        for parameter in command.get_params(typer.Context(command, help_option_names=_HELP)):
            show_plainly(parameter)
    return root


def _run() -> None:
    try:
        try:
            _command()(prog_name="reflectrace")
        finally:
            sys.stdout.flush()
    except (BrokenPipeError, SystemExit) as stop:
        # A reader such as `head` closed the pipe, which is no failure. Typer would make it exit code 1.
        if not isinstance(stop, BrokenPipeError) and not isinstance(stop.__context__, BrokenPipeError):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

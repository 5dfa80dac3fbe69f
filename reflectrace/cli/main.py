"""The `reflectrace` command. Exit codes: 0 done, 1 a check failed, 2 bad input."""

import gc
import io
import logging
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
    prune,
    replay,
    report,
    serve,
    show,
    sql,
    status,
    tune,
    ui,
)
from reflectrace.cli.console import note
from reflectrace.cli.options import StoreOption
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location

_INTERRUPTED = 130
_HELP = ["-h", "--help"]

app = typer.Typer(pretty_exceptions_enable=False, context_settings={"help_option_names": _HELP})

app.command("ui", rich_help_panel="Look")(ui.run)
app.command("demo", rich_help_panel="Look")(demo.run)
app.command("list", rich_help_panel="Look")(list_.run)
app.command("show", rich_help_panel="Look")(show.run)
app.command("diff", rich_help_panel="Look")(diff.run)
app.command("report", rich_help_panel="Judge many episodes")(report.run)
app.command("compare", rich_help_panel="Judge many episodes")(compare.run)
app.command("lessons", rich_help_panel="Judge many episodes")(lessons.run)
app.command("check", rich_help_panel="Judge many episodes")(check.run)
app.command("tune", rich_help_panel="Judge many episodes")(tune.run)
app.command("replay", rich_help_panel="Run again")(replay.run)
app.command("fork", rich_help_panel="Run again")(fork.run)
app.command("import", rich_help_panel="In and out")(import_.run)
app.command("export", rich_help_panel="In and out")(export.run)
app.command("serve", rich_help_panel="In and out")(serve.run)
app.command("sql", rich_help_panel="The store")(sql.run)
app.command("status", rich_help_panel="The store")(status.run)
app.command("prune", rich_help_panel="The store")(prune.run)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    store: StoreOption = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """See what each reflection of an agent changed, and where its loop got stuck. With no command, open the UI."""
    if version:
        print(f"reflectrace {__version__}")
        raise typer.Exit
    if store is not None:
        os.environ["REFLECTRACE_STORE"] = location.url_of(store) or str(Path(store).absolute())
    if context.invoked_subcommand is None:
        ui.run()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a pipe in a code page that has none of our marks.
            stream.reconfigure(encoding="utf-8", errors="replace")
    logging.basicConfig(format="%(message)s")
    for name in ("clickhouse_connect", "urllib3.connectionpool"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # we say what went wrong ourselves
    # Folds and exports build millions of small objects and no cycles; the default threshold costs them a fifth.
    gc.set_threshold(50_000)
    try:
        _run()
    except ReflectraceError as error:
        note(str(error))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except Exception as error:
        if os.environ.get("REFLECTRACE_STRICT") == "1":
            raise
        note(f"reflectrace failed with {type(error).__name__}: {error}. REFLECTRACE_STRICT=1 shows where.")
        sys.exit(2)


def _command() -> Callable[..., object]:
    root = typer.main.get_command(app)
    for command in (root, *getattr(root, "commands", {}).values()):
        # Typer would show `--json <bool>`, as if it took a value.
        for option in command.get_params(typer.Context(command, help_option_names=_HELP)):
            if getattr(option, "is_flag", False):
                option.metavar = ""
    return root


def _run() -> None:
    try:
        try:
            _command()(prog_name="reflectrace")
        finally:
            sys.stdout.flush()
    except (BrokenPipeError, SystemExit) as stop:
        # A reader such as `head` has had enough, which is no failure. Typer would make it exit code 1.
        if not isinstance(stop, BrokenPipeError) and not isinstance(stop.__context__, BrokenPipeError):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

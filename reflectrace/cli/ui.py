import sys
from typing import Annotated

import typer

from reflectrace.cli.options import StoreOption, open_reader
from reflectrace.errors import ReflectraceError
from reflectrace.store import location


def run(
    name: Annotated[
        str | None, typer.Argument(metavar="[EPISODE]", help="Open this episode, or 'last'.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Open the terminal UI."""
    if not has_terminal():
        raise ReflectraceError("The UI needs a terminal, and there is none here: try `reflectrace list`.")
    path = location.locate(store)
    # With no store yet, the UI says how to record one, and waits for it.
    reader = open_reader(store) if name or store or location.is_store(path) else None
    episode_id = reader.resolve(name) if reader and name else None

    from reflectrace_tui import run_ui

    run_ui(path, episode_id)


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()

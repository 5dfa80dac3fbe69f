import sys
from typing import Annotated

import typer

from reflectrace.cli.options import StoreOption, open_reader
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location


def run(
    name: Annotated[
        str | None,
        typer.Argument(metavar="EPISODE", help="Open at this episode: the start of its id, or 'last'."),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Open the terminal UI, as `reflectrace` alone does."""
    if not has_terminal():
        raise ReflectraceError("The UI needs a terminal, and there is none here: try `reflectrace list`.")
    place = location.url_of(store) or location.locate(store)
    # With no store yet, the UI says how to record one, and waits for it.
    needed = name or store or isinstance(place, str) or location.is_store(place)
    reader = open_reader(store) if needed else None
    episode_id = reader.resolve(name) if reader and name else None

    from reflectrace_tui import run_ui

    run_ui(place, episode_id)


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()

"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from reflectrace.cli.console import note, progress_bar
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.model import VERDICTS
from reflectrace.store.selection import Selection, build_selection, parse_time

if TYPE_CHECKING:
    from reflectrace.store.duckdb.reader import Reader
    from reflectrace.store.interface import EpisodeReader

Command: TypeAlias = Callable[..., None]

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="STORE",
        help="Where the traces are: a folder or a clickhouse:// URL."
        " Default: $REFLECTRACE_STORE, else the nearest .reflectrace/.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
EpisodeArgument = Annotated[
    str, typer.Argument(metavar="EPISODE", help="The start of an episode's id, or 'last'.")
]


def _mapping(name: str, metavar: str, help: str) -> Any:
    return typer.Option(
        f"--{name}", metavar=metavar, help=help, rich_help_panel="If the loop is read wrongly"
    )


KindOption = Annotated[
    list[str] | None,
    _mapping(
        "kind",
        "KIND=PATTERN",
        "Treat the functions or spans whose names match as this kind, as in critique='review*'."
        " KIND is episode, plan, generate, critique, reflect, tool or other. Repeatable.",
    ),
]
PassOption = Annotated[
    str | None, _mapping("pass", "REGEX", "A critique passes if its output matches this, and fails if not.")
]
PassAtOption = Annotated[float | None, _mapping("pass-at", "SCORE", "The lowest score that passes.")]


def open_reader(store: str | Path | None) -> "EpisodeReader":
    """The store, with all that agents have written so far."""
    from reflectrace.store import opening

    reader = opening.open_reader(store)
    _catch_up(reader)
    return reader


def open_selected(store: str | None, selection: Selection) -> tuple["EpisodeReader", Selection]:
    """The store, and the selection within its window."""
    reader = open_reader(store)
    return reader, within_window(reader, selection)


def within_window(reader: "EpisodeReader", selection: Selection) -> Selection:
    """Limit the selection to the store's default time window, if it has one, and tell the user."""
    if reader.window is None or selection.since or selection.ids:
        return selection
    note(f"Looking at the last {reader.window} of {reader.name}: --since goes further back.")
    return replace(selection, since=parse_time(reader.window))


def open_local(store: str | None, why: str) -> "Reader":
    """Open a local store, or fail with the sentence `why` if a ClickHouse URL was given."""
    from reflectrace.store.duckdb.reader import Reader

    if location.url_of(store):
        raise ReflectraceError(why)
    reader = Reader(location.locate(store))
    _catch_up(reader)
    return reader


def _catch_up(reader: "EpisodeReader") -> None:
    with progress_bar("Reading new traces") as advance:
        reader.refresh(advance)


def _filter(name: str, metavar: str, help: str) -> Any:
    return typer.Option(f"--{name}", metavar=metavar, help=help, rich_help_panel="Which episodes")


def _selection(
    agent: Annotated[str | None, _filter("agent", "NAME", "Of this agent.")] = None,
    variant: Annotated[str | None, _filter("variant", "NAME", "Of this variant of the agent.")] = None,
    task: Annotated[
        str | None, _filter("task", "TEXT", "Of this task, or else of tasks that contain this text.")
    ] = None,
    label: Annotated[list[str] | None, _filter("label", "NAME=VALUE", "With this label. Repeatable.")] = None,
    verdict: Annotated[
        list[str] | None,
        _filter("verdict", "VERDICT", f"{', '.join(VERDICTS)}, or stuck for any stuck one. Repeatable."),
    ] = None,
    finding: Annotated[
        list[str] | None, _filter("finding", "KIND", "With this finding, such as tool_loop. Repeatable.")
    ] = None,
    cause: Annotated[
        list[str] | None, _filter("cause", "ID", "With this cause, as `why` names it. Repeatable.")
    ] = None,
    since: Annotated[
        str | None, _filter("since", "TIME", "Newer than an age (2h, 7d) or a date (2026-03-01).")
    ] = None,
    search: Annotated[
        list[str] | None, _filter("search", "TEXT", "With this text in a prompt, output or task.")
    ] = None,
) -> Selection:
    return build_selection(
        agent=agent,
        variant=variant,
        task=task,
        labels=label or (),
        verdicts=verdict or (),
        findings=finding or (),
        causes=cause or (),
        since=since,
        search=search or (),
    )


def with_options(argument: str, gather: Callable[..., object]) -> Callable[[Command], Command]:
    """A decorator that gives a command the options of `gather`. It gets their result as `argument`."""
    shared = inspect.signature(gather).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathering(**options: Any) -> None:
            gathered = gather(**{name: options.pop(name) for name in shared})
            command(**{argument: gathered}, **options)

        combined = {**inspect.signature(command).parameters, **shared}
        del combined[argument]
        parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in combined.values()]
        gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return gathering

    return decorate


with_filters = with_options("selection", _selection)

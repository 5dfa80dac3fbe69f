from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from reflectrace.cli.console import note, show, show_json, stdout
from reflectrace.cli.options import JsonOption, StoreOption, open_selected, with_filters
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.render.selection import why_empty
from reflectrace.store.selection import Selection

if TYPE_CHECKING:
    from reflectrace.store.interface import EpisodeReader, Order


@with_filters
def run(
    selection: Selection,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many to show; 0 means all.")] = 50,
    loose: Annotated[
        bool, typer.Option("--loose", help="List the steps that ran outside any episode.")
    ] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """List episodes with their verdicts and cost, newest first.

    Give the start of an id to `show`, `diff` or `why` to see more.

    Example:
      reflectrace list --verdict stuck --since 7d
    """
    if loose and location.url_of(store):
        raise ReflectraceError("--loose needs a local store: in ClickHouse, only episodes are listed.")
    reader, selection = open_selected(store, selection)
    print_list(reader, replace(selection, loose=loose), limit, as_json=as_json)


def print_list(
    reader: "EpisodeReader", selection: Selection, limit: int, order: "Order" = "newest", *, as_json: bool
) -> None:
    from reflectrace.analysis.as_json import summary_json
    from reflectrace.render.episode.listing import episode_table, totals_line

    episodes, totals = reader.summaries(selection, order, limit or None), reader.totals(selection)
    if as_json:
        show_json([summary_json(episode) for episode in episodes])
    elif episodes:
        console = stdout()
        show(episode_table(episodes, console.width), console)
    figures = totals_line(totals)
    if not episodes:
        note("No step that matches ran outside an episode." if selection.loose else why_empty(reader))
    elif len(episodes) < totals.episodes:
        note(f"{figures}. These are the newest {len(episodes):,}; --limit 0 shows all.")
    elif not (as_json or selection.loose):
        note(figures)

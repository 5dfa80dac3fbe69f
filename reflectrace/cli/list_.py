from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from reflectrace.cli.console import note, show, show_json, stdout
from reflectrace.cli.options import JsonOption, StoreOption, open_reader, with_filters
from reflectrace.store import location

if TYPE_CHECKING:
    from reflectrace.store.reader import Order, Reader
    from reflectrace.store.selection import Selection


@with_filters
def run(
    selection: "Selection",
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many to show; 0 means all.")] = 50,
    loose: Annotated[
        bool, typer.Option("--loose", help="List the steps that ran outside any episode.")
    ] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """List episodes, newest first, with their verdicts, attempts, tokens and cost."""
    print_list(open_reader(store), replace(selection, loose=loose), limit, as_json=as_json)


def print_list(
    reader: "Reader", selection: "Selection", limit: int, order: "Order" = "newest", *, as_json: bool
) -> None:
    from reflectrace.as_json import summary_json
    from reflectrace.render.listing import episode_table, totals_line

    episodes, totals = reader.summaries(selection, order, limit or None), reader.totals(selection)
    if as_json:
        show_json([summary_json(episode) for episode in episodes])
    elif episodes:
        console = stdout()
        show(episode_table(episodes, console.width), console)
    more = (
        f". These are the newest {len(episodes):,}; --limit 0 shows all."
        if len(episodes) < totals.episodes
        else ""
    )
    if not episodes:
        note(why_empty(reader))
    elif more or not (as_json or selection.loose):
        note(totals_line(totals) + more)


def why_empty(reader: "Reader") -> str:
    from reflectrace.store.selection import Selection

    if reader.totals(Selection()).episodes:
        return "No episode matches these filters."
    loose = " It has steps outside any episode: `reflectrace list --loose`." * bool(
        reader.totals(Selection(loose=True)).spans
    )
    return f"The store at {reader.path} has no episodes yet. {location.HOW_TO_RECORD}{loose}"

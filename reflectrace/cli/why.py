from dataclasses import asdict
from typing import Annotated

import typer

from reflectrace.cli.console import note, show_json
from reflectrace.cli.documents import print_document, scope_of, why_none_finished
from reflectrace.cli.options import JsonOption, StoreOption, open_selected, with_filters
from reflectrace.store.selection import Selection


@with_filters
def run(
    selection: Selection,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many causes to show for each agent; 0 means all.")
    ] = 5,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Say why loops get stuck: what sets them apart from those that recovered, with quotes and what to try."""
    from reflectrace.render.report.causes import cause_sections
    from reflectrace.store import reports

    reader, selection = open_selected(store, selection)
    found = reports.causes(reader, selection, limit or None)
    if as_json:
        show_json(asdict(found))
    if not found.agents:
        note(why_none_finished(reader, selection))
    elif not as_json:
        print_document(cause_sections(found, scope_of(selection)), None, None)

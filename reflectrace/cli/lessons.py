from dataclasses import asdict
from typing import Annotated

import typer

from reflectrace.cli.console import note, say, show_json
from reflectrace.cli.documents import print_document
from reflectrace.cli.options import JsonOption, StoreOption, open_selected, with_filters
from reflectrace.render.selection import scope_of, why_none_finished
from reflectrace.store.selection import Selection


@with_filters
def run(
    selection: Selection,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many to show; 0 means all.")] = 20,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """List the lessons in the agent's memory, and which to delete."""
    from reflectrace.render.report.lessons import lesson_sections
    from reflectrace.store import reports

    reader, selection = open_selected(store, selection)
    found = reports.lessons(reader, selection, limit or None)
    if as_json:
        show_json(asdict(found))
    if not reader.totals(selection).episodes:
        note(why_none_finished(reader, selection))
    elif not as_json and found.count:
        print_document(lesson_sections(found, scope_of(selection)), None, None)
    elif not as_json:
        say(found.summary[0])

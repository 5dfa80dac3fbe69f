from dataclasses import asdict
from typing import Annotated

import typer

from reflectrace.cli.documents import FormatOption, OutputOption, chosen_format, print_document
from reflectrace.cli.options import JsonOption, StoreOption, open_selected, with_filters
from reflectrace.render.selection import scope_of
from reflectrace.store.selection import Selection


@with_filters
def run(
    selection: Selection,
    a: Annotated[
        str, typer.Argument(metavar="A", help="The variant to compare against, such as plain retries.")
    ],
    b: Annotated[str, typer.Argument(metavar="B", help="The new variant. Differences are B minus A.")],
    form: FormatOption = None,
    output: OutputOption = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Compare two variants of an agent, task by task.

    It shows pass rate, score, attempts, cost and latency. A variant gets its
    name when it is recorded, as with `reflectrace run --variant NAME`.

    Example:
      reflectrace compare plain-retry feedback
    """
    from reflectrace.render.report.compare import comparison_sections
    from reflectrace.store import reports

    form = chosen_format(form, as_json, output)
    reader, selection = open_selected(store, selection)
    found = reports.compare(reader, selection, a, b)
    print_document(comparison_sections(found, scope_of(selection)), asdict(found), form, output)

from dataclasses import asdict
from typing import Annotated

import typer

from reflectrace.cli.console import note
from reflectrace.cli.documents import Format, FormatOption, OutputOption, chosen_format, print_document
from reflectrace.cli.options import JsonOption, StoreOption, open_selected, with_filters
from reflectrace.render.selection import scope_of, why_none_finished
from reflectrace.store.selection import Selection


@with_filters
def run(
    selection: Selection,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Group by agent, variant, model, day or label:NAME. Repeatable."),
    ] = None,
    latency_budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Show the share of episodes that took no longer.")
    ] = None,
    form: FormatOption = None,
    output: OutputOption = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Show whether retries pay: what each attempt gains and costs.

    It also shows where loops get stuck, and how often the critic is right.

    Example:
      reflectrace report --by variant -o report.html
    """
    from reflectrace.render.report.attempts import stuck_diff
    from reflectrace.render.report.sections import report_sections
    from reflectrace.store import reports

    form = chosen_format(form, as_json, output)
    reader, selection = open_selected(store, selection)
    keys = [key.strip() for given in by or () for key in given.split(",")]
    report = reports.report(reader, selection, keys, latency_budget)
    if not report.episodes:
        note(why_none_finished(reader, selection))
        if form is None:
            return
    report = reports.with_causes(report, reader, selection)
    cases = report.costliest_stuck if form is Format.html else ()
    diffs = [diff for case in cases if (diff := stuck_diff(reader.episode(case.id)))]
    print_document(report_sections(report, scope_of(selection), diffs), asdict(report), form, output)

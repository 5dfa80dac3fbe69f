from dataclasses import asdict
from typing import Annotated

import typer

from reflectrace.cli.console import note, show, show_json, stdout
from reflectrace.cli.documents import print_document
from reflectrace.cli.options import JsonOption, StoreOption, open_reader, open_selected, with_filters
from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode
from reflectrace.render.selection import scope_of, why_none_finished
from reflectrace.store.selection import Selection


@with_filters
def run(
    selection: Selection,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[EPISODE]", help="Explain this episode alone: the start of its id, or 'last'."
        ),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many causes to show for each agent; 0 means all.")
    ] = 5,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Say why loops get stuck: what sets them apart from those that recovered, with quotes and what to try."""
    from reflectrace.render.report.causes import cause_sections
    from reflectrace.store import reports

    if name is not None:
        if selection != Selection():
            raise ReflectraceError("Give either an episode or filters, not both.")
        _explain(open_reader(store).episode(name), limit or None, as_json)
        return
    reader, selection = open_selected(store, selection)
    found = reports.causes(reader, selection, limit or None)
    if as_json:
        show_json(asdict(found))
    if not found.agents:
        note(why_none_finished(reader, selection))
    elif not as_json:
        print_document(cause_sections(found, scope_of(selection)), None, None)


def _explain(episode: Episode, limit: int | None, as_json: bool) -> None:
    from reflectrace.analysis.causes.episode import causes_of
    from reflectrace.render.episode.why import notes_on, render_why

    causes = causes_of(episode)[:limit]
    if as_json:
        about = {"episode": episode.id, "verdict": episode.verdict, "stuck": episode.stuck}
        show_json({**about, "causes": list(map(asdict, causes)), "notes": notes_on(episode, causes)})
    else:
        show(render_why(episode, causes), stdout())

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from reflectrace.cli.console import note, say, show, show_json, stdout
from reflectrace.cli.documents import print_document
from reflectrace.cli.options import JsonOption, StoreOption, open_reader, open_selected, with_filters
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.render.selection import scope_of, why_none_finished
from reflectrace.store.selection import Selection

if TYPE_CHECKING:
    from reflectrace.store.interface import EpisodeReader


@with_filters
def run(
    selection: Selection,
    name: Annotated[
        str | None,
        typer.Argument(metavar="EPISODE", help="Explain this episode alone: the start of its id, or 'last'."),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many causes to show for each agent; 0 means all.")
    ] = 5,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Find why loops get stuck, with quotes and what to try.

    It shows what sets stuck episodes apart from those that recovered.

    Examples:
      reflectrace why --agent coder    the causes across that agent's episodes
      reflectrace why last             the likely causes of one episode
    """
    from reflectrace.render.report.causes import cause_sections
    from reflectrace.render.trial_command import trial_of_cause
    from reflectrace.store import reports

    if name is not None:
        if selection != Selection():
            raise ReflectraceError("Give either an episode or filters, not both.")
        _explain(open_reader(store), name, limit or None, as_json, store)
        return
    reader, selection = open_selected(store, selection)
    found = reports.causes(reader, selection, limit or None)
    trial_of = partial(trial_of_cause, selection=selection, store=store)
    if as_json:
        show_json({**asdict(found), "trial": next(filter(None, map(trial_of, found.causes)), None)})
    if not found.agents:
        note(why_none_finished(reader, selection))
    elif not as_json:
        print_document(cause_sections(found, scope_of(selection), trial_of), None, None)


def _explain(reader: "EpisodeReader", name: str, limit: int | None, as_json: bool, store: str | None) -> None:
    from reflectrace.render.episode.why import notes_on, render_why
    from reflectrace.render.trial_command import NEEDS_COMMAND, trial_of_episode
    from reflectrace.store import reports

    episode = reader.episode(name)
    causes = reports.episode_causes(reader, episode, limit)
    trial = None if location.url_of(store) else trial_of_episode(causes, episode.id, store)
    if as_json:
        about = {"episode": episode.id, "verdict": episode.verdict, "stuck": episode.stuck, "trial": trial}
        show_json({**about, "causes": list(map(asdict, causes)), "notes": notes_on(episode, causes)})
    else:
        show(render_why(episode, causes), stdout())
        if trial:
            # Not through Rich, which would break the line.
            say("\nTest a change against a control:")
            say(f"  {trial}")
            if any(cause.needs_command for cause in causes):
                say(f"  {NEEDS_COMMAND}")

from typing import Annotated

import typer

from reflectrace.cli.console import show, show_json, stdout
from reflectrace.cli.options import EpisodeArgument, JsonOption, StoreOption, open_reader


def run(
    name: EpisodeArgument = "last",
    step: Annotated[
        str | None, typer.Option(metavar="ID", help="Print this step in full, by the start of its id.")
    ] = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Print an episode: its verdict, steps and findings.

    Each step's line starts with its id, which --step takes.

    Examples:
      reflectrace show last
      reflectrace show 3f2a --step 91bc
    """
    from reflectrace.analysis.as_json import episode_json, step_json
    from reflectrace.render.episode.step import render_step
    from reflectrace.render.episode.tree import render_episode
    from reflectrace.store.listing import find_step

    episode, console = open_reader(store).episode(name), stdout()
    chosen = None if step is None else find_step(episode, step)
    if as_json:
        show_json(step_json(chosen) if chosen else episode_json(episode))
    else:
        show(render_step(episode, chosen) if chosen else render_episode(episode, console.width), console)

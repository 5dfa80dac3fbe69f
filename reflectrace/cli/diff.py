from typing import TYPE_CHECKING, Annotated, Literal

import typer

from reflectrace.cli.console import note, show, show_json, stdout
from reflectrace.cli.options import EpisodeArgument, JsonOption, StoreOption, open_reader
from reflectrace.core.errors import ReflectraceError

if TYPE_CHECKING:
    from reflectrace.analysis.diff import Comparison
    from reflectrace.model import Episode
    from reflectrace.store.interface import EpisodeReader


def run(
    name: EpisodeArgument = "last",
    others: Annotated[
        list[str] | None,
        typer.Argument(metavar="A B | OTHER", help="Two attempt numbers, or another episode."),
    ] = None,
    view: Annotated[
        Literal["trajectory", "output", "prompt"] | None,
        typer.Option(help="Compare only the steps taken, the drafts, or the prompts."),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Also show what is unchanged.")] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Show what each reflection changed.

    It compares the steps taken, the drafts and the critic's points.

    Examples:
      reflectrace diff last         each attempt against the one before
      reflectrace diff last 1 3     attempt 1 against attempt 3
      reflectrace diff 3f2a 91bc    one episode against another
    """
    from reflectrace.analysis.diff import comparison_json
    from reflectrace.render.diff.comparison import render_comparison

    reader = open_reader(store)
    episode = reader.episode(name)
    comparisons = _comparisons(reader, episode, others or [])
    if not comparisons:
        note(f"Episode {episode.id[:8]} has fewer than two attempts: there is nothing to compare.")
    if as_json:
        show_json([comparison_json(comparison) for comparison in comparisons])
        return
    console = stdout()
    colour = console.color_system is not None and not console.no_color
    for index, comparison in enumerate(comparisons):
        rendered = render_comparison(comparison, width=console.width, view=view, fold=not full, colour=colour)
        show(["", *rendered.lines] if index else rendered.lines, console)


def _comparisons(reader: "EpisodeReader", episode: "Episode", others: list[str]) -> "list[Comparison]":
    from reflectrace.analysis.diff import diff_attempts, diff_episodes

    count = episode.attempt_count
    if not others:
        return [diff_attempts(episode, index, index + 1) for index in range(1, count)]
    numbers = [int(other) for other in others if other.isdecimal() and len(other) < 8]
    if len(others) == 1 and not (numbers and numbers[0] <= count and len(others[0]) <= len(str(count))):
        return [diff_episodes(episode, reader.episode(others[0]))]
    if len(numbers) != 2 or len(others) != 2:
        raise ReflectraceError(
            "Give two attempt numbers, as in `reflectrace diff last 1 3`, or one other episode."
        )
    return [diff_attempts(episode, *numbers)]

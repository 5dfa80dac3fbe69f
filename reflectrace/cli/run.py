from typing import Annotated

import typer

from reflectrace.cli.launch import launch
from reflectrace.cli.options import StoreOption


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="What runs the agent.")],
    agent: Annotated[
        str | None, typer.Option("--agent", metavar="NAME", help="Default: the script's or module's name.")
    ] = None,
    variant: Annotated[
        str | None, typer.Option("--variant", metavar="NAME", help="Which version of the agent this is.")
    ] = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--kind",
            metavar="KIND=PATTERN",
            help="Functions whose names fit are an episode, or a plan, generate, critique, reflect, tool or other"
            " step, as in tool=search.lookup. Repeatable.",
        ),
    ] = None,
    passes: Annotated[
        str | None,
        typer.Option(
            "--pass", metavar="REGEX", help="A critique passes if this is in its output, and fails if not."
        ),
    ] = None,
    pass_at: Annotated[
        float | None, typer.Option("--pass-at", metavar="SCORE", help="The lowest score that passes.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Record a command's model requests with no edit to its code, as one episode for each task."""
    launch(command, agent, variant, kinds or [], passes, pass_at, store)

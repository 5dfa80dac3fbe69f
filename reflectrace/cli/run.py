from typing import Annotated

import typer

from reflectrace.cli.launch import launch
from reflectrace.cli.options import KindOption, PassAtOption, PassOption, StoreOption


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND", help="The command that runs the agent.")
    ],
    agent: Annotated[
        str | None,
        typer.Option(
            "--agent", metavar="NAME", help="The agent's name. Default: that of the script or module."
        ),
    ] = None,
    variant: Annotated[
        str | None,
        typer.Option(
            "--variant",
            metavar="NAME",
            help="A name for this version of the agent, to `compare` it with another.",
        ),
    ] = None,
    kinds: KindOption = None,
    passes: PassOption = None,
    pass_at: PassAtOption = None,
    store: StoreOption = None,
) -> None:
    """Record an agent's model requests, with no edit to its code.

    Each task becomes an episode, and its loop is inferred from the requests.

    Examples:
      reflectrace run -- python agent.py
      reflectrace run --kind critique=review --pass APPROVED -- python agent.py
    """
    launch(command, agent, variant, kinds or [], passes, pass_at, store)

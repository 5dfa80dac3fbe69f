import math
from importlib.util import find_spec
from typing import Annotated

import typer

from reflectrace.cli.options import StoreOption
from reflectrace.core.errors import ReflectraceError

_INSTALL = "`reflectrace mcp` needs version 2 of the MCP SDK. Install it with: pip install 'mcp>=2.4,<3'"


def run(
    allow_run: Annotated[
        bool,
        typer.Option(
            "--allow-run",
            help="Add the tools replay and trial, which run recorded commands. Needs --max-cost.",
        ),
    ] = False,
    max_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="The most that all trials together may spend.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Let a coding agent read the traces, as an MCP server.

    It speaks MCP on standard input and output, so the coding agent starts it:
    register the command `reflectrace mcp` there.
    """
    if allow_run != (max_cost is not None):
        raise ReflectraceError("--allow-run and --max-cost go together, as in `--allow-run --max-cost 2`.")
    if max_cost is not None and not 0 <= max_cost < math.inf:
        raise ReflectraceError(f"--max-cost is a sum in US dollars, 0 or more, and cannot be {max_cost:g}.")
    # Version 1 of the SDK does not bring `mcp_types`.
    if not (find_spec("mcp") and find_spec("mcp_types")):
        raise ReflectraceError(_INSTALL)
    from reflectrace.mcp.server import serve

    serve(store, max_cost)

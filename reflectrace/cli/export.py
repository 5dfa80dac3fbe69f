from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from reflectrace.cli.options import StoreOption, open_reader, with_filters

if TYPE_CHECKING:
    from reflectrace.store.selection import Selection


@with_filters
def run(
    selection: "Selection",
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Write this file.")],
    file_format: Annotated[
        Literal["reflectrace"], typer.Option("--format", help="The file's format.")
    ] = "reflectrace",
    store: StoreOption = None,
) -> None:
    """Write episodes to a file."""
    from reflectrace.store.records import HEADER

    with output.open("wb") as file:
        file.write(HEADER)
        file.writelines(open_reader(store).recorded_lines(selection))

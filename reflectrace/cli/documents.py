"""The output formats of the commands that judge many episodes."""

import json
import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reflectrace.cli.console import note, show, stdout
from reflectrace.core.errors import ReflectraceError

if TYPE_CHECKING:
    from reflectrace.render.document.parts import Section


class Format(StrEnum):
    markdown = "markdown"
    html = "html"
    json = "json"


_SUFFIXES = {".md": Format.markdown, ".html": Format.html, ".htm": Format.html, ".json": Format.json}

FormatOption = Annotated[
    Format | None, typer.Option("--format", help="Use this format in place of terminal text.")
]
OutputOption = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write to this .md, .html or .json file."),
]


def chosen_format(given: Format | None, as_json: bool, output: Path | None) -> Format | None:
    """The format that the options ask for, or None for text in the terminal."""
    if as_json and given not in (None, Format.json):
        raise ReflectraceError(f"--json and --format {given} ask for different formats: leave one out.")
    chosen = Format.json if as_json else given
    if chosen is None and output is not None and (chosen := _SUFFIXES.get(output.suffix.lower())) is None:
        raise ReflectraceError(
            f"Cannot tell the format from the name {output}: end it in .md, .html or .json, or add --format."
        )
    return chosen


def print_document(
    sections: Sequence["Section"], figures: object, form: Format | None, output: Path | None = None
) -> None:
    from reflectrace.render.document.html import html_page
    from reflectrace.render.document.markdown import markdown
    from reflectrace.render.document.terminal import terminal_lines

    if form is None:
        # The lines are laid out already, and a command among them must not be broken.
        console = stdout(soft_wrap=True)
        show(terminal_lines(sections, console.width), console)
        return
    if form is Format.json:
        text = json.dumps(figures, indent=2) + "\n"
    else:
        text = html_page(sections) if form is Format.html else markdown(sections)
    if output is None or str(output) == "-":
        sys.stdout.write(text)
        return
    from reflectrace_exporters.files import destination

    destination.write(output, [text.encode()])
    note(f"Wrote {output}.")

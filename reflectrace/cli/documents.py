"""Shared by the commands that judge many episodes: output formats, and the message when there are none."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reflectrace.cli.console import note, show, stdout
from reflectrace.cli.list_ import why_empty
from reflectrace.core.errors import ReflectraceError
from reflectrace.store.selection import Selection

if TYPE_CHECKING:
    from reflectrace.render.document.parts import Section
    from reflectrace.store.interface import EpisodeReader


class Format(StrEnum):
    markdown = "markdown"
    html = "html"
    json = "json"


_SUFFIXES = {".md": Format.markdown, ".html": Format.html, ".htm": Format.html, ".json": Format.json}

FormatOption = Annotated[
    Format | None,
    typer.Option("--format", help="In place of text for the terminal. Default: by the ending of -o."),
]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write a .md, .html or .json file.")
]


def chosen_format(given: Format | None, as_json: bool, output: Path | None) -> Format | None:
    """The format that the options ask for, or None for text in the terminal."""
    if as_json and given not in (None, Format.json):
        raise ReflectraceError(f"--json and --format {given} ask for two things: drop one.")
    chosen = Format.json if as_json else given
    if chosen is None and output is not None and (chosen := _SUFFIXES.get(output.suffix.lower())) is None:
        raise ReflectraceError(
            f"The name {output} does not tell the format: add --format, or end it in .md or .html."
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


def scope_of(selection: Selection) -> str:
    """The filters, so that a report that is passed on says what it is about."""
    from reflectrace.render.text import one_line

    labels = [name if value is None else f"{name}={value}" for name, value in selection.labels.items()]
    named = [
        ("agent", selection.agent),
        ("variant", selection.variant),
        ("task", selection.task),
        *(("label", label) for label in labels),
        ("verdict", ", ".join(selection.verdicts)),
        ("finding", ", ".join(selection.findings)),
        ("cause", ", ".join(selection.causes)),
        ("since", selection.since and f"{selection.since:%Y-%m-%d %H:%M} UTC"),
        *(("search", words) for words in selection.search),
    ]
    return " · ".join(f"{name} {one_line(value, 60)}" for name, value in named if value)


def why_none_finished(reader: "EpisodeReader", selection: Selection) -> str:
    """Explain why a selection has no finished episode."""
    if reader.totals(replace(selection, reruns=False)).episodes:
        return "The episodes that match are all still running."
    if reader.totals(selection).episodes:
        return "Only replays and forks match, and they are no evidence of how an agent does."
    return why_empty(reader)

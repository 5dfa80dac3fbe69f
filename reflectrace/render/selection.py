"""A selection in words: what it covers, and why it may hold nothing."""

from dataclasses import replace
from typing import TYPE_CHECKING

from reflectrace.journal import location
from reflectrace.render.text import one_line
from reflectrace.store.selection import Selection

if TYPE_CHECKING:
    from reflectrace.store.interface import EpisodeReader


def scope_of(selection: Selection) -> str:
    """The filters, so that a report that is passed on says what it is about."""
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


def why_empty(reader: "EpisodeReader") -> str:
    if reader.totals(Selection()).episodes:
        return "No episode matches these filters."
    if reader.window:
        return (
            f"{reader.name} has no episode that matches, and none at all in the last {reader.window}."
            " Agents send them with REFLECTRACE_OTLP set to the collector's URL."
        )
    has_loose = reader.totals(Selection(loose=True)).spans
    loose = " It has steps outside any episode: `reflectrace list --loose`." if has_loose else ""
    return f"The store at {reader.name} has no episodes yet. {location.HOW_TO_RECORD}{loose}"

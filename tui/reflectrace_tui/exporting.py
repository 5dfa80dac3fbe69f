"""One episode as a file in the working folder. For worker threads only."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from reflectrace.core.errors import ReflectraceError
from reflectrace.store.copying import as_local
from reflectrace.store.selection import Selection
from reflectrace_exporters.files import destination, episode_log, jaeger, lines, tables
from reflectrace_exporters.outgoing import Outgoing
from reflectrace_tui.source import Source


@dataclass(frozen=True, slots=True)
class Format:
    name: str
    purpose: str
    ending: str
    chunks: Callable[[Outgoing], Iterator[bytes]]
    content: bool = True


FORMATS = (
    Format("reflectrace", "whole: to import, replay or fork", ".jsonl", lines.own_records),
    Format("reflectrace", "without the agent's text", ".no-content.jsonl", lines.own_records, content=False),
    Format("otlp-json", "for an OpenTelemetry Collector", ".otlp.jsonl", lines.otlp_requests),
    Format("jaeger-json", "to upload to Jaeger", ".jaeger.json", jaeger.jaeger_document),
    Format("episode-log", "its attempts as plain JSON", ".log.jsonl", episode_log.episode_log),
    Format("csv", "a row for each step", ".steps.csv", lambda one: tables.csv_table(one, "steps")),
)


def export(source: Source, episode_id: str, form: Format) -> Path:
    """No file is replaced: a name that is taken gets a number."""
    names = (f"episode-{episode_id[:8]}{f'-{number}' * (number > 1)}{form.ending}" for number in count(1))
    path = next(one for name in names if not (one := Path.cwd() / name).exists() and not one.is_symlink())
    with source.reading() as reader, as_local(reader, Selection(ids=[episode_id])) as (local, chosen):
        outgoing = Outgoing(local, chosen, content=form.content)
        if not outgoing.episode_count:
            raise ReflectraceError(f"Episode {episode_id[:8]} is no longer in the store.")
        destination.write(path, form.chunks(outgoing))
    return path

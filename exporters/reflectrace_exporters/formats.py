"""The file formats that episodes can be exported in. The command line and the UI both read this table."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reflectrace.store.duckdb.parquet import View
    from reflectrace_exporters.outgoing import OutgoingEpisodes


@dataclass(frozen=True, slots=True)
class Format:
    name: str
    ending: str
    # A function in `files/`, as `module:name`. It is imported when it is used, so that `--help` stays quick.
    writer: str
    # What the UI's menu says of it. A format without this is not in the menu.
    purpose: str | None = None
    # A table holds the rows of one view of the store, and a file name with its ending selects it.
    is_table: bool = False
    is_binary: bool = False
    # Whether it also holds the steps that are outside any episode.
    has_loose_steps: bool = False

    def chunks(self, episodes: "OutgoingEpisodes", view: "View") -> Iterator[bytes]:
        write = resolve_name(f"reflectrace_exporters.files.{self.writer}")
        yield from write(episodes, view) if self.is_table else write(episodes)


DEFAULT = Format(
    "reflectrace", ".jsonl", "lines:own_records", "whole: to import, replay or fork", has_loose_steps=True
)
FORMATS = {
    file_format.name: file_format
    for file_format in (
        DEFAULT,
        Format(
            "otlp-json",
            ".otlp.jsonl",
            "lines:otlp_requests",
            "for an OpenTelemetry Collector",
            has_loose_steps=True,
        ),
        Format(
            "jaeger-json",
            ".jaeger.json",
            "jaeger:jaeger_document",
            "to upload to Jaeger",
            has_loose_steps=True,
        ),
        Format("episode-log", ".log.jsonl", "episode_log:episode_log", "its attempts as plain JSON"),
        Format("csv", ".csv", "tables:csv_table", "a row for each step", is_table=True),
        Format("parquet", ".parquet", "tables:parquet_table", is_table=True, is_binary=True),
    )
}


def format_for(path: Path) -> Format:
    """The format of a file for which none was named."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    return next((table for table in FORMATS.values() if table.is_table and table.ending == ending), DEFAULT)

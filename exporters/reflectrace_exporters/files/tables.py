"""One of the store's views as a table: Parquet, or CSV that a spreadsheet can open safely."""

import csv
import io
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from reflectrace.store.duckdb import parquet
from reflectrace_exporters.outgoing import OutgoingEpisodes

_CHUNK_BYTES = 1024 * 1024
# A spreadsheet skips white space before a formula, and some take the full-width signs for the plain ones.
_FORMULA = re.compile(r"[\t\r\n]|[\s\ufeff]*[=+\-@＝＋－＠]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def parquet_table(outgoing: OutgoingEpisodes, view: parquet.View) -> Iterator[bytes]:
    with _copy(outgoing, view) as path, path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def csv_table(outgoing: OutgoingEpisodes, view: parquet.View) -> Iterator[bytes]:
    with _copy(outgoing, view) as path:
        for rows in parquet.read_rows(path):
            text = io.StringIO()
            # Every text is quoted, since a semicolon in a bare one starts a new cell in half of Europe.
            csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
            yield text.getvalue().encode()


@contextmanager
def _copy(outgoing: OutgoingEpisodes, view: parquet.View) -> Iterator[Path]:
    """The view is copied first, so that a slow reader of our output does not keep the store locked."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "view.parquet")
        parquet.write_view(outgoing.reader, outgoing.selection, view, path, content=outgoing.content)
        yield path


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return f"{value.isoformat()}Z"
    if isinstance(value, bool | list | dict):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    text = _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", value)
    return f"'{text}" if _FORMULA.match(text) else text

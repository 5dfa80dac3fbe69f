"""From what the user named to a reader of that store."""

import os

from reflectrace.journal import location
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.interface import EpisodeReader


def open_reader(given: str | os.PathLike[str] | None = None) -> EpisodeReader:
    """`given` is a folder or a `clickhouse://` URL. The default is that of `location.locate`."""
    if url := location.url_of(given):
        from reflectrace.store.clickhouse.reader import ClickHouseReader

        return ClickHouseReader(url)
    return Reader(location.locate(given))

"""`import --from`: episodes out of another store, to replay or fork them here."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from reflectrace.cli.console import progress_bar
from reflectrace.cli.options import open_reader, within_window
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.store.selection import Selection

if TYPE_CHECKING:
    from reflectrace.importers.loading import Imported


def copy_from(url: str, names: Sequence[str], selection: Selection, store: Path) -> "Imported":
    from reflectrace.importers.loading import Imported
    from reflectrace.store.copying import copy_episodes
    from reflectrace.store.duckdb.reader import Reader

    if not url or not location.url_of(url):
        raise ReflectraceError("--from takes a clickhouse:// URL: name files without it.")
    with closing(open_reader(url)) as source:
        selection = within_window(source, replace(selection, ids=[source.resolve(name) for name in names]))
        if not (ids := [episode.id for episode in source.summaries(selection)]):
            raise ReflectraceError(f"No episode in {source.name} matches, so nothing was imported.")
        try:
            location.create(store)
        except OSError as error:
            raise ReflectraceError(f"Cannot write to the store at {store}: {error.strerror}.") from None
        with closing(Reader(store)) as target, progress_bar("Importing") as advance:

            def sizes() -> dict[str, int]:
                return {episode.id: episode.span_count for episode in target.summaries(Selection(ids=ids))}

            target.refresh()
            before = sizes()
            copy_episodes(source, selection, target, advance)
            after = sizes()
    same = sum(before.get(key) == size for key, size in after.items())
    return Imported(added=len(after) - len(before), updated=len(before) - same, already_there=same)

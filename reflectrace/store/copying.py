"""Copy episodes from any store into a local one."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.journal.packing import Packer
from reflectrace.journal.writer import Journal
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.interface import EpisodeReader
from reflectrace.store.selection import Selection


def copy_episodes(
    source: EpisodeReader, selection: Selection, target: Reader, progress: Callable[[int, int], None]
) -> None:
    """Steps that the target has already are merged, so copying twice adds nothing."""
    total = source.totals(selection).episodes
    try:
        with closing(Journal(target.path)) as journal:
            for done, episode in enumerate(source.episodes(selection), 1):
                journal.write(episode.steps, Packer(episode.id))
                progress(done, total)
    except OSError as error:
        raise ReflectraceError(f"Cannot write to the store at {target.path}: {error.strerror}.") from None
    target.refresh()


@contextmanager
def as_local(
    source: EpisodeReader,
    selection: Selection,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Iterator[tuple[Reader, Selection]]:
    """A local store that has the selected episodes, and their selection in it: `source`, or a temporary copy."""
    if isinstance(source, Reader):
        yield source, selection
        return
    with (
        tempfile.TemporaryDirectory(prefix="reflectrace-copy-") as folder,
        closing(Reader(location.create(Path(folder)))) as target,
    ):
        copy_episodes(source, selection, target, progress)
        yield target, Selection()

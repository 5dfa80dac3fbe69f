"""A copy of the database outside a store that cannot be written, so that its journals can still be read.

The copy is private to one process, and goes when that ends. It has the layout of a store.
"""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reflectrace.core.values import digest
from reflectrace.journal import location
from reflectrace.store.duckdb import files
from reflectrace.store.duckdb.failures import UnwritableError

# On Linux this folder is memory, which still has room when the one disk of a machine has none.
_IN_MEMORY = Path("/dev/shm")
# With this much more free space than when the copy was made, the store itself is worth another try.
_MORE_ROOM = 16 * 1024 * 1024


class _Spare(NamedTuple):
    folder: Path
    process: int
    # The state of the store when it was copied.
    original: object
    free_bytes: int


_spares: dict[str, _Spare] = {}


def places() -> list[Path]:
    found = []
    with suppress(FileNotFoundError):  # raised when no temporary folder has room
        found.append(Path(tempfile.gettempdir()))
    return [*found, _IN_MEMORY] if _IN_MEMORY.is_dir() else found


def folder_of(store: Path) -> Path | None:
    found = _spares.get(os.path.realpath(store)) if _spares else None
    return found.folder if found else None


def make(store: Path, parent: Path) -> None:
    """The caller holds the store's lock."""
    file = store / location.DATABASE
    size = file.stat().st_size if file.exists() else 0
    # Leave as much again, for the journals and for other programs.
    if shutil.disk_usage(parent).free < 2 * size:
        raise UnwritableError(parent, full=True)
    folder = Path(tempfile.mkdtemp(prefix=_prefix(store), dir=parent))
    try:
        copy = location.create(folder) / location.DATABASE
        for source, target in ((file, copy), (files.log_of(file), files.log_of(copy))):
            if source.exists():
                target.touch(mode=0o600)
                shutil.copyfile(source, target)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    drop(store)
    _spares[os.path.realpath(store)] = _Spare(folder, os.getpid(), _state(store), _free(store))


def is_outdated(store: Path) -> bool:
    """Whether the real database has changed, so that journals which the copy has not read may be gone."""
    found = _spares.get(os.path.realpath(store))
    return found is not None and (found.original != _state(store) or not found.folder.is_dir())


def drop_if_needless(store: Path) -> None:
    found = _spares.get(os.path.realpath(store))
    if found and (is_outdated(store) or _free(store) > found.free_bytes + _MORE_ROOM):
        drop(store)


def drop(store: Path) -> None:
    found = _spares.pop(os.path.realpath(store), None)
    if found and found.process == os.getpid():
        shutil.rmtree(found.folder, ignore_errors=True)


def remove_all(store: Path) -> None:
    """Those of other processes too. One that is still alive makes a new copy."""
    drop(store)
    for parent in places():
        for folder in parent.glob(f"{_prefix(store)}*"):
            shutil.rmtree(folder, ignore_errors=True)


def _prefix(store: Path) -> str:
    return f"reflectrace-spare-{digest(os.fsencode(os.path.realpath(store)))}-"


def _state(store: Path) -> object:
    try:
        headers = files.state_of(store / location.DATABASE)[1]
    except FileNotFoundError:
        headers = None
    return headers, os.access(store, os.W_OK)


def _free(store: Path) -> int:
    return shutil.disk_usage(store).free if store.is_dir() else 0


@atexit.register
def _drop_all() -> None:
    for store in list(_spares):
        drop(Path(store))

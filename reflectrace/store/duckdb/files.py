"""DuckDB's files: the database, its write-ahead log, and the folder into which large queries spill."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

# DuckDB's three headers. A checkpoint takes effect by rewriting one of them.
HEADER_BYTES = 4096
_HEADERS = 3 * HEADER_BYTES
# By default DuckDB keeps hundreds of megabytes that it has freed, which the analysis of a long episode then lacks.
_GIVE_MEMORY_BACK = {"allocator_flush_threshold": "8MB", "allocator_bulk_deallocation_flush_threshold": "8MB"}


def connect(spill_in: Path | None, **settings: str) -> DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
    spill = str(spill_in / f"spill-{os.getpid()}") if spill_in else ""
    db = duckdb.connect(config={**offline, **_GIVE_MEMORY_BACK, "temp_directory": spill, **settings})
    db.execute("SET python_enable_replacements = false")
    # In Jupyter without ipywidgets, DuckDB refuses any change to the progress bar, which it has then left off.
    with suppress(duckdb.InvalidInputException):
        db.execute("SET enable_progress_bar = false")
    return db


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def log_of(file: Path) -> Path:
    """DuckDB takes a `?` in a path for the start of a URL's query, and puts its `.wal` before that."""
    start, mark, rest = os.path.realpath(file).partition("?")
    return Path(f"{start}.wal{mark}{rest}")


def remove(file: Path) -> None:
    file.unlink(missing_ok=True)
    log_of(file).unlink(missing_ok=True)


@contextmanager
def private_log(file: Path) -> Iterator[None]:
    """Make the log of an attached file before DuckDB does, which would let everyone read it.

    With a `?` in a folder's name, the log lies in a folder beside that one, which is there only meanwhile.
    """
    log, real = log_of(file), Path(os.path.realpath(file))
    folders = [folder for folder in log.parents if folder not in real.parents]
    try:
        for folder in reversed(folders):
            folder.mkdir(mode=0o700, exist_ok=True)
        log.touch(mode=0o600)
        yield
    finally:
        with suppress(OSError):
            if not log.stat().st_size:
                log.unlink()
        with suppress(OSError):
            for folder in folders:
                folder.rmdir()


def state_of(file: Path) -> tuple[int, bytes]:
    """The size and the headers. Every change that takes effect changes the headers."""
    with file.open("rb") as opened:
        return os.fstat(opened.fileno()).st_size, opened.read(_HEADERS)


def sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut. Windows cannot open a folder, and has no need to."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

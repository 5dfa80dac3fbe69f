"""Why the database could not be used, in words that say what to do about it."""

import errno
import os
import re
from pathlib import Path

import duckdb

from reflectrace.core.errors import NewerFormatError, ReflectraceError

_STORAGE_ERRORS = (
    OSError,
    duckdb.IOException,
    duckdb.FatalException,
    duckdb.TransactionException,
    duckdb.SerializationException,
)
_HOLDER = re.compile(r"(?:held in|open in)\s+(.+?\(PID \d+\))", re.DOTALL)
# DuckDB passes on the system's words and not its error number. The last of each are those of Windows.
_NO_ROOM = (*map(os.strerror, (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)), "not enough space")
_FORBIDDEN = (*map(os.strerror, (errno.EROFS, errno.EACCES, errno.EPERM)), "Access is denied")
_DAMAGE = {
    "not a valid DuckDB": "it does not start as a database does",
    "Could not read enough bytes": "it is cut short",
    "replaying WAL": "its write-ahead log cannot be read",
    "Corrupt WAL": "its write-ahead log cannot be read",
    "checksum": "a part of it no longer matches its checksum",
    os.strerror(errno.EIO): "the disk cannot read a part of it",
}


class HeldError(ReflectraceError):
    """A program other than reflectrace has the database open."""


class UnwritableError(ReflectraceError):
    """The disk is full, or the store is read-only. What the store holds is sound."""

    def __init__(self, store: Path, *, full: bool) -> None:
        self.full = full
        self.cause = f"There is no room on the disk of {store}" if full else f"{store} is read-only"
        advice = "free some, or run `reflectrace prune`" if full else "check its owner and permissions"
        super().__init__(f"{self.cause}: {advice}.")


class DamagedError(ReflectraceError):
    def __init__(self, file: Path, how: str) -> None:
        super().__init__(
            f"{file} is damaged: {how}. Restore it from a backup, or run `reflectrace salvage`,"
            " which keeps this file and saves every episode that can still be read."
        )


def is_from_storage(error: Exception) -> bool:
    """Whether the disk or the file caused it, and not a query. DuckDB has no class of its own for a bad checksum."""
    return isinstance(error, _STORAGE_ERRORS) or type(error) is duckdb.Error


def explained(file: Path, error: Exception, *, opening: bool = False) -> ReflectraceError:
    """A file that cannot even be opened, and for no other known reason, is damaged."""
    message = str(error)
    if holder := _HOLDER.search(message):
        return HeldError(
            f"{file} is open in {holder[1]}: close it there, or open it read-only. Nothing is lost."
        )
    if "ResourceInUse" in type(error).__name__ or "Unique file handle conflict" in message:
        return HeldError(f"{file} is open in this process (PID {os.getpid()}): close that connection.")
    if "Could not set lock" in message or "being used by another process" in message:
        return HeldError(f"{file} is open in another program: close it there. Nothing is lost.")
    if "newer version" in message:
        return NewerFormatError(f"{file} was written by a newer DuckDB: upgrade reflectrace and duckdb.")
    if any(words in message for words in _NO_ROOM):
        return UnwritableError(file.parent, full=True)
    if any(words in message for words in _FORBIDDEN):
        if os.path.exists(file) and not os.access(file, os.R_OK):  # noqa: PTH110 (never raises)
            return ReflectraceError(f"{file} may not be read: check its owner and permissions.")
        return UnwritableError(file.parent, full=False)
    if how := next((how for words, how in _DAMAGE.items() if words in message), None):
        return DamagedError(file, how)
    # After a failed checkpoint, the first line says only that it failed.
    said = message.rpartition("Original error: ")[2].partition("\n")[0]
    if isinstance(error, duckdb.SerializationException) or (opening and "Cannot open file" not in message):
        return DamagedError(file, f"DuckDB cannot make sense of it ({said})")
    return ReflectraceError(f"Cannot use the store at {file.parent}: {said}")

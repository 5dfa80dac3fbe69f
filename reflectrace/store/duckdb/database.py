"""The DuckDB file, attached for one query or one batch at a time so that other processes can use it too."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from reflectrace.core.errors import NewerFormatError, ReflectraceError
from reflectrace.journal import location
from reflectrace.journal.records import FORMAT_VERSION
from reflectrace.store.duckdb import schema
from reflectrace.store.duckdb.locking import database_lock

# A temporary copy of the database. While another program has the real file open read-only, new steps are written here
# instead, and the journals are kept so that they reach the real file later.
_STAND_IN = "stand-in.duckdb"
_DRAFT = "draft.duckdb"
# A fixed storage version keeps the file open to other releases of DuckDB. Small row groups and blocks make
# one episode quick to fetch, and an empty store small.
_NEW_FILE = "STORAGE_VERSION 'v1.4.0', BLOCK_SIZE 65536"
_WRITING = "ROW_GROUP_SIZE 8192"
_HOLDER = re.compile(r"(?:held in|open in)\s+(.+?\(PID \d+\))", re.DOTALL)


class HeldError(ReflectraceError):
    """A program other than reflectrace has the database open."""


@dataclass(frozen=True, slots=True)
class Writing:
    db: DuckDBPyConnection
    # False for the stand-in, whose contents will be thrown away.
    durable: bool


def connect(store: Path, **settings: str) -> DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
    db = duckdb.connect(config={**offline, "temp_directory": str(store / f"spill-{os.getpid()}"), **settings})
    db.execute("SET python_enable_replacements = false")
    # In Jupyter without ipywidgets, DuckDB refuses any change to the progress bar, which it has then left off.
    with suppress(duckdb.InvalidInputException):
        db.execute("SET enable_progress_bar = false")
    return db


class Database:
    def __init__(self, store: Path) -> None:
        self.store = store
        self.file = store / location.DATABASE
        self._connection: DuckDBPyConnection | None = None

    @property
    def writable(self) -> bool:
        return os.access(self.store, os.W_OK)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @property
    def has_stand_in(self) -> bool:
        return (self.store / _STAND_IN).exists()

    @contextmanager
    def reading(self, own: DuckDBPyConnection | None = None) -> Iterator[DuckDBPyConnection]:
        with self._translating_errors():
            if not self.file.exists():
                with database_lock(location.require(self.store), exclusive=True):
                    self._create()
            with database_lock(self.store, exclusive=False):
                file = self.store / _STAND_IN if self.has_stand_in else self.file
                with self._attached(file, "READ_ONLY", own) as db:
                    yield db

    @contextmanager
    def writing(self) -> Iterator[Writing]:
        """One transaction."""
        with self._translating_errors(), database_lock(location.require(self.store), exclusive=True):
            self._create()
            durable = self._is_free()
            if durable:
                _remove(self.store / _STAND_IN)
            elif not self.has_stand_in:
                self._copy_to(self.store / _STAND_IN)
            with self._attached(self.file if durable else self.store / _STAND_IN, _WRITING) as db:
                db.begin()
                try:
                    yield Writing(db, durable)
                except BaseException:
                    db.rollback()
                    raise
                db.commit()

    def drop_stand_in_if_free(self) -> None:
        if self.has_stand_in and self.writable:
            with self._exclusive():
                if self._is_free():
                    _remove(self.store / _STAND_IN)

    def require_free(self) -> None:
        with self._exclusive(), self._attached(self.file, _WRITING):
            pass

    def compact(self) -> None:
        """Rewrite the file, which is the only way in which DuckDB gives disk space back."""
        with self._exclusive():
            with self._attached(self.file, _WRITING) as db:
                db.execute("CHECKPOINT")
            self._copy_to(self.file)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._translating_errors(), database_lock(self.store, exclusive=True):
            yield

    def _is_free(self) -> bool:
        try:
            with self._attached(self.file, _WRITING):
                return True
        except HeldError:
            return False

    def _create(self) -> None:
        if not self.file.exists():
            location.create(self.store)
            _remove(self.store / _STAND_IN)
            with self._replacing(self.file) as db:
                db.execute("USE draft")
                schema.create_all(db)

    def _copy_to(self, target: Path) -> None:
        with self._replacing(target) as db, self._attached(self.file, "READ_ONLY"):
            db.execute("COPY FROM DATABASE traces TO draft")

    @contextmanager
    def _replacing(self, target: Path) -> Iterator[DuckDBPyConnection]:
        """Build a new database file, and replace `target` with it only once it is complete."""
        draft, db = self.store / _DRAFT, self._shared()
        _remove(draft)
        db.execute(f"ATTACH {_quoted(draft)} AS draft ({_NEW_FILE}, {_WRITING})")
        try:
            draft.chmod(0o600)
            yield db
        finally:
            db.execute("USE memory; DETACH draft")
        _wal_of(target).unlink(missing_ok=True)
        draft.replace(target)

    def _shared(self) -> DuckDBPyConnection:
        if self._connection is None:
            self._connection = connect(self.store, memory_limit="1GB")
        return self._connection

    @contextmanager
    def _attached(
        self, file: Path, options: str, own: DuckDBPyConnection | None = None
    ) -> Iterator[DuckDBPyConnection]:
        db = own or self._shared()
        try:
            db.execute(f"ATTACH {_quoted(file)} AS traces (TYPE duckdb, {options}); USE traces")
        except duckdb.Error as error:
            raise _why_not_attached(file, error) from error
        try:
            self._check_format(db)
            yield db
        finally:
            if own:
                own.close()
            else:
                db.execute("USE memory; DETACH traces")

    def _check_format(self, db: DuckDBPyConnection) -> None:
        try:
            found = schema.read_meta(db)[schema.FORMAT]
        except (duckdb.CatalogException, KeyError):
            raise ReflectraceError(
                f"{self.file} was not made by reflectrace: name another --store."
            ) from None
        if found > FORMAT_VERSION:
            raise NewerFormatError.of(f"The store at {self.store}", found, FORMAT_VERSION)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException, OSError) as error:
            self.close()
            raise ReflectraceError(f"Cannot use the store at {self.store}: {first_line(error)}") from error


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _why_not_attached(file: Path, error: duckdb.Error) -> ReflectraceError:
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
    return ReflectraceError(
        f"Cannot open {file}; restore it or move it away. DuckDB says: {first_line(error)}"
    )


def _quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def _wal_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.wal")


def _remove(file: Path) -> None:
    file.unlink(missing_ok=True)
    _wal_of(file).unlink(missing_ok=True)

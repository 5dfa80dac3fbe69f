"""The DuckDB file, attached for one query or one batch at a time so that other processes can use it too."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from reflectrace.core.errors import NewerFormatError, ReflectraceError
from reflectrace.journal import location
from reflectrace.journal.records import FORMAT_VERSION
from reflectrace.store.duckdb import files, schema, spare
from reflectrace.store.duckdb.failures import HeldError, UnwritableError, explained, is_from_storage
from reflectrace.store.duckdb.locking import database_lock

# A temporary copy of the database. While another program has the real file open read-only, new steps are written here
# instead, and the journals are kept so that they reach the real file later.
_STAND_IN = "stand-in.duckdb"
_DRAFT = "draft.duckdb"
# A fixed storage version keeps the file open to other releases of DuckDB. Small row groups and blocks make
# one episode quick to fetch, and an empty store small.
_NEW_FILE = "STORAGE_VERSION 'v1.4.0', BLOCK_SIZE 65536"
# Every transaction ends in a checkpoint, and the journals are kept until then, so DuckDB need not log it as well.
_WRITING = "ROW_GROUP_SIZE 8192, RECOVERY_MODE no_wal_writes"
_READING = "READ_ONLY"


@dataclass(frozen=True, slots=True)
class Writing:
    db: DuckDBPyConnection
    # False for a copy, whose contents will be thrown away.
    durable: bool


class Database:
    """Where this process has a spare copy of a store that it cannot write, `reading` and `writing` use that."""

    def __init__(self, store: Path) -> None:
        self.store = store
        self.file = store / location.DATABASE
        self._connection: DuckDBPyConnection | None = None
        self._spare: Database | None = None
        # What the last refresh had no room to read in, as a message. Empty when it read everything.
        self.shortfall = ""

    @property
    def writable(self) -> bool:
        return os.access(self.store, os.W_OK)

    @property
    def in_use(self) -> "Database":
        """The spare copy if there is one, and else this."""
        folder = spare.folder_of(self.store)
        if self._spare is not None and self._spare.store != folder:
            self._spare.close()
            self._spare = None
        if self._spare is None and folder is not None:
            self._spare = Database(folder)
        return self._spare or self

    def close(self) -> None:
        if self._spare is not None:
            self._spare.close()
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @property
    def has_stand_in(self) -> bool:
        return (self.store / _STAND_IN).exists()

    @contextmanager
    def reading(self, own: DuckDBPyConnection | None = None) -> Iterator[DuckDBPyConnection]:
        if (copy := self.in_use) is not self:
            with copy.reading(own) as db:
                yield db
            return
        with self._translating_errors():
            while True:
                if not self.file.exists():
                    with self.exclusive():
                        self._create()
                with database_lock(self.store, exclusive=False):
                    if self.file.exists():  # unless `prune --all` has come in between
                        file = self.store / _STAND_IN if self.has_stand_in else self.file
                        with self._attached(file, _READING, own) as db:
                            yield db
                        return

    @contextmanager
    def writing(self) -> Iterator[Writing]:
        """One transaction."""
        if (copy := self.in_use) is not self:
            with copy.writing() as writing:
                yield replace(writing, durable=False)
            return
        with self.exclusive():
            self._create()
            durable = self._is_free()
            if durable:
                files.remove(self.store / _STAND_IN)
            elif not self.has_stand_in:
                with self.replacing(self.store / _STAND_IN) as db, self.attached():
                    db.execute("COPY FROM DATABASE traces TO draft")
            file = self.file if durable else self.store / _STAND_IN
            with self._giving_room_back(file), self._attached(file, _WRITING) as db:
                db.begin()
                yield Writing(db, durable)
                db.commit()

    def drop_stand_in_if_free(self) -> None:
        if self.has_stand_in and self.in_use is self and self.writable:
            with self.exclusive():
                if self._is_free():
                    files.remove(self.store / _STAND_IN)

    def use_spare_in(self, parent: Path) -> None:
        with self._translating_errors(), database_lock(self.store, exclusive=False):
            spare.make(self.store, parent)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep every other reflectrace out. The methods below are for use inside this block."""
        if not os.access(location.require(self.store), os.W_OK):
            raise UnwritableError(self.store, full=False)
        with self._translating_errors(), database_lock(self.store, exclusive=True):
            yield

    def require_free(self) -> None:
        if self.file.exists():
            with self._opened(self._shared(), self.file, "traces", _WRITING):
                pass

    def remove_leftovers(self) -> None:
        """The copies, and what killed processes left behind. All of them hold the episodes' text."""
        for name in (_STAND_IN, _DRAFT):
            files.remove(self.store / name)
        for folder in (*self.store.glob("spill-*"), *self.store.glob(f"{location.JOURNALS}/spill-*")):
            if folder.name.removeprefix("spill-").isdigit():
                shutil.rmtree(folder, ignore_errors=True)
        spare.remove_all(self.store)

    @contextmanager
    def attached(self, file: Path | None = None) -> Iterator[DuckDBPyConnection]:
        """Read the real database, or another file, as `traces`."""
        with self._attached(file or self.file, _READING) as db:
            yield db

    @contextmanager
    def replacing(self, target: Path) -> Iterator[DuckDBPyConnection]:
        """Build a new database file, attached as `draft`, and replace `target` with it only once it is complete."""
        draft = self.store / _DRAFT
        files.remove(draft)
        try:
            with self._opened(self._shared(), draft, "draft", f"{_NEW_FILE}, {_WRITING}") as db:
                draft.chmod(0o600)
                yield db
            files.log_of(target).unlink(missing_ok=True)
            draft.replace(target)
            files.sync_folder(self.store)
        finally:
            files.remove(draft)

    def _is_free(self) -> bool:
        try:
            with self._attached(self.file, _WRITING):
                return True
        except HeldError:
            return False

    def _create(self) -> None:
        if not self.file.exists():
            location.create(self.store)
            files.remove(self.store / _STAND_IN)
            with self.replacing(self.file) as db:
                schema.create_all(db)

    def _shared(self) -> DuckDBPyConnection:
        if self._connection is None:
            # Anyone may read the files that DuckDB spills, so they go into a folder that is always private.
            self._connection = files.connect(self.store / location.JOURNALS, memory_limit="1GB")
        return self._connection

    @contextmanager
    def _attached(
        self, file: Path, options: str, own: DuckDBPyConnection | None = None
    ) -> Iterator[DuckDBPyConnection]:
        with self._opened(own or self._shared(), file, "traces", options) as db:
            self._check_format(db)
            yield db

    @contextmanager
    def _opened(
        self, db: DuckDBPyConnection, file: Path, name: str, options: str
    ) -> Iterator[DuckDBPyConnection]:
        shared = db is self._connection
        try:
            try:
                db.execute(f"ATTACH {files.quoted(file)} AS {name} (TYPE duckdb, {options}); USE {name}")
            except duckdb.Error as error:
                raise explained(self.file, error, opening=name == "traces") from error
            with nullcontext() if options == _READING else files.private_log(file):
                yield db
                if shared:
                    db.execute(f"USE memory; DETACH {name}")
        except BaseException:
            # Closing also rolls back and detaches. To do either on its own could fail too, and hide the cause.
            db.close()
            if shared:
                self._connection = None
            raise
        if not shared:
            db.close()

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
    def _giving_room_back(self, file: Path) -> Iterator[None]:
        """A write that fills the disk must not keep it full: agents need the room, and so does `prune`."""
        size, headers = files.state_of(file)
        try:
            yield
        except (OSError, duckdb.Error) as error:
            if isinstance(explained(file, error), UnwritableError) and files.state_of(file)[1] == headers:
                os.truncate(file, size)
            raise

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not is_from_storage(error):
                raise
            raise explained(self.file, error) from error

"""Spare each test the fixed costs of a local store, which are more than most tests spend on their own subject.

Starting and stopping DuckDB takes 30 ms, often several times in a test, and creating the tables takes as long again.
Every fold and query still runs on a real file. Subprocesses, and tests with the fixture `cold_store`, take no shortcut.
"""

import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import duckdb

from reflectrace.journal import location
from reflectrace.store.duckdb import files
from reflectrace.store.duckdb.database import Database

_create = Database._create
# Connections with no file attached, by their settings.
_idle = {}


def take_shortcuts(patch):
    empty = _empty_database()

    def create(database):
        if not database.file.exists() and not database.has_stand_in:
            location.create(database.store)
            database.file.touch(mode=0o600)
            database.file.write_bytes(empty)
        _create(database)

    patch.setattr(Database, "_create", create)
    # For this module only: others lock their connection's settings for good.
    patch.setattr(f"{Database.__module__}.files", SimpleNamespace(**vars(files) | {"connect": _Borrowed}))


@cache
def _empty_database():
    with TemporaryDirectory() as folder:
        database = Database(location.create(Path(folder)))
        with database.exclusive():
            _create(database)
        database.close()
        return database.file.read_bytes()


class _Borrowed:
    """A connection that is kept for the next borrower, unless it is closed in the middle of some work."""

    def __init__(self, spill_in, **settings):
        self._db, self._process = None, os.getpid()
        self._idle = _idle.setdefault(frozenset(settings.items()), [])
        try:
            self._db = self._idle.pop()
            spill = spill_in / f"spill-{self._process}" if spill_in else ""
            self._db.execute(f"SET temp_directory = {files.quoted(spill)}")
        except (IndexError, duckdb.Error):  # one that has spilled cannot change its folder
            self._db = files.connect(spill_in, **settings, threads="1")  # the other cores run other tests

    def __getattr__(self, name):
        return getattr(self._db, name)

    def close(self):
        db, self._db = self._db, None
        if db is not None and self._process == os.getpid() and _holds_nothing(db):
            self._idle.append(db)
        elif db is not None:
            db.close()

    __del__ = close


def _holds_nothing(db):
    try:
        return db.execute("SELECT database_name FROM duckdb_databases() WHERE NOT internal").fetchall() == [
            ("memory",)
        ]
    except duckdb.Error:
        return False


def _close_idle():
    for connections in _idle.values():
        while connections:
            connections.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle)  # DuckDB does not survive a fork

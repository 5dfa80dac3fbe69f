"""Read what can be read of a damaged database. It works on a copy, which it changes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from reflectrace.store.duckdb import files

Row = tuple[Any, ...]

# DuckDB compresses rows in runs of up to this many. A range that cannot be read is halved, down to the second number.
_ROWS_AT_ONCE = 2048
_FEWEST_ROWS = 8
_BAD_CHECKSUM = re.compile(r"computed checksum (\d+) .* at location (\d+)")


class DamagedFile:
    def __init__(self, copy: Path) -> None:
        self._file = copy
        self._db: DuckDBPyConnection | None = None
        # Where the blocks begin that say where the rows are. None until the file has been opened.
        self._catalogue: set[int] | None = None
        self._overruled: set[int] = set()
        # The tables of which some rows could not be read.
        self.incomplete: set[str] = set()
        # False if the file is read as it was one checkpoint earlier.
        self.is_latest = True

    def open(self, sound: Path) -> None:
        """Find headers that lead to the spans. `sound` is any store's database.

        The first header is alike in every store. The other two point to the last two checkpoints.
        """
        size, old = files.HEADER_BYTES, files.state_of(self._file)[1]
        first, last_two = files.state_of(sound)[1][:size], (old[size : 2 * size], old[2 * size :])
        # A header has a checksum of 8 bytes, and then the number of its checkpoint.
        earlier, later = sorted(last_two, key=lambda header: int.from_bytes(header[8:16], "little"))
        for headers in (last_two, (earlier, earlier), (later, later)):
            self.close()
            self._catalogue, self._overruled = None, set()
            with self._file.open("r+b") as file:
                file.write(b"".join((first, *headers)))
            if self.query("SELECT count(*) FROM internal.spans"):
                self.is_latest = headers is last_two and bytes(size) not in last_two
                return

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def query(self, sql: str) -> list[Row] | None:
        """None if it fails."""
        while True:
            try:
                return self._connection().execute(sql).fetchall()
            except (duckdb.Error, UnicodeDecodeError) as error:
                # A bad block spoils only this query. Anything else may have spoilt the connection.
                if type(error) not in (duckdb.Error, duckdb.IOException):
                    self.close()
                if not self._overrule_checksum(str(error)):
                    return None

    def rows(self, table: str, columns: str = "*") -> Iterator[list[Row]]:
        """`table` has the column `unit`."""
        found = self.query(f"SELECT estimated_size FROM duckdb_tables() WHERE table_name = '{table}'")
        if not found:
            self.incomplete.add(table)
        # That size counts deleted rows too, so it is above every row's number.
        for start in range(0, found[0][0] if found else 0, _ROWS_AT_ONCE):
            yield self._range(table, columns, start, _ROWS_AT_ONCE)

    def _range(self, table: str, columns: str, start: int, count: int) -> list[Row]:
        within = f"rowid >= {start} AND rowid < {start + count}"
        if (rows := self.query(f"SELECT {columns} FROM internal.{table} WHERE {within}")) is not None:
            return rows
        if count <= _FEWEST_ROWS:
            return self._unit_by_unit(table, columns, within)
        half = count // 2
        return self._range(table, columns, start, half) + self._range(table, columns, start + half, half)

    def _unit_by_unit(self, table: str, columns: str, within: str) -> list[Row]:
        """A scan fails on the whole of a compressed run. Through an index, the rows before the damage can be had."""
        self.incomplete.add(table)
        self.query(f"CREATE INDEX IF NOT EXISTS {table}_by_unit ON internal.{table} (unit)")
        saved: list[Row] = []
        query = f"SELECT unit, list(rowid) FROM internal.{table} WHERE {within} GROUP BY unit ORDER BY unit"
        for unit, numbers in self.query(query) or ():
            wanted = set(numbers)
            rows = self.query(f"SELECT rowid, {columns} FROM internal.{table} WHERE unit = {int(unit or 0)}")
            saved += [row[1:] for row in rows or () if row[0] in wanted]
        return saved

    def _connection(self) -> DuckDBPyConnection:
        if self._db is None:
            db = files.connect(None, memory_limit="1GB", threads="1")
            try:
                # Writable for the indexes alone, which never have to reach the disk.
                db.execute("PRAGMA disable_checkpoint_on_shutdown")
                options = "TYPE duckdb, RECOVERY_MODE no_wal_writes"
                db.execute(f"ATTACH {files.quoted(self._file)} AS traces ({options}); USE traces")
            except duckdb.Error:
                db.close()
                raise
            self._db, self._catalogue = db, set()
            with suppress(duckdb.Error):
                blocks = db.execute(
                    """SELECT block_id * block_size FROM pragma_metadata_info(), pragma_database_size()
                    WHERE database_name = 'traces'"""
                )
                self._catalogue = {3 * files.HEADER_BYTES + start for (start,) in blocks.fetchall()}
        return self._db

    def _overrule_checksum(self, message: str) -> bool:
        """Let DuckDB read a block of the catalogue although it is damaged, and return whether to try again.

        Most of such a block is unused or about other rows, and without it nothing could be read. Blocks of rows
        are never overruled, since a changed text would pass for what the agent said.
        """
        if not (match := _BAD_CHECKSUM.search(message)) or (start := int(match[2])) in self._overruled:
            return False
        if self._catalogue is not None and start not in self._catalogue:
            return False
        self._overruled.add(start)
        self.close()
        with self._file.open("r+b") as file:
            file.seek(start)
            file.write(int(match[1]).to_bytes(8, "little"))
        return True

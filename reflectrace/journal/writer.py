"""One process's journal. A line is with the operating system before the call returns, so `kill -9` loses nothing."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Iterable
from pathlib import Path

import orjson

from reflectrace.core import faults, signals
from reflectrace.core.import_lock import importing
from reflectrace.journal import launch, location
from reflectrace.journal.packing import Packer
from reflectrace.journal.records import FORMAT_VERSION, LOST_WRITES, damage_mark, span_record
from reflectrace.model import Step

# A journal is written in segments of this size. A reader can delete one only after the writer has left it.
SEGMENT_BYTES = 8 * 1024 * 1024

# An agent warns when the journals that nobody has read come to this size, or to this many files.
BACKLOG_BYTES = 1_000_000_000
BACKLOG_FILES = 10_000

# While nothing can be written, an agent remembers this many episodes as having lost steps.
_MOST_LOST = 50_000

_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
_journals: "weakref.WeakSet[Journal]" = weakref.WeakSet()


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class _File:
    """A descriptor that is checked before use: a daemon closes them all, and the number then is someone else's."""

    def __init__(self, path: Path) -> None:
        self.number = os.open(path, _FLAGS, 0o600)
        opened = os.fstat(self.number)
        self._inode, self._device = opened.st_ino, opened.st_dev

    def state(self) -> os.stat_result | None:
        try:
            state = os.fstat(self.number)
        except OSError as error:
            signals.let_through(error)
            return None
        return state if state.st_ino == self._inode and state.st_dev == self._device else None

    def close(self) -> None:
        if self.state() is not None:
            os.close(self.number)


class Journal:
    """Opens its files at the first write. Every method that writes may raise OSError.

    An agent goes on after a failed write, so its journal marks the episode once it can. Other writers try again.
    """

    def __init__(self, store: Path, *, of_agent: bool = False) -> None:
        self.store = store
        self._of_agent = self._warns_of_backlog = of_agent
        # The units that have lost steps, and have no mark yet.
        self._lost: set[str] = set()
        self.launch: launch.Launch | None = None
        # Re-entrant, since the garbage collector may close a traced generator in the middle of a write.
        self._mutex = threading.RLock()
        self._epoch = object()
        # The epoch whose lines went with a deleted store.
        self._deleted_epoch = object()
        self._alive: _File | None = None
        self._writer = ""
        self._segment = 0
        self._file: _File | None = None
        self._first_unsynced = 1
        self._mid_line = False
        # The open segment's first line, until it has been written.
        self._header = b""
        # How many episode functions the segment's header lists. A later one needs a new header, and so a new segment.
        self._functions_listed = 0
        _journals.add(self)

    def write(self, steps: Iterable[Step], packer: Packer) -> None:
        # Not `with`, which in Python 3.14 keeps the lock if a signal handler raises just as it is taken.
        try:
            self._mutex.acquire()
            self._write(steps, packer)
        finally:
            try:
                self._mutex.release()
            except RuntimeError as error:  # the wait for it was interrupted
                signals.let_through(error)

    def _write(self, steps: Iterable[Step], packer: Packer) -> None:
        lines: list[bytes] = []
        try:
            self._make_ready()
            if packer.epoch is not self._epoch:
                if self._of_agent and packer.epoch is self._deleted_epoch:
                    self._lost.add(packer.unit)
                packer.forget(self._epoch)
            if self._lost:
                self._mark_lost()
            for step in steps:
                record = span_record(step, packer.pack(step.content, lines))
                lines.append(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
            self._append(b"".join(lines))
        except BaseException as error:
            packer.forget()
            if isinstance(error, OSError):
                signals.let_through(error)
                self._note_failure(packer.unit)
            raise

    def _note_failure(self, unit: str) -> None:
        if not self._of_agent:
            # Readers drop a torn line at the end of a segment. With more behind it, they would take it for a loss.
            self._close_segment()
        elif len(self._lost) < _MOST_LOST:
            self._lost.add(unit)

    def _mark_lost(self) -> None:
        # One by one, so that a write which fails again costs no more for a long wait.
        while self._lost:
            unit = self._lost.pop()
            try:
                self._append(orjson.dumps(damage_mark(unit, LOST_WRITES), option=orjson.OPT_APPEND_NEWLINE))
            except BaseException:
                self._lost.add(unit)
                raise

    def write_lines(self, lines: bytes) -> None:
        with self._mutex:
            self._make_ready()
            self._append(lines)

    def sync(self) -> None:
        """Put what this writer has written on the disk itself: its segments, and their names in the folder."""
        with self._mutex:
            if self._file is None:
                return
            for segment in range(self._first_unsynced, self._segment + 1):
                _sync(self._path(segment), os.O_WRONLY)
            if sys.platform != "win32":  # which cannot open a folder
                _sync(self.store / location.JOURNALS, os.O_RDONLY)
            self._first_unsynced = self._segment

    def close(self) -> None:
        """Readers take this as the end of the writer. A later write starts a new one."""
        with self._mutex:
            self._close_segment()
            if self._alive is not None:
                # Closed and never unlocked: after a fork, unlocking would declare the parent dead.
                alive, self._alive = self._alive, None
                alive.close()

    def _append(self, data: bytes) -> None:
        assert self._file is not None
        if self._mid_line or self._header:
            data = (b"\n" if self._mid_line else b"") + self._header + data
        self._mid_line = True
        while (written := os.write(self._file.number, data)) < len(data):
            data = data[written:]
        self._mid_line, self._header = False, b""

    def _make_ready(self) -> None:
        if self._file is not None:
            state = self._file.state()
            header_holds = self._functions_listed == len(launch.functions)
            if state is not None and state.st_nlink and state.st_size < SEGMENT_BYTES and header_holds:
                return
            if state is None or not state.st_nlink:
                faults.warn_once(
                    "reflectrace lost its journal, and starts a new one", f"was {self.store} deleted?"
                )
                # With a database there, a reader may have taken the lines.
                if state is not None and not (self.store / location.DATABASE).exists():
                    self._deleted_epoch = self._epoch
                self._epoch = object()
                self.close()
            self._close_segment()
        folder = location.create(self.store) / location.JOURNALS
        if self._warns_of_backlog and _has_backlog(folder):
            self._warns_of_backlog = False
            faults.warn_once(
                f"reflectrace has over {BACKLOG_BYTES / 1e9:g} GB or {BACKLOG_FILES:,} files of unread journals",
                f"run `reflectrace status --store {self.store}` now and then to move them into the database,"
                " and `reflectrace prune` to delete old episodes",
            )
        if self._alive is None:
            self._writer = f"{time.time_ns():x}-{os.getpid()}-{os.urandom(3).hex()}"
            self._segment, self._first_unsynced = 0, 1
            self._alive = _lock_while_alive(folder / f"{self._writer}.lock")
        self._functions_listed = len(launch.functions)
        about = {"launch": launch.stamped(self.launch, self.store)} if self.launch else {}
        self._header = orjson.dumps(
            {"reflectrace": FORMAT_VERSION, **about}, option=orjson.OPT_APPEND_NEWLINE
        )
        self._file = _File(self._path(self._segment + 1))
        self._segment, self._mid_line = self._segment + 1, False
        self._append(b"")

    def _path(self, segment: int) -> Path:
        return self.store / location.JOURNALS / f"{self._writer}.{segment:06}.jsonl"

    def _close_segment(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _after_fork(self) -> None:
        self._mutex = threading.RLock()
        self.close()


def _has_backlog(folder: Path) -> bool:
    size = 0
    with os.scandir(folder) as entries:
        for count, entry in enumerate(entries, 1):
            with signals.suppress(FileNotFoundError):  # a reader has just taken it
                size += entry.stat().st_size
            if size > BACKLOG_BYTES or count > BACKLOG_FILES:
                return True
    return False


def _sync(path: Path, flags: int) -> None:
    with signals.suppress(FileNotFoundError):  # a reader has moved it into the database
        number = os.open(path, flags)
        try:
            if sys.platform == "darwin":
                import fcntl

                # There `fsync` leaves the data in the drive's cache. Some network file systems offer no more.
                with signals.suppress(OSError):
                    fcntl.fcntl(number, fcntl.F_FULLFSYNC)
                    return
            os.fsync(number)
        finally:
            os.close(number)


def _lock_while_alive(path: Path) -> _File:
    """A lock that lasts as long as this process: it is how readers tell running from interrupted."""
    with importing:
        import portalocker

    file = _File(path)
    try:
        with open(file.number, "ab", closefd=False) as borrowed:
            portalocker.lock(borrowed, portalocker.LOCK_EX | portalocker.LOCK_NB)
    except portalocker.LockException as error:
        faults.warn_once(
            "reflectrace cannot lock files here, so a dead agent will show as running", str(error)
        )
    return file


def _after_fork() -> None:
    for journal in list(_journals):
        journal._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

"""One process's journal. A line is with the operating system before the call returns, so `kill -9` loses nothing."""

import os
import threading
import time
import weakref
from collections.abc import Iterable
from pathlib import Path

import orjson

from reflectrace.core import faults
from reflectrace.core.import_lock import importing
from reflectrace.journal import launch, location
from reflectrace.journal.packing import Packer
from reflectrace.journal.records import FORMAT_VERSION, span_record
from reflectrace.model import Step

# A journal is written in segments of this size. A reader can delete one only after the writer has left it.
SEGMENT_BYTES = 8 * 1024 * 1024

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
        except OSError:
            return None
        return state if state.st_ino == self._inode and state.st_dev == self._device else None

    def close(self) -> None:
        if self.state() is not None:
            os.close(self.number)


class Journal:
    """Opens its files at the first write. Every method that writes may raise OSError."""

    def __init__(self, store: Path) -> None:
        self.store = store
        self.launch: launch.Launch | None = None
        # Re-entrant, since the garbage collector may close a traced generator in the middle of a write.
        self._mutex = threading.RLock()
        self._epoch = object()
        self._alive: _File | None = None
        self._writer = ""
        self._segment = 0
        self._file: _File | None = None
        self._mid_line = False
        # How many episode functions the segment's header lists. A later one needs a new header, and so a new segment.
        self._functions_listed = 0
        _journals.add(self)

    def write(self, steps: Iterable[Step], packer: Packer) -> None:
        with self._mutex:
            self._make_ready()
            if packer.epoch is not self._epoch:
                packer.forget(self._epoch)
            lines: list[bytes] = []
            try:
                for step in steps:
                    record = span_record(step, packer.pack(step.content, lines))
                    lines.append(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
                self._append(b"".join(lines))
            except BaseException:
                packer.forget()
                raise

    def write_lines(self, lines: bytes) -> None:
        with self._mutex:
            self._make_ready()
            self._append(lines)

    def sync(self) -> None:
        with self._mutex:
            if self._file is not None:
                os.fsync(self._file.number)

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
        data, self._mid_line = b"\n" + data if self._mid_line else data, True
        while (written := os.write(self._file.number, data)) < len(data):
            data = data[written:]
        self._mid_line = False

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
                self._epoch = object()
                self.close()
            self._close_segment()
        folder = location.create(self.store) / location.JOURNALS
        if self._alive is None:
            self._writer, self._segment = f"{time.time_ns():x}-{os.getpid()}-{os.urandom(3).hex()}", 0
            self._alive = _lock_while_alive(folder / f"{self._writer}.lock")
        self._file = _File(folder / f"{self._writer}.{self._segment + 1:06}.jsonl")
        self._segment, self._mid_line = self._segment + 1, False
        self._functions_listed = len(launch.functions)
        about = {"launch": launch.stamped(self.launch, self.store)} if self.launch else {}
        self._append(orjson.dumps({"reflectrace": FORMAT_VERSION, **about}, option=orjson.OPT_APPEND_NEWLINE))

    def _close_segment(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _after_fork(self) -> None:
        self._mutex = threading.RLock()
        self.close()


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

"""A command's output: the start of it is passed on, and all of it kept in a file, so that it buries no result."""

import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

SHOWN_LINES = 20
# A background program may hold the pipes open after the command has ended. It is not waited for longer than this.
_LAST_OUTPUT_S = 2


class ShortenedOutput:
    def __init__(self, process: "subprocess.Popen[bytes]", stdout: int, lines: int) -> None:
        """`process` writes both its streams to pipes. `stdout` is the descriptor that gets the first."""
        descriptor, name = tempfile.mkstemp(prefix="reflectrace-output-", suffix=".txt")
        self._file, self._path = os.fdopen(descriptor, "wb", buffering=0), Path(name)
        self._lock = threading.Lock()
        self._lines_left, self._says_so, self._is_cut = lines, lines > 0, False
        self._threads = [
            threading.Thread(target=self._copy, args=pair, daemon=True)
            for pair in ((process.stdout, stdout), (process.stderr, 2))
        ]
        for thread in self._threads:
            thread.start()

    def finish(self) -> Path | None:
        """The file with all of the output, if some of it was not shown."""
        for thread in self._threads:
            thread.join(_LAST_OUTPUT_S)
        with self._lock:
            self._file.close()
            if not self._is_cut:
                self._path.unlink()
            return self._path if self._is_cut else None

    def _copy(self, pipe: IO[bytes], descriptor: int) -> None:
        # In chunks and not by lines, since a prompt for input has no line end.
        with pipe:
            while chunk := os.read(pipe.fileno(), 65536):
                with self._lock:
                    if not self._file.closed:
                        self._pass_on(chunk, descriptor)

    def _pass_on(self, chunk: bytes, descriptor: int) -> None:
        *lines, rest = chunk.split(b"\n", self._lines_left)
        self._lines_left -= len(lines)
        hidden = b"" if self._lines_left else rest
        # The pipe must be read on even if the disk is full or our own reader has gone, or the command would hang.
        with suppress(OSError):
            os.write(descriptor, chunk[: len(chunk) - len(hidden)])
        with suppress(OSError):
            self._file.write(chunk)
            if hidden and not self._is_cut and self._says_so:
                print(
                    f"The rest of its output goes to {self._path}. --show-output shows it all.",
                    file=sys.stderr,
                )
        self._is_cut |= bool(hidden)

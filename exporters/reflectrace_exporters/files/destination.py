"""Where a file export goes. A file is written whole or not at all."""

import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from reflectrace.core.errors import ReflectraceError

STDOUT = Path("-")
# gzip's own default. Python's 9 takes three times as long for little.
_GZIP_LEVEL = 6


def write(path: Path, chunks: Iterable[bytes]) -> None:
    try:
        with ExitStack() as stack:
            file = sys.stdout.buffer if path == STDOUT else stack.enter_context(_replacing(path))
            if path.suffix.lower() == ".gz":
                # With no name and no time, the same episodes make the same file.
                stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)).writelines(chunks)
            else:
                file.writelines(chunks)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ReflectraceError(f"Cannot write {path}: {error.strerror}. Nothing has been changed.") from None


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and not path.is_file():
        # A pipe or a device, such as /dev/null, is not ours to replace.
        with path.open("wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    # It holds prompts, so a new file is private, like the store.
    descriptor, name = tempfile.mkstemp(".part", ".reflectrace-", target.parent)
    try:
        with open(descriptor, "wb") as file:  # noqa: PTH123
            yield file
            file.flush()
            os.fsync(descriptor)
        with suppress(FileNotFoundError):
            shutil.copymode(target, name)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)

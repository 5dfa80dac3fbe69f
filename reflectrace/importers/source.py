"""A file or pipe whose start can be looked at before it is read, with gzip undone."""

import gzip
import io
import zlib
from typing import IO, Any, cast

# A file that ends within this is parsed whole, which is the quicker and the more forgiving way.
HEAD_BYTES = 4 * 1024 * 1024

READ_ERRORS = (OSError, EOFError, UnicodeError, zlib.error)
_GZIP = b"\x1f\x8b"


class Source:
    def __init__(self, binary: IO[bytes]) -> None:
        ahead = _ReadAhead(binary, len(_GZIP))
        stream: Any = io.BufferedReader(ahead)
        ahead = _ReadAhead(gzip.GzipFile(fileobj=stream) if ahead.head == _GZIP else stream, HEAD_BYTES)
        self.head = ahead.head
        self.is_large = len(self.head) >= HEAD_BYTES
        self.stream = cast(IO[bytes], io.BufferedReader(ahead))


class _ReadAhead(io.RawIOBase):
    """An error in the head waits until the reader gets there, so the lines before it are kept."""

    def __init__(self, rest: Any, size: int) -> None:
        self._rest = rest
        self._error: Exception | None = None
        head, read = bytearray(), getattr(rest, "read1", rest.read)
        try:
            while len(head) < size and (chunk := read(size - len(head))):
                head += chunk
        except READ_ERRORS as error:
            self._error = error
        self.head = bytes(head)
        self._unread = io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread.read(len(buffer))
        if not data and self._error:
            raise self._error
        data = data or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

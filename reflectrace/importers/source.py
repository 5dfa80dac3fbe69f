"""A file or pipe to import: decompressed, with a start that can be looked at first, and decoded as text."""

import gzip
import io
import json
import re
import zlib
from typing import IO, Any

from reflectrace.core.errors import ReflectraceError

# A file that ends within this is parsed whole, which is the quicker and the more forgiving way.
HEAD_BYTES = 4 * 1024 * 1024

READ_ERRORS = (OSError, EOFError, UnicodeError, zlib.error)
_GZIP = b"\x1f\x8b"
# What the error handler `surrogateescape` makes of bytes that it cannot decode.
_UNDECODED = re.compile("[\udc80-\udcff]+")


def check_encoding(name: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name)
    except LookupError:
        raise ReflectraceError(
            f'--encoding takes the name of a text encoding, such as cp1251 or shift_jis, not "{name}".'
        ) from None


class Text:
    """The one place where imported bytes become text. Bytes that do not fit are read as Windows-1252."""

    def __init__(self, stream: IO[bytes], head: bytes, encoding: str | None = None) -> None:
        # A byte order mark, or the zero bytes of UTF-16 and UTF-32, count for more than the option.
        marked = json.detect_encoding(head[:4])
        self.encoding = (encoding or "UTF-8") if marked == "utf-8" else marked.upper()
        errors = "surrogateescape" if marked.startswith("utf-8") else "replace"
        self._decoded = io.TextIOWrapper(stream, encoding=self.encoding, errors=errors)
        self._line = 1
        self.first_undecoded_line: int | None = None

    def read(self, size: int = -1) -> str:
        return self._checked(self._decoded.read(size))

    def readline(self, size: int) -> str:
        return self._checked(self._decoded.readline(size))

    def _checked(self, text: str) -> str:
        if not text.isascii() and (found := _UNDECODED.search(text)):
            line = self._line + text.count("\n", 0, found.start())
            self.first_undecoded_line = self.first_undecoded_line or line
            text = _UNDECODED.sub(
                lambda run: run[0].encode(errors="surrogateescape").decode("cp1252", "replace"), text
            )
        self._line += text.count("\n")
        return text


class Source:
    """Read either `stream` or `text`. Looking at `head` uses up neither."""

    def __init__(self, binary: IO[bytes], encoding: str | None = None) -> None:
        ahead = _ReadAhead(binary, len(_GZIP))
        stream: Any = io.BufferedReader(ahead)
        ahead = _ReadAhead(gzip.GzipFile(fileobj=stream) if ahead.head == _GZIP else stream, HEAD_BYTES)
        self.head = ahead.head
        self.is_large = len(self.head) >= HEAD_BYTES
        self.stream = io.BufferedReader(ahead)
        self.text = Text(self.stream, self.head, encoding)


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

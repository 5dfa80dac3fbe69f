"""Stand-ins for the body of a urllib3 response, through which botocore and requests both read."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

from reflectrace.capture.exchange import Exchange


class Served(io.RawIOBase):
    """A recorded body, with the methods of urllib3's response that clients use."""

    def __init__(self, body: Iterable[bytes]) -> None:
        self._chunks = iter(body)
        self._left = b""

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._chunks

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(-1 if size is None else size) or b""

    def readinto(self, buffer: Any, /) -> int:
        data = self._left or next(self._chunks, b"")
        size = min(len(buffer), len(data))
        buffer[:size], self._left = data[:size], data[size:]
        return size


class Copied:
    """The body of a response, with a copy going to the exchange."""

    def __init__(self, raw: Any, exchange: Exchange) -> None:
        self._raw = raw
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._exchange.copied(self._raw.stream(*args, **kwargs))

    def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        try:
            data: bytes = self._raw.read(amt, *args, **kwargs)
        except BaseException as error:
            self._exchange.finish(error)
            raise
        self._exchange.received(data)
        if amt is None or amt < 0 or (amt and not data):
            self._exchange.finish()
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readlines(self) -> list[bytes]:
        return io.BytesIO(self.read()).readlines()

    def __iter__(self) -> Iterator[bytes]:
        return self._exchange.copied(self._raw)

    def close(self) -> None:
        self._exchange.finish()
        self._raw.close()

    def __del__(self) -> None:
        self._exchange.finish()

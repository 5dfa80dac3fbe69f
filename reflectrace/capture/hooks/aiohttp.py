"""The hook into aiohttp, which Google's client prefers for async calls wherever it is installed.

A request that is made inside a step gets one more client middleware, the innermost. That runs once for each try,
and sees the request as it is sent. Middlewares came with aiohttp 3.12.
"""

import functools
import inspect
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from types import ModuleType, SimpleNamespace
from typing import Any

from reflectrace.capture import interception
from reflectrace.capture.exchange import Exchange
from reflectrace.capture.hooks.errors import recorded_error
from reflectrace.providers.http import Request, Response

_READS = ("read", "readany", "readline", "readuntil", "readexactly", "readchunk")
# Each of these reads through one of the methods above.
_ITERATORS = ("iter_any", "iter_chunked", "iter_chunks")


def hook(aiohttp: ModuleType) -> None:
    request = aiohttp.ClientSession._request
    if "middlewares" not in inspect.signature(request).parameters:
        return
    middleware = _Hook(aiohttp).watch

    @functools.wraps(request)
    async def watched(session: Any, *args: Any, **kwargs: Any) -> Any:
        if interception.is_recording() and not interception.is_sending.get():
            given = kwargs.get("middlewares")
            theirs = getattr(session, "_middlewares", None) if given is None else given
            kwargs["middlewares"] = (*(theirs or ()), middleware)
        return await request(session, *args, **kwargs)

    aiohttp.ClientSession._request = watched


class _Hook:
    def __init__(self, aiohttp: ModuleType) -> None:
        self._aiohttp = aiohttp
        self._served = type(_Served.__name__, (_Served, aiohttp.StreamReader), {})

    async def watch(self, request: Any, send: Callable[[Any], Awaitable[Any]]) -> Any:
        if (route := interception.route(lambda: self._as_ours(request))) is None:
            return await send(request)
        try:
            if route.answer:
                response = self._as_theirs(await route.answer.respond_async(self._error), request)
            else:
                if route.request != self._as_ours(request):
                    await _change(request, route.request)
                response = await send(request)
        except BaseException as error:
            route.exchange.finish(error)
            raise
        route.exchange.answered(response.status, response.headers)
        response.content = _Copied(response.content, route.exchange)
        return response

    def _as_ours(self, request: Any) -> Request:
        is_in_memory = isinstance(request.body, self._aiohttp.BytesPayload)
        headers = {name.lower(): value for name, value in request.headers.items()}
        return Request(
            request.method, str(request.url), headers, bytes(request.body._value) if is_in_memory else b""
        )

    def _as_theirs(self, ours: Response, request: Any) -> Any:
        arguments = {
            "writer": None,
            "continue100": None,
            "timer": None,
            "request_info": request.request_info,
            "traces": [],
            "loop": request.loop,
            "session": request.session,
            "stream_writer": SimpleNamespace(output_size=0),
        }
        # They differ between versions.
        taken = inspect.signature(self._aiohttp.ClientResponse).parameters
        response = request.response_class(
            request.method, request.url, **{name: arguments[name] for name in arguments if name in taken}
        )
        multidict = sys.modules["multidict"]
        response.version, response.status, response.reason = (
            request.version,
            ours.status,
            "",
        )
        response._headers = multidict.CIMultiDictProxy(multidict.CIMultiDict(ours.headers))
        response._raw_headers = tuple((name.encode(), value.encode()) for name, value in ours.headers.items())
        response.content = self._served(_NoConnection(), 2**16)
        response.content.chunks = aiter(ours.body)
        return response

    def _error(self, name: str, message: str) -> Exception | None:
        return recorded_error(
            [TimeoutError if name == "TimeoutError" else vars(self._aiohttp).get(name)], message
        )


async def _change(request: Any, ours: Request) -> None:
    """Make aiohttp's request the one that a fork wants sent."""
    request.url = type(request.url)(ours.url, encoded=True)
    request.headers.update(ours.headers)
    await request.update_body(ours.body)


class _NoConnection:
    """What a `StreamReader` asks of its connection."""

    _reading_paused = False

    def pause_reading(self, **options: Any) -> None:
        pass

    def resume_reading(self, **options: Any) -> None:
        pass


class _Served:
    """Mixed into aiohttp's `StreamReader`: where that would wait for the network, it gets a recorded chunk."""

    chunks: AsyncIterator[bytes]
    feed_data: Callable[[bytes], object]
    feed_eof: Callable[[], None]

    async def _wait(self, func_name: str) -> None:
        if (chunk := await anext(self.chunks, None)) is None:
            self.feed_eof()
        else:
            self.feed_data(chunk)


class _Copied:
    """A response's `StreamReader`, with a copy of what is read going to the exchange."""

    def __init__(self, reader: Any, exchange: Exchange) -> None:
        self._reader = reader
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        if name in _ITERATORS:
            return functools.partial(getattr(type(self._reader), name), self)
        found = getattr(self._reader, name)
        return functools.partial(self._read, found) if name in _READS else found

    def __aiter__(self) -> Any:
        return type(self._reader).__aiter__(self)

    async def _read(self, read: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Any:
        try:
            result = await read(*args, **kwargs)
        except BaseException as error:
            self._exchange.finish(error)
            raise
        self._exchange.received(result[0] if isinstance(result, tuple) else result)
        if self._reader.at_eof():
            self._exchange.finish()
        return result

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """This is how a response tells its reader that it was closed or released."""
        self._exchange.finish()
        self._reader.set_exception(*args, **kwargs)

    def __del__(self) -> None:
        self._exchange.finish()

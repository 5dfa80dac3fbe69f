"""Watch the HTTP client that the model SDKs share.

Its `_send_single_request` runs once for each try, and serves every version of `openai` and `anthropic`, also for
clients that were made before we came. Nothing is changed on the way: the response's bytes are only copied.
The public `send` will not do, since `openai` reads and retries differently when it finds that one replaced.
"""

import functools
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from types import ModuleType
from typing import Any

from reflectrace.capture import frames, interception
from reflectrace.capture.interception import Route
from reflectrace.capture.requests import exchange
from reflectrace.capture.requests.exchange import Exchange
from reflectrace.core import faults

_watched: set[str] = set()


@functools.cache
def install() -> None:
    import wrapt

    for name in ("httpx", "httpx2"):
        wrapt.register_post_import_hook(_watch, name)


def is_installed() -> bool:
    return bool(_watched)


def _watch(httpx: ModuleType) -> None:
    try:
        # One library may stand in for the other under its name.
        if httpx.Client.__module__ not in _watched:
            for client, watching in ((httpx.Client, _sending), (httpx.AsyncClient, _sending_async)):
                client._send_single_request = watching(httpx, client._send_single_request)
            _watched.add(httpx.Client.__module__)
    except Exception as error:
        faults.report(f"watch {httpx.__name__}, so only responses that steps return are counted", error)


def _route(httpx: ModuleType, request: Any) -> Route:
    if interception.session is not None:
        return interception.session.route(httpx, request)
    try:
        parent = frames.current.get()
        asked = None if parent is None else exchange.recognise(httpx, request)
        return Route(Exchange.open(httpx, parent, asked) if parent and asked else None, request)
    except Exception as error:
        faults.report("record a model request", error)
        return Route(None, request)


class _Copied:
    def __init__(self, stream: Any, watcher: Exchange) -> None:
        self._stream = stream
        self._watcher = watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __del__(self) -> None:
        self._watcher.finish()


def _sending(httpx: ModuleType, send: Callable[..., Any]) -> Callable[..., Any]:
    class Copied(_Copied, httpx.SyncByteStream):  # type: ignore[name-defined,misc]
        def __iter__(self) -> Iterator[bytes]:
            try:
                for chunk in self._stream:
                    self._watcher.received(chunk)
                    yield chunk
            except BaseException as error:
                self._watcher.finish(error)
                raise
            self._watcher.finish()

        def close(self) -> None:
            self._watcher.finish()
            self._stream.close()

    @functools.wraps(send)
    def watched(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        watcher, request, stand_in = _route(httpx, request)
        if watcher is None:
            return send(client, request, *args, **kwargs)
        try:
            response = stand_in.plain() if stand_in else send(client, request, *args, **kwargs)
        except BaseException as error:
            watcher.finish(error)
            raise
        if watcher.answered(response):
            response.stream = Copied(response.stream, watcher)
        return response

    return watched


def _sending_async(httpx: ModuleType, send: Callable[..., Any]) -> Callable[..., Any]:
    class Copied(_Copied, httpx.AsyncByteStream):  # type: ignore[name-defined,misc]
        async def __aiter__(self) -> AsyncIterator[bytes]:
            chunks = aiter(self._stream)
            try:
                async for chunk in chunks:
                    self._watcher.received(chunk)
                    yield chunk
            except BaseException as error:
                self._watcher.finish(error)
                raise
            finally:
                if isinstance(chunks, AsyncGenerator):
                    await chunks.aclose()
            self._watcher.finish()

        async def aclose(self) -> None:
            self._watcher.finish()
            await self._stream.aclose()

    @functools.wraps(send)
    async def watched(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        watcher, request, stand_in = _route(httpx, request)
        if watcher is None:
            return await send(client, request, *args, **kwargs)
        try:
            response = await (stand_in.coroutine() if stand_in else send(client, request, *args, **kwargs))
        except BaseException as error:
            watcher.finish(error)
            raise
        if watcher.answered(response):
            response.stream = Copied(response.stream, watcher)
        return response

    return watched

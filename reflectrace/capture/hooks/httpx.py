"""The hook into httpx, the HTTP client that most model SDKs share, and into its fork httpx2.

Its `_send_single_request` runs once for each try, and serves every version of `openai` and `anthropic`, also for
clients that were made before the hook. Nothing is changed on the way: the response's bytes are only copied.
The public `send` will not do, since `openai` reads and retries differently when it finds that one replaced.
"""

import functools
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from types import ModuleType
from typing import Any

from reflectrace.capture import interception
from reflectrace.capture.exchange import Exchange
from reflectrace.capture.interception import MakeError, Route
from reflectrace.core import signals
from reflectrace.providers.http import Body, Request, Response

_hooked: set[str] = set()


def hook(httpx: ModuleType) -> None:
    # One library may stand in for the other under its name.
    if httpx.Client.__module__ not in _hooked:
        _Hook(httpx).attach()
        _hooked.add(httpx.Client.__module__)


def is_hooked() -> bool:
    return bool(_hooked)


class _Copied:
    """The body of a response, with a copy going to the exchange."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        return self._exchange.copied(self._stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._exchange.copied_async(self._stream)

    def close(self) -> None:
        self._exchange.finish()
        self._stream.close()

    async def aclose(self) -> None:
        self._exchange.finish()
        await self._stream.aclose()

    def __del__(self) -> None:
        self._exchange.finish()


class _Served:
    def __init__(self, body: Body) -> None:
        self._body = body

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._body)


class _Hook:
    def __init__(self, httpx: ModuleType) -> None:
        self._httpx = httpx
        # httpx checks that a body is of its own classes.
        streams = (httpx.SyncByteStream, httpx.AsyncByteStream)
        self._copied, self._served = (
            type(ours.__name__, (ours, *streams), {}) for ours in (_Copied, _Served)
        )

    def attach(self) -> None:
        send, send_async = (
            self._httpx.Client._send_single_request,
            self._httpx.AsyncClient._send_single_request,
        )

        @functools.wraps(send)
        def watched(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            if (route := interception.route(lambda: self._as_ours(request))) is None:
                return send(client, request, *args, **kwargs)
            try:
                if route.answer:
                    response = self._as_theirs(route.answer.respond(self._errors(request)), request)
                else:
                    response = send(client, self._to_send(route, request), *args, **kwargs)
                return self._watch(response, route.exchange)
            except BaseException as error:
                route.exchange.finish(error)
                raise

        @functools.wraps(send_async)
        async def watched_async(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            if (route := interception.route(lambda: self._as_ours(request))) is None:
                return await send_async(client, request, *args, **kwargs)
            sending = interception.is_sending.set(True)
            try:
                if route.answer:
                    response = self._as_theirs(
                        await route.answer.respond_async(self._errors(request)), request
                    )
                else:
                    response = await send_async(client, self._to_send(route, request), *args, **kwargs)
                return self._watch(response, route.exchange)
            except BaseException as error:
                route.exchange.finish(error)
                raise
            finally:
                # The garbage collector closes a coroutine in another context.
                with signals.suppress(ValueError):
                    interception.is_sending.reset(sending)

        self._httpx.Client._send_single_request = watched
        self._httpx.AsyncClient._send_single_request = watched_async

    def _as_ours(self, request: Any) -> Request:
        body = b""
        with signals.suppress(self._httpx.RequestNotRead):
            body = request.content
        return Request(request.method, str(request.url), request.headers, body)

    def _to_send(self, route: Route, request: Any) -> Any:
        """The client's own request, unless a fork has changed it."""
        ours = route.request
        if ours == self._as_ours(request):
            return request
        headers = self._httpx.Headers(ours.headers)
        headers.pop("content-length", None)
        return self._httpx.Request(
            ours.method, ours.url, headers=headers, content=ours.body, extensions=request.extensions
        )

    def _as_theirs(self, ours: Response, request: Any) -> Any:
        body = self._served(ours.body)
        response = self._httpx.Response(ours.status, headers=ours.headers, stream=body, request=request)
        response.elapsed = timedelta(0)
        return response

    def _errors(self, request: Any) -> MakeError:
        def make(name: str, message: str) -> Any:
            kind = vars(self._httpx).get(name)
            is_theirs = isinstance(kind, type) and issubclass(kind, self._httpx.TransportError)
            return kind(message, request=request) if kind and is_theirs else None

        return make

    def _watch(self, response: Any, exchange: Exchange) -> Any:
        try:
            # A mock transport gives a response that has been read already.
            body = response.content
        except self._httpx.ResponseNotRead:
            encoding = response.headers.get("content-encoding", "identity")
            exchange.answered(
                response.status_code, response.headers, functools.partial(self._decompressed, encoding)
            )
            response.stream = self._copied(response.stream, exchange)
        else:
            exchange.answered(response.status_code, response.headers)
            exchange.received(body)
            exchange.finish()
        return response

    def _decompressed(self, encoding: str, raw: bytes) -> bytes:
        httpx, parts = self._httpx, []
        response = httpx.Response(200, headers={"content-encoding": encoding}, stream=httpx.ByteStream(raw))
        with signals.suppress(httpx.DecodingError):  # it was cut short
            for part in response.iter_bytes():
                parts.append(part)
        return b"".join(parts)

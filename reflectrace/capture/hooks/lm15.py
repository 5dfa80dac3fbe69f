"""The hook into lm15, the HTTP client that DSPy brings with it. It writes to sockets itself."""

import dataclasses
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from types import ModuleType
from typing import Any

from reflectrace.capture import interception
from reflectrace.capture.exchange import Exchange
from reflectrace.capture.hooks.errors import recorded_error
from reflectrace.capture.interception import Route
from reflectrace.providers.http import Request, Response


def hook(transports: ModuleType) -> None:
    _Hook(transports).attach()


class _Hook:
    def __init__(self, transports: Any) -> None:
        self._transports = transports
        self._response, self._async_response = transports.TransportResponse, transports.AsyncTransportResponse

    def attach(self) -> None:
        plain, asynchronous = self._transports.StdlibTransport, self._transports.StdlibAsyncTransport
        send, send_async = plain.stream, asynchronous.stream
        plain.stream = functools.update_wrapper(lambda own, request: self._send(send, own, request), send)
        asynchronous.stream = functools.update_wrapper(
            lambda own, request: _Opening(lambda: self._send_async(send_async, own, request)), send_async
        )

    def _send(self, send: Callable[..., Any], transport: Any, request: Any) -> Any:
        if (route := interception.route(lambda: _as_ours(request))) is None:
            return send(transport, request)
        exchange = route.exchange
        try:
            if route.answer:
                served = route.answer.respond(self._error)
                response = self._response(**_head(served), chunks=iter(served.body), release=lambda _: None)
            else:
                response = send(transport, _to_send(route, request))
        except BaseException as error:
            exchange.finish(error)
            raise

        def release(is_read: bool) -> None:
            exchange.finish()
            response.close()

        return self._response(
            **_answered(exchange, response), chunks=exchange.copied(response), release=release
        )

    async def _send_async(self, send: Callable[..., Any], transport: Any, request: Any) -> Any:
        if (route := interception.route(lambda: _as_ours(request))) is None:
            return await send(transport, request)
        exchange = route.exchange
        try:
            if route.answer:
                served = await route.answer.respond_async(self._error)
                body: AsyncIterator[bytes] = aiter(served.body)
                response = self._async_response(**_head(served), chunks=body, release=_nothing_to_release)
            else:
                response = await send(transport, _to_send(route, request))
        except BaseException as error:
            exchange.finish(error)
            raise

        async def release(is_read: bool) -> None:
            exchange.finish()
            await response.aclose()

        chunks = exchange.copied_async(response)
        return self._async_response(**_answered(exchange, response), chunks=chunks, release=release)

    def _error(self, name: str, message: str) -> Exception | None:
        return recorded_error([vars(self._transports).get(name)], message)


class _Opening:
    """What the async transport returns: it may be awaited, or entered."""

    def __init__(self, send: Callable[[], Awaitable[Any]]) -> None:
        self._send = send

    def __await__(self) -> Any:
        return self._send().__await__()

    async def __aenter__(self) -> Any:
        self._response = await self._send()
        return self._response

    async def __aexit__(self, *error: object) -> None:
        await self._response.aclose()


async def _nothing_to_release(is_read: bool) -> None:
    """A recorded response has no connection."""


def _as_ours(request: Any) -> Request:
    headers = {name.lower(): value for name, value in request.headers}
    return Request(request.method, request.url, headers, request.body)


def _to_send(route: Route, request: Any) -> Any:
    """The client's own request, unless a fork has changed it."""
    ours = route.request
    if ours == _as_ours(request):
        return request
    headers = [(name, value) for name, value in ours.headers.items() if name != "content-length"]
    return dataclasses.replace(request, url=ours.url, headers=headers, body=ours.body)


def _head(served: Response) -> dict[str, Any]:
    headers = list(served.headers.items())
    return {"status": served.status, "reason": "", "headers": headers, "http_version": "HTTP/1.1"}


def _answered(exchange: Exchange, response: Any) -> dict[str, Any]:
    """The response's head. Its body comes decompressed."""
    exchange.answered(response.status, dict(response.headers))
    return {name: getattr(response, name) for name in ("status", "reason", "headers", "http_version")}

"""The one route, as an ASGI application. Whatever can be refused from the headers is refused before the body."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Executor
from http import HTTPStatus
from typing import Any

from reflectrace.core import faults
from reflectrace.core.errors import ReflectraceError
from reflectrace.importers.receiver import protocol
from reflectrace.importers.receiver.access import RefusalError, check_request
from reflectrace.importers.receiver.batches import BatchResult, BatchWriter

PATH = "/v1/traces"
STORE_ERRORS = (OSError, sqlite3.Error, ReflectraceError)
# Past so many requests in hand, or the bytes of so many bodies of the largest size, senders get a 503 and try again.
MOST_REQUESTS = 512
_LARGEST_BODIES = 4
BODY_TIMEOUT_S = 60

_Message = Mapping[str, Any]
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"www-authenticate": "Bearer"},
    HTTPStatus.METHOD_NOT_ALLOWED: {"allow": "POST"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"retry-after": "1"},
}


class Receiver:
    def __init__(self, writer: BatchWriter, worker: Executor, token: str | None, most_bytes: int) -> None:
        self._writer = writer
        self._worker = worker
        self._token = token
        self._most_bytes = most_bytes
        self._requests = self._held_bytes = 0

    async def __call__(
        self,
        scope: _Message,
        receive: Callable[[], Awaitable[_Message]],
        send: Callable[[Any], Awaitable[None]],
    ) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        encoding = headers.get("content-encoding", "").strip().lower()
        try:
            check_request(headers, self._token)
            _check_route(scope, media_type, encoding)
            protocol.check_size(int(headers.get("content-length", 0)), self._most_bytes)
            taken = await self._take(receive, media_type, encoding)
            status, body = HTTPStatus.OK, protocol.success(taken, media_type)
            if taken.rejected:
                faults.warn_once("reflectrace rejected some spans, and told their sender", taken.first_reason)
        except RefusalError as refusal:
            status, body = refusal.status, protocol.failure(refusal, media_type)
            faults.warn_once(f"reflectrace refused a request with {status.value}", str(refusal).rstrip("."))
        answer = {
            "content-type": media_type if media_type == protocol.PROTOBUF else protocol.JSON,
            "content-length": str(len(body)),
            **_HEADERS.get(status, {}),
        }
        pairs = [(name.encode(), value.encode()) for name, value in answer.items()]
        await send({"type": "http.response.start", "status": status.value, "headers": pairs})
        await send({"type": "http.response.body", "body": body})

    async def _take(
        self, receive: Callable[[], Awaitable[_Message]], media_type: str, encoding: str
    ) -> BatchResult:
        body = bytearray()
        self._requests += 1
        try:
            await self._read_into(body, receive)
            spans = protocol.spans_of(body, media_type, encoding, self._most_bytes)
            return await asyncio.wrap_future(self._worker.submit(self._writer.take, spans))
        except STORE_ERRORS as error:
            faults.warn_once("reflectrace cannot write to the store", str(error))
            raise RefusalError(
                HTTPStatus.SERVICE_UNAVAILABLE, "The store cannot be written to: try again."
            ) from None
        except asyncio.CancelledError:
            # The shutdown timeout has passed. Left uncaught, this would make uvicorn log a traceback.
            raise RefusalError(
                HTTPStatus.SERVICE_UNAVAILABLE, "The receiver is stopping: try again."
            ) from None
        except RefusalError:
            raise
        except Exception as error:
            faults.report("take a batch", error)
            raise RefusalError(
                HTTPStatus.INTERNAL_SERVER_ERROR, "reflectrace failed on this batch."
            ) from None
        finally:
            self._requests -= 1
            self._held_bytes -= len(body)

    async def _read_into(self, body: bytearray, receive: Callable[[], Awaitable[_Message]]) -> None:
        try:
            async with asyncio.timeout(BODY_TIMEOUT_S):
                while (message := await receive())["type"] == "http.request":
                    chunk = message.get("body", b"")
                    body += chunk
                    self._held_bytes += len(chunk)
                    protocol.check_size(len(body), self._most_bytes)
                    if (
                        self._requests > MOST_REQUESTS
                        or self._held_bytes > _LARGEST_BODIES * self._most_bytes
                    ):
                        raise RefusalError(
                            HTTPStatus.SERVICE_UNAVAILABLE, "Too many batches are waiting: try again."
                        )
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            raise RefusalError(
                HTTPStatus.REQUEST_TIMEOUT, f"The body took more than {BODY_TIMEOUT_S} s."
            ) from None
        raise RefusalError(HTTPStatus.BAD_REQUEST, "The sender hung up in the middle of the body.")


def _check_route(scope: _Message, media_type: str, encoding: str) -> None:
    if scope["path"] != PATH:
        raise RefusalError(HTTPStatus.NOT_FOUND, f"Only traces are taken, at {PATH}.")
    if scope["method"] != "POST":
        raise RefusalError(HTTPStatus.METHOD_NOT_ALLOWED, "Send traces with POST.")
    if media_type not in (protocol.PROTOBUF, protocol.JSON):
        wanted = f"The content type must be {protocol.PROTOBUF} or {protocol.JSON}."
        raise RefusalError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, wanted)
    if encoding not in protocol.ENCODINGS:
        raise RefusalError(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "The content encoding must be gzip, deflate or none."
        )

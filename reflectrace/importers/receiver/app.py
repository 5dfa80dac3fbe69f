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
# Request bodies in memory at once. Further requests get a 503, after which senders try again.
MOST_HELD = 16
BODY_TIMEOUT_S = 60

_Message = Mapping[str, Any]
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"www-authenticate": "Bearer"},
    HTTPStatus.METHOD_NOT_ALLOWED: {"allow": "POST"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"retry-after": "1"},
}


class Receiver:
    def __init__(self, writer: BatchWriter, worker: Executor, token: str | None) -> None:
        self._writer = writer
        self._worker = worker
        self._token = token
        self._held = 0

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
            protocol.check_size(int(headers.get("content-length", 0)))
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
        if self._held >= MOST_HELD:
            raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, "Too many batches are waiting: try again.")
        self._held += 1
        try:
            spans = protocol.spans_of(await _body(receive), media_type, encoding)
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
            self._held -= 1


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


async def _body(receive: Callable[[], Awaitable[_Message]]) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                protocol.check_size(len(body))
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        raise RefusalError(
            HTTPStatus.REQUEST_TIMEOUT, f"The body took more than {BODY_TIMEOUT_S} s."
        ) from None
    raise RefusalError(HTTPStatus.BAD_REQUEST, "The sender hung up in the middle of the body.")

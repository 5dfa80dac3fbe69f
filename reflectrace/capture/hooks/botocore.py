"""The hook into botocore, which is under boto3, and which signs the requests of other clients too.

`URLLib3Session.send` runs once for each try, also for clients that were made before the hook.
"""

import functools
import io
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any

from reflectrace.capture import interception, signatures
from reflectrace.capture.exchange import Exchange
from reflectrace.capture.hooks.errors import recorded_error
from reflectrace.capture.interception import Route
from reflectrace.core import faults
from reflectrace.providers.http import Request, Response
from reflectrace.recorded.masking import remember_secret

_SIGNATURE_HEADERS = ("authorization", "x-amz-date", "x-amz-security-token")


def hook(httpsession: ModuleType) -> None:
    send = httpsession.URLLib3Session.send

    @functools.wraps(send)
    def watched(session: Any, request: Any) -> Any:
        if (route := interception.route(lambda: _as_ours(request))) is None:
            return send(session, request)
        try:
            if route.answer:
                response = _as_theirs(route.answer.respond(_error), request)
            else:
                response = send(session, _to_send(route, request))
        except BaseException as error:
            route.exchange.finish(error)
            raise
        route.exchange.answered(response.status_code, response.headers)
        if request.stream_output:
            response.raw = _Copied(response.raw, route.exchange)
        else:
            route.exchange.received(response.content)
            route.exchange.finish()
        return response

    httpsession.URLLib3Session.send = watched


def hook_signers(auth: ModuleType) -> None:
    # The two differ where AWS's native library is installed.
    for signer in {auth.SigV4Auth, auth.AUTH_TYPE_MAPS["v4"]}:
        _hook_signer(signer)


def _hook_signer(kind: Any) -> None:
    add_auth = kind.add_auth

    def sign(signer: Any, request: Request) -> Request:
        stale = (*_SIGNATURE_HEADERS, "content-length")
        headers = {name: value for name, value in request.headers.items() if name not in stale}
        theirs = _awsrequest().AWSRequest(request.method, request.url, headers, request.body)
        add_auth(signer, theirs)
        return replace(request, headers={name.lower(): value for name, value in theirs.headers.items()})

    @functools.wraps(add_auth)
    def watched(signer: Any, request: Any) -> Any:
        result = add_auth(signer, request)
        if interception.is_recording():
            with faults.guarded("note the credentials of a request to AWS"):
                # The secret key is in no request, so this is the one place to learn it.
                remember_secret(str(signer.credentials.secret_key))
                if interception.session is not None and "Authorization" in request.headers:
                    signatures.remember(request.headers["Authorization"], functools.partial(sign, signer))
        return result

    kind.add_auth = watched


def _awsrequest() -> ModuleType:
    return sys.modules["botocore.awsrequest"]


def _as_ours(request: Any) -> Request:
    headers = {
        name.lower(): value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for name, value in request.headers.items()
    }
    body = request.body.encode() if isinstance(request.body, str) else request.body
    return Request(
        request.method, request.url, headers, bytes(body) if isinstance(body, bytes | bytearray) else b""
    )


def _to_send(route: Route, request: Any) -> Any:
    """The client's own request, unless a fork has changed it."""
    ours = route.request
    if ours == _as_ours(request):
        return request
    headers = _awsrequest().HeadersDict({**ours.headers, "content-length": str(len(ours.body))})
    return _awsrequest().AWSPreparedRequest(ours.method, ours.url, headers, ours.body, request.stream_output)


def _as_theirs(ours: Response, request: Any) -> Any:
    response = _awsrequest().AWSResponse(request.url, ours.status, ours.headers, _Served(ours.body))
    if not request.stream_output:
        _ = response.content  # reads the body, as `send` does
    return response


def _error(name: str, message: str) -> Exception | None:
    # While a stream is being read, botocore lets the errors of urllib3 through.
    modules = ("botocore.exceptions", "urllib3.exceptions")
    return recorded_error([vars(sys.modules[module]).get(name) for module in modules], message)


class _Served(io.RawIOBase):
    """A recorded body, with the methods of urllib3's response that botocore uses."""

    def __init__(self, body: Iterable[bytes]) -> None:
        self._chunks = iter(body)
        self._left = b""

    def stream(self) -> Iterator[bytes]:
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


class _Copied:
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

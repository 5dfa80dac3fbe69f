"""OTLP/HTTP. It goes through urllib3, which capture does not watch, and follows no redirect with our headers."""

import gzip
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import orjson
import urllib3
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from urllib3.exceptions import HTTPError, SSLError

from reflectrace.core.numbers import number
from reflectrace_exporters.otlp.answer import Answer, Outcome
from reflectrace_exporters.otlp.endpoint import Endpoint

# The specification allows a retry after these, and after a lost connection.
_OUTCOMES: dict[int, Outcome] = {
    **dict.fromkeys((429, 502, 503, 504), "again"),
    400: "invalid",
    413: "too_large",
}
_MOST_RESPONSE_BYTES = 64 * 1024


class HttpTransport:
    def __init__(self, endpoint: Endpoint, media_type: str) -> None:
        self._endpoint = endpoint
        self._url = f"{endpoint}?{endpoint.query}".removesuffix("?")
        self._headers = {"user-agent": "reflectrace", **dict(endpoint.headers), "content-type": media_type}
        if endpoint.gzip:
            self._headers["content-encoding"] = "gzip"
        self._pool: urllib3.PoolManager | None = None

    def send(self, request: bytes) -> Answer:
        body = gzip.compress(request, 1) if self._endpoint.gzip else request
        try:
            self._pool = self._pool or _pool_for(self._endpoint)
            response = self._pool.request(
                "POST", self._url, body=body, headers=self._headers, redirect=False, preload_content=False
            )
            said = response.read(_MOST_RESPONSE_BYTES)
            if len(said) == _MOST_RESPONSE_BYTES:
                response.close()
            response.release_conn()
        except ValueError:
            return Answer("refused", "the URL, or that of the proxy, cannot be used")
        except (HTTPError, OSError) as error:
            return _failure(error)
        return _answer(response, said)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.clear()


def _pool_for(endpoint: Endpoint) -> urllib3.PoolManager:
    options: dict[str, Any] = {"retries": False, "timeout": endpoint.timeout_s}
    if endpoint.secure:
        options |= {
            "ca_certs": endpoint.certificate,
            "cert_file": endpoint.client_certificate,
            "key_file": endpoint.client_key,
        }
    # The variables only: asking macOS for its proxies crashes a forked child.
    proxies = getproxies_environment()
    proxy = proxies.get("https" if endpoint.secure else "http")
    local = endpoint.address.rpartition(":")[0] in ("localhost", "127.0.0.1", "[::1]")
    if not proxy or local or proxy_bypass_environment(endpoint.address, proxies):
        return urllib3.PoolManager(**options)
    parts = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=unquote(parts.auth)) if parts.auth else None
    return urllib3.ProxyManager(parts._replace(auth=None).url, proxy_headers=login, **options)


def _failure(error: Exception) -> Answer:
    cause: BaseException = error
    while inner := cause.__cause__ or cause.__context__:
        cause = inner
    said = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
    # A wrong certificate stays wrong, unlike a connection that ended half way through.
    return Answer("refused" if isinstance(error, SSLError) and "EOF" not in said else "again", said)


def _answer(response: urllib3.BaseHTTPResponse, said: bytes) -> Answer:
    media_type = response.headers.get("content-type", "").lower()
    if 200 <= response.status < 300:
        if "html" in media_type and said.lstrip().startswith(b"<"):
            return Answer("refused", "it answered with a web page, so this is not its OTLP endpoint")
        taken = ExportTraceServiceResponse()
        _read_into(taken, said, media_type)
        return Answer.of(taken)
    status = Status()
    _read_into(status, said, media_type)
    detail = status.message or ("" if "html" in media_type else said.decode(errors="replace"))
    return Answer(
        _OUTCOMES.get(response.status, "refused"),
        f"HTTP {response.status} {detail or response.reason or ''}".strip(),
        wait_s=_seconds(response.headers.get("retry-after", "")),
    )


def _read_into(message: Message, said: bytes, media_type: str) -> None:
    """Many servers answer with a body of their own, and the status then says it all."""
    with suppress(DecodeError, json_format.ParseError, ValueError):
        if "json" not in media_type and not said.startswith(b"{"):
            message.MergeFromString(said)
        elif isinstance(fields := orjson.loads(said), dict):
            json_format.ParseDict(fields, message, ignore_unknown_fields=True)


def _seconds(retry_after: str) -> float | None:
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return number(retry_after)

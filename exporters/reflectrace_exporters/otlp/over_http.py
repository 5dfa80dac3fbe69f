"""OTLP/HTTP through OpenTelemetry's exporter, which encodes, compresses and retries.

That exporter reports only success or failure, and counts a partial rejection or a redirect as success. So it is
given a session of ours, which reads each answer.
"""

import gzip
import logging
import random
import ssl
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import orjson
import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression, trace_exporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from reflectrace_exporters.otlp.batches import Batch
from reflectrace_exporters.otlp.endpoint import Endpoint
from reflectrace_exporters.otlp.transport import Answer, Outcome, sdk_spans

_OUTCOMES: dict[int, Outcome] = {400: "invalid", 413: "too_large"}
_EXPORTERS_HEADERS = ("content-type", "content-encoding", "content-length", "user-agent")
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {"gzip": gzip.compress, "deflate": zlib.compress}

# The exporter logs every failure, with the URL's query and so perhaps a key. We report ours once, and masked.
# What the application's own exporter logs is left alone.
_sending = ContextVar("sending", default=False)
logging.getLogger(trace_exporter.__name__).addFilter(lambda record: not _sending.get())

# The exporter draws a delay from `random` for every request, which would shift the numbers of a seeded agent.
# Which of these modules does so depends on its version.
for _name in (trace_exporter.__name__, "opentelemetry.exporter.otlp.common.http"):
    if getattr(sys.modules.get(_name), "random", None) is random:
        vars(sys.modules[_name])["random"] = random.SystemRandom()


class HttpTransport:
    def __init__(self, endpoint: Endpoint, on_retry: Callable[[str], None]) -> None:
        self._session = _Session(endpoint, on_retry)
        self._exporter = trace_exporter.OTLPSpanExporter(
            f"{endpoint}?{endpoint.query}".removesuffix("?"),
            timeout=endpoint.timeout_s,
            compression=Compression(endpoint.compression),
            session=self._session,
        )

    def send(self, batch: Batch) -> Answer:
        self._session.batch, self._session.answer = batch, None
        token = _sending.set(True)
        try:
            # Older versions let the error of a lost connection through. The session has noted it.
            with suppress(OSError):
                self._exporter.export(sdk_spans(batch.spans))
        finally:
            _sending.reset(token)
        return self._session.answer or Answer("failed", "the exporter could not make a request to that URL")

    def close(self) -> None:
        self._session.close()


class _Session(requests.Session):
    batch: Batch
    answer: Answer | None

    def __init__(self, endpoint: Endpoint, on_retry: Callable[[str], None]) -> None:
        super().__init__()
        self._endpoint = endpoint
        self._on_retry = on_retry
        # Or `.netrc` would replace our credentials, and asking macOS for its proxies would crash a forked child.
        self.trust_env = False

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        endpoint = self._endpoint
        if self.answer:
            self._on_retry(self.answer.message)
        # The exporter adds the headers and certificates that the variables name, even if they are another host's.
        for name in {name.lower() for name in request.headers}.difference(_EXPORTERS_HEADERS):
            del request.headers[name]
        request.headers.update(endpoint.headers)
        options |= _connection_options(endpoint)
        if endpoint.protocol == "json":
            # OpenTelemetry's JSON exporter is a separate pre-release, which holds the SDK to one minor version.
            request.headers["content-type"] = "application/json"
            request.prepare_body(_COMPRESSORS.get(endpoint.compression, bytes)(self.batch.as_json()), None)
        try:
            response = super().send(request, **options)
        except OSError as error:
            self.answer = Answer("failed", _root_cause(error))
            raise
        self.answer = _answer(response)
        return response


def _connection_options(endpoint: Endpoint) -> dict[str, Any]:
    # Without `all_proxy`, which mostly names a SOCKS proxy that `requests` cannot use as it is installed.
    proxies = {scheme: url for scheme, url in getproxies_environment().items() if scheme != "all"}
    is_local = endpoint.address.rpartition(":")[0] in ("localhost", "127.0.0.1", "[::1]")
    return {
        "allow_redirects": False,
        "proxies": {} if is_local or proxy_bypass_environment(endpoint.address, proxies) else proxies,
        "verify": endpoint.certificate or ssl.get_default_verify_paths().cafile or True,
        "cert": endpoint.client_certificate and (endpoint.client_certificate, endpoint.client_key),
    }


def _root_cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _answer(response: requests.Response) -> Answer:
    body, media_type = response.content, response.headers.get("content-type", "").lower()
    if 200 <= response.status_code < 300:
        if "html" in media_type and body.lstrip().startswith(b"<"):
            return Answer("failed", "it answered with a web page, so this is not its OTLP endpoint")
        accepted = ExportTraceServiceResponse()
        _read_into(accepted, body, media_type)
        return Answer.of(accepted)
    status = Status()
    _read_into(status, body, media_type)
    detail = status.message or ("" if "html" in media_type else body.decode(errors="replace"))
    return Answer(
        _OUTCOMES.get(response.status_code, "failed"),
        f"HTTP {response.status_code} {detail or response.reason or ''}".strip(),
    )


def _read_into(message: Message, body: bytes, media_type: str) -> None:
    """Many servers answer with a body that is not OTLP's. The message then stays empty."""
    with suppress(DecodeError, json_format.ParseError, ValueError):
        if "json" not in media_type and not body.startswith(b"{"):
            message.MergeFromString(body)
        elif isinstance(fields := orjson.loads(body), dict):
            json_format.ParseDict(fields, message, ignore_unknown_fields=True)

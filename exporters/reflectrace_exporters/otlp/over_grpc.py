"""OTLP/gRPC, with the encoder of OpenTelemetry's exporter and a channel of our own.

That exporter's gRPC class throws the backend's answer away and offers no way to see it. Through it a partial
rejection would pass for success, and a batch that is too large could not be told from any other failure.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import SystemRandom
from time import monotonic, sleep

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from reflectrace_exporters.otlp.batches import Batch
from reflectrace_exporters.otlp.endpoint import Endpoint
from reflectrace_exporters.otlp.transport import Answer, sdk_spans

# OTLP allows a retry after these, and after RESOURCE_EXHAUSTED if the backend names a delay.
_RETRYABLE = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
# The same as the exporter's over HTTP.
_RETRY_DELAYS_S = (1, 2, 4, 8, 16)
_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
# By default a channel waits up to two minutes before it connects again, which would outlast the retries.
_OPTIONS = (("grpc.initial_reconnect_backoff_ms", 200), ("grpc.max_reconnect_backoff_ms", 2000))


class GrpcTransport:
    def __init__(self, endpoint: Endpoint, on_retry: Callable[[str], None]) -> None:
        self._endpoint = endpoint
        self._on_retry = on_retry
        target, compression = f"dns:///{endpoint.address}", _COMPRESSIONS.get(endpoint.compression)
        if endpoint.secure:
            paths = (endpoint.certificate, endpoint.client_key, endpoint.client_certificate)
            tls = grpc.ssl_channel_credentials(*(Path(path).read_bytes() if path else None for path in paths))
            self._channel = grpc.secure_channel(target, tls, _OPTIONS, compression)
        else:
            self._channel = grpc.insecure_channel(target, _OPTIONS, compression)
        self._export = TraceServiceStub(self._channel).Export  # type: ignore[no-untyped-call]

    def send(self, batch: Batch) -> Answer:
        request, delays = encode_spans(sdk_spans(batch.spans)), iter(_RETRY_DELAYS_S)
        deadline = monotonic() + self._endpoint.timeout_s
        while True:
            try:
                return Answer.of(self._export(request, deadline - monotonic(), self._endpoint.headers))
            except grpc.RpcError as error:
                code, asked_s = error.code().name, _requested_delay(error)
                message = f"{code} {error.details() or ''}".strip()
            # Servers in Go and in Rust give different codes for a message past their limit.
            is_exhausted = code == "RESOURCE_EXHAUSTED"
            if (is_exhausted or code == "OUT_OF_RANGE") and (
                "larger than" in message or "too large" in message
            ):
                return Answer("too_large", message)
            delay = (
                next(delays, None) if code in _RETRYABLE or (is_exhausted and asked_s is not None) else None
            )
            if delay is None:
                return Answer("invalid" if code == "INVALID_ARGUMENT" else "failed", message)
            # The jitter keeps many agents from coming back at once. `random` itself may be seeded by the agent.
            wait_s = delay * SystemRandom().uniform(0.8, 1.2) if asked_s is None else asked_s
            if monotonic() + wait_s > deadline:
                return Answer("failed", message)
            self._on_retry(message)
            sleep(wait_s)

    def close(self) -> None:
        self._channel.close()


def _requested_delay(error: grpc.RpcError) -> float | None:
    for trailer in error.trailing_metadata() or ():
        if trailer.key == "grpc-status-details-bin":
            with suppress(DecodeError):
                info = RetryInfo()
                if any(detail.Unpack(info) for detail in Status.FromString(trailer.value).details):
                    return max(0.0, float(info.retry_delay.ToNanoseconds() / 1e9))
    return None

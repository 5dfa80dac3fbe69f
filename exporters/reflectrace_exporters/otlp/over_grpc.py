"""OTLP/gRPC. Imported only when it is asked for."""

from contextlib import suppress
from pathlib import Path

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from reflectrace_exporters.otlp.answer import Answer
from reflectrace_exporters.otlp.endpoint import Endpoint

_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
# The specification allows a retry after these, and after RESOURCE_EXHAUSTED with a delay to wait for.
_AGAIN = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
# By default a channel waits up to two minutes to connect again, which would outlast our own retries.
_OPTIONS = (
    ("grpc.primary_user_agent", "reflectrace"),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
)


class GrpcTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        target = f"dns:///{endpoint.address}"
        compression = grpc.Compression.Gzip if endpoint.gzip else None
        if endpoint.secure:
            files = (endpoint.certificate, endpoint.client_key, endpoint.client_certificate)
            credentials = grpc.ssl_channel_credentials(
                *(Path(one).read_bytes() if one else None for one in files)
            )
            self._channel = grpc.secure_channel(target, credentials, _OPTIONS, compression)
        else:
            self._channel = grpc.insecure_channel(target, _OPTIONS, compression)
        self._export: grpc.UnaryUnaryMultiCallable[bytes, ExportTraceServiceResponse] = (
            self._channel.unary_unary(_METHOD, None, ExportTraceServiceResponse.FromString)
        )

    def send(self, request: bytes) -> Answer:
        try:
            return Answer.of(self._export(request, self._endpoint.timeout_s, self._endpoint.headers))
        except grpc.RpcError as error:
            return _failure(error)

    def close(self) -> None:
        self._channel.close()


def _failure(error: grpc.RpcError) -> Answer:
    code, details, wait_s = error.code().name, error.details() or "", _delay(error)
    message = f"{code} {details}".strip()
    # Go's and Rust's servers give different codes for a message past their limit.
    if code in ("RESOURCE_EXHAUSTED", "OUT_OF_RANGE") and (
        "larger than" in details or "too large" in details
    ):
        return Answer("too_large", message)
    if code in _AGAIN or (code == "RESOURCE_EXHAUSTED" and wait_s is not None):
        return Answer("again", message, wait_s=wait_s)
    return Answer("invalid" if code == "INVALID_ARGUMENT" else "refused", message)


def _delay(error: grpc.RpcError) -> float | None:
    for trailer in error.trailing_metadata() or ():
        if trailer.key == "grpc-status-details-bin":
            with suppress(DecodeError):
                info = RetryInfo()
                if any(detail.Unpack(info) for detail in Status.FromString(trailer.value).details):
                    return float(info.retry_delay.ToNanoseconds() / 1e9)
    return None

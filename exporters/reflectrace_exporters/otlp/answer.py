"""What a backend said to one request, in the same words for HTTP and gRPC."""

from dataclasses import dataclass
from typing import Literal, Protocol

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

# `invalid` is about this batch; `refused` would be said of any, as with a wrong key or path.
Outcome = Literal["taken", "again", "too_large", "invalid", "refused"]


@dataclass(frozen=True, slots=True)
class Answer:
    outcome: Outcome
    # As the backend or the network put it: it may hold anything, our own headers too.
    message: str = ""
    # Of a batch that was taken, how many spans were rejected all the same.
    rejected: int = 0
    wait_s: float | None = None

    @classmethod
    def of(cls, response: ExportTraceServiceResponse) -> "Answer":
        partial = response.partial_success
        return cls("taken", partial.error_message, max(0, partial.rejected_spans))


class Transport(Protocol):
    def send(self, request: bytes) -> Answer: ...

    def close(self) -> None: ...

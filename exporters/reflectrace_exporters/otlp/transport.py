"""What HTTP and gRPC share: spans in the form that OpenTelemetry's exporters take, and the backend's answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Protocol

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode

from reflectrace_exporters.otlp.batches import Batch, OutgoingSpan
from reflectrace_exporters.otlp.endpoint import Pairs
from reflectrace_exporters.otlp.json_encoding import SCOPE

# `invalid` is the fault of this one batch. After `failed`, as with a wrong key or port, the next would fail too.
Outcome = Literal["accepted", "too_large", "invalid", "failed"]

_SCOPE = InstrumentationScope(SCOPE)


@dataclass(frozen=True, slots=True)
class Answer:
    outcome: Outcome
    # In the words of the backend or the network. It may quote anything, including our own headers.
    message: str = ""
    # How many spans of an accepted batch were rejected all the same.
    rejected: int = 0

    @classmethod
    def of(cls, response: ExportTraceServiceResponse) -> "Answer":
        partial = response.partial_success
        return cls("accepted", partial.error_message, max(0, partial.rejected_spans))


class Transport(Protocol):
    def send(self, batch: Batch) -> Answer:
        """Retry as OTLP allows, for up to the endpoint's timeout, and return the last answer."""

    def close(self) -> None: ...


def sdk_spans(spans: Iterable[OutgoingSpan]) -> list[ReadableSpan]:
    """Built without a tracer, which would make up new ids and drop attributes past its limit of 128."""
    return [
        ReadableSpan(
            name=span.name,
            context=_context(span.trace_id, span.id),
            parent=_context(span.trace_id, span.parent) if span.parent else None,
            resource=_resource(resource),
            attributes=span.attributes,
            events=[Event(event.name, event.attributes, span.end_ns) for event in span.events],
            links=[Link(_context(link.trace_id, link.span_id), link.attributes) for link in span.links],
            kind=SpanKind.CLIENT if span.client else SpanKind.INTERNAL,
            status=Status() if span.error is None else Status(StatusCode.ERROR, span.error),
            start_time=span.start_ns,
            end_time=span.end_ns,
            instrumentation_scope=_SCOPE,
        )
        for span, _, resource in spans
    ]


def _context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=False)


@lru_cache
def _resource(attributes: Pairs) -> Resource:
    return Resource(dict(attributes))

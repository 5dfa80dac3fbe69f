"""Steps as spans of the application's own OpenTelemetry provider. With no provider, nothing here runs."""

import os
import sys
from typing import TYPE_CHECKING, Any

from reflectrace.core import attributes as attr
from reflectrace.core.import_lock import importing
from reflectrace.model import Step
from reflectrace.spans.attributes import span_attributes, span_name

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, Tracer

_tracer: "tuple[object, Tracer | None] | None" = None


def tracer() -> "Tracer | None":
    """An application that never imported OpenTelemetry has no provider, and is spared the import."""
    global _tracer
    ask = getattr(sys.modules.get("opentelemetry.trace"), "get_tracer_provider", None)
    if ask is None:
        return None
    provider = ask()
    if isinstance(provider, sys.modules["opentelemetry.trace"].ProxyTracerProvider):
        return None  # none is set. Live export may be importing OpenTelemetry now, and must not be waited for
    if _tracer is None or _tracer[0] is not provider:
        with importing:
            _tracer = provider, _tracer_of(provider)
    return _tracer[1]


def _tracer_of(provider: Any) -> "Tracer | None":
    from opentelemetry import trace
    from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

    class SystemIds(RandomIdGenerator):
        """The SDK draws ids from `random`, which would shift a seeded agent's numbers, and repeat our ids."""

        def generate_span_id(self) -> int:
            return int.from_bytes(os.urandom(8)) or 1

        def generate_trace_id(self) -> int:
            return int.from_bytes(os.urandom(16)) or 1

    if isinstance(provider, trace.NoOpTracerProvider):
        return None
    ours = provider.get_tracer("reflectrace")
    if type(getattr(ours, "id_generator", None)) is RandomIdGenerator:
        ours.id_generator = SystemIds()
    return ours  # type: ignore[no-any-return]


def start(
    ours: "Tracer", step: Step, around: "Span | None", *, is_current: bool
) -> "tuple[Span, str, str, str | None] | None":
    """The span, its id, its trace's and its parent's. `around` is our own span that encloses it.

    A span that the sampler drops still has ids, so the local record is the same either way.
    """
    from opentelemetry import trace

    parent = trace.get_current_span()
    if step.kind == "llm" and parent is not around and _is_model_request(parent):
        return None  # the client has made a span for this request, and a second would double its tokens
    # The application's own span may lie between the two, but only if the step starts where its parent runs.
    if around is not None and not (
        is_current and parent.get_span_context().trace_id == around.get_span_context().trace_id
    ):
        parent = around
    kind = trace.SpanKind.CLIENT if step.kind == "llm" else trace.SpanKind.INTERNAL
    attributes = span_attributes(step, content=False)
    span = ours.start_span(
        span_name(step), trace.set_span_in_context(parent), kind, attributes, None, step.start_ns
    )
    ids, above = span.get_span_context(), parent.get_span_context()
    if not ids.is_valid or ids.span_id == above.span_id:
        return None
    return (
        span,
        f"{ids.span_id:016x}",
        f"{ids.trace_id:032x}",
        f"{above.span_id:016x}" if above.is_valid else None,
    )


def _is_model_request(span: "Span") -> bool:
    """As Anthropic's SDK and the instrumentations of clients make them."""
    from opentelemetry.trace import SpanKind

    attributes = getattr(span, "attributes", None) or {}
    names_a_model = attr.REQUEST_MODEL in attributes and getattr(span, "kind", None) is SpanKind.CLIENT
    return names_a_model or attributes.get(attr.OPENINFERENCE_KIND) in ("LLM", "EMBEDDING")


def end(span: "Span", step: Step, *, content: bool) -> None:
    from opentelemetry.trace import StatusCode

    if span.is_recording():
        span.set_attributes(span_attributes(step, content=content))
        if step.status == "error":
            span.set_status(StatusCode.ERROR, step.error if content else None)
    span.end(step.end_ns)


def current() -> "Context":
    from opentelemetry import context

    return context.get_current()


def with_span(span: "Span") -> "Context":
    """The context in which the application's own spans nest inside this one."""
    from opentelemetry import trace

    return trace.set_span_in_context(span)


def switch(to: "Context") -> None:
    # Never `detach`: it logs an error when a generator is closed from another task.
    from opentelemetry import context

    context.attach(to)

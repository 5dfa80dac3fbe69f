"""Send spans in batches that the backend can take, and keep count of what it did not accept."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from reflectrace.core import attributes as attr
from reflectrace.recorded.credentials import MASK
from reflectrace.recorded.masking import mask_credentials
from reflectrace_exporters.otlp.batches import MOST_BYTES, Batch, OutgoingSpan, batches, within_length
from reflectrace_exporters.otlp.endpoint import Endpoint
from reflectrace_exporters.otlp.transport import Answer, Transport

# A backend that finds less than this too large has another problem.
_LEAST_BYTES = 32 * 1024
# One invalid batch must not hold up the rest. After this many in a row, the fault is not in the batches.
_MOST_INVALID = 3
_MOST_MESSAGES = 5
_MESSAGE_CHARACTERS = 300
# Masking anything shorter would make nonsense of the message.
_SHORTEST_SECRET = 4


@dataclass(slots=True)
class Delivery:
    """Counts are of spans."""

    accepted: int = 0
    # Turned down in a partial success, which does not say which they were, and forbids a retry.
    rejected: int = 0
    # In batches that were not accepted.
    failed: int = 0
    cut: int = 0
    # Sending ended before the last span had been tried.
    stopped: bool = False
    messages: list[str] = field(default_factory=list)


class Sender:
    """`on_sent` gets the spans of each batch that must not be sent again, and `on_retry` the reason for a retry."""

    def __init__(
        self,
        endpoint: Endpoint,
        on_sent: Callable[[list[OutgoingSpan]], None],
        on_retry: Callable[[str], None],
    ) -> None:
        self._endpoint = endpoint
        self._on_sent = on_sent
        self._limit = MOST_BYTES
        self._transport = _open_transport(endpoint, lambda reason: on_retry(self._presentable(reason)))

    def send(self, spans: Iterable[OutgoingSpan]) -> Delivery:
        if (length := self._endpoint.value_length_limit) is not None:
            spans = (outgoing._replace(span=within_length(outgoing.span, length)) for outgoing in spans)
        delivery = Delivery()
        self._send(spans, delivery)
        return delivery

    def close(self) -> None:
        self._transport.close()

    def _send(self, spans: Iterable[OutgoingSpan], delivery: Delivery) -> None:
        invalid = 0
        for batch in batches(spans, lambda: self._limit, cut=True):
            answer = self._transport.send(batch)
            if answer.outcome == "too_large" and min(self._limit, batch.size) > _LEAST_BYTES:
                self._limit = min(self._limit, batch.size) // 2
                self._send(batch.spans, delivery)
            else:
                self._count(batch, answer, delivery)
                invalid = invalid + 1 if answer.outcome == "invalid" else 0
                delivery.stopped = answer.outcome not in ("accepted", "invalid") or invalid >= _MOST_INVALID
            if delivery.stopped:
                return

    def _count(self, batch: Batch, answer: Answer, delivery: Delivery) -> None:
        if answer.outcome == "accepted":
            self._on_sent(batch.spans)
            rejected = min(answer.rejected, len(batch.spans))
            delivery.rejected += rejected
            delivery.accepted += len(batch.spans) - rejected
            delivery.cut += sum(attr.WAS_CUT in outgoing.span.attributes for outgoing in batch.spans)
        else:
            delivery.failed += len(batch.spans)
        message = self._presentable(answer.message)
        if message and message not in delivery.messages:
            delivery.messages = [*delivery.messages[: _MOST_MESSAGES - 1], message]

    def _presentable(self, message: str) -> str:
        """One printable line without our secrets: a server may quote the key that it turned down."""
        pairs = (*self._endpoint.headers, *parse_qsl(self._endpoint.query))
        secrets = {part for _, value in pairs for part in (value, *value.split()[1:])}
        for secret in sorted(secrets | {self._endpoint.query}, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                message = message.replace(secret, MASK)
        printable = "".join(letter if letter.isprintable() else " " for letter in mask_credentials(message))
        return " ".join(printable.split())[:_MESSAGE_CHARACTERS].rstrip(".")


def _open_transport(endpoint: Endpoint, on_retry: Callable[[str], None]) -> Transport:
    """Each is slow to import, so only the one that is needed is loaded."""
    if endpoint.protocol == "grpc":
        from reflectrace_exporters.otlp.over_grpc import GrpcTransport

        return GrpcTransport(endpoint, on_retry)
    from reflectrace_exporters.otlp.over_http import HttpTransport

    return HttpTransport(endpoint, on_retry)

"""Send spans, retry what may be retried, and keep count of what the backend did not accept.

The SDK's exporters report success after a partial rejection, hence a sender of our own.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from random import SystemRandom
from time import monotonic, sleep
from urllib.parse import parse_qsl

from reflectrace.core import attributes as attr
from reflectrace.recorded.credentials import MASK
from reflectrace.recorded.masking import mask_credentials
from reflectrace_exporters.otlp import wire
from reflectrace_exporters.otlp.answer import Answer, Transport
from reflectrace_exporters.otlp.batches import MOST_BYTES, Batch, Parcel, batches
from reflectrace_exporters.otlp.endpoint import Endpoint
from reflectrace_exporters.otlp.over_http import HttpTransport

# Enough for a collector to restart, and short enough that a wrong port is soon reported.
PAUSES_S = (0.25, 0.5, 1.0, 2.0, 4.0)
# A backend that names a delay is alive, so it is waited for, up to this in all for one batch.
_PATIENCE_S = 120
# A backend that finds less than this too large has another problem.
_LEAST_BYTES = 32 * 1024
# One batch may be at fault, and must not hold up the rest for ever. With this many running, the fault is general.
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
    # In batches that were not taken.
    failed: int = 0
    cut: int = 0
    # Sending ended before the last span had been tried.
    stopped: bool = False
    messages: list[str] = field(default_factory=list)


class Sender:
    """`on_taken` gets the spans of each batch that must not be sent again, `on_pause` the reason for a retry."""

    def __init__(
        self, endpoint: Endpoint, on_taken: Callable[[list[Parcel]], None], on_pause: Callable[[str], None]
    ) -> None:
        self._endpoint = endpoint
        self._on_taken = on_taken
        self._on_pause = on_pause
        self._encoding = wire.JSON if endpoint.protocol == "json" else wire.PROTOBUF
        self._limit = MOST_BYTES
        self._transport: Transport
        if endpoint.protocol == "grpc":
            from reflectrace_exporters.otlp.over_grpc import GrpcTransport

            self._transport = GrpcTransport(endpoint)
        else:
            self._transport = HttpTransport(endpoint, self._encoding.media_type)

    def send(self, parcels: Iterable[Parcel]) -> Delivery:
        delivery = Delivery()
        self._send(parcels, delivery)
        return delivery

    def close(self) -> None:
        self._transport.close()

    def _send(self, parcels: Iterable[Parcel], delivery: Delivery) -> None:
        invalid = 0
        for batch in batches(parcels, self._encoding, lambda: self._limit, cut=True):
            answer = self._insist(batch.request())
            if answer.outcome == "too_large" and min(self._limit, batch.size) > _LEAST_BYTES:
                self._limit = min(self._limit, batch.size) // 2
                self._send(batch.parcels, delivery)
            else:
                self._count(batch, answer, delivery)
                invalid = invalid + 1 if answer.outcome == "invalid" else 0
                delivery.stopped = answer.outcome not in ("taken", "invalid") or invalid >= _MOST_INVALID
            if delivery.stopped:
                return

    def _insist(self, request: bytes) -> Answer:
        pauses, deadline = iter(PAUSES_S), monotonic() + _PATIENCE_S
        while (answer := self._transport.send(request)).outcome == "again":
            # Jitter keeps a fleet from coming back in step. `random` itself may be the agent's, and seeded.
            pause = next(pauses, 0) * SystemRandom().uniform(0.8, 1.2)
            pause = max(pause, answer.wait_s or 0)
            if not pause or monotonic() + pause > deadline:
                break
            self._on_pause(self._presentable(answer.message))
            sleep(pause)
        return answer

    def _count(self, batch: Batch, answer: Answer, delivery: Delivery) -> None:
        if answer.outcome == "taken":
            self._on_taken(batch.parcels)
            rejected = min(answer.rejected, len(batch.parcels))
            delivery.rejected += rejected
            delivery.accepted += len(batch.parcels) - rejected
            delivery.cut += sum(attr.WAS_CUT in parcel.span.attributes for parcel in batch.parcels)
        else:
            delivery.failed += len(batch.parcels)
        message = self._presentable(answer.message)
        if message and message not in delivery.messages:
            delivery.messages = [*delivery.messages[: _MOST_MESSAGES - 1], message]

    def _presentable(self, message: str) -> str:
        """A server may quote the key that it turned down."""
        pairs = (*self._endpoint.headers, *parse_qsl(self._endpoint.query))
        secrets = {part for _, value in pairs for part in (value, *value.split()[1:])}
        for secret in sorted(secrets | {self._endpoint.query}, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                message = message.replace(secret, MASK)
        printable = "".join(letter if letter.isprintable() else " " for letter in mask_credentials(message))
        return " ".join(printable.split())[:_MESSAGE_CHARACTERS].rstrip(".")

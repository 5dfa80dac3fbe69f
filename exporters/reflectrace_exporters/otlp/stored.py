"""Send what a store holds and an endpoint has not had yet."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cache

import portalocker

from reflectrace.errors import ReflectraceError
from reflectrace.store.journal import private_opener
from reflectrace_exporters.otlp.batches import Parcel
from reflectrace_exporters.otlp.endpoint import Endpoint, resource_of
from reflectrace_exporters.otlp.ledger import Ledger
from reflectrace_exporters.otlp.sender import Delivery, Sender
from reflectrace_exporters.outgoing import Outgoing


@dataclass(slots=True)
class Sent:
    delivery: Delivery = field(default_factory=Delivery)
    spans_sent_before: int = 0
    # A span cannot be changed once it is sent, so these wait for their verdict.
    episodes_running: int = 0


def send_stored(outgoing: Outgoing, endpoint: Endpoint, *, resend: bool, warn: Callable[[str], None]) -> Sent:
    reader, sent = outgoing.reader, Sent()
    ledger, remembering = Ledger(reader.path, endpoint), reader.database.writable
    if not remembering:
        warn(f"{reader.path} is read-only, so what is sent now will be sent again by the next export.")

    @cache  # each reason is told once
    def on_pause(reason: str) -> None:
        warn(f"{endpoint}: {reason}. Trying again.")

    try:
        with ExitStack() as stack:
            if remembering:
                stack.enter_context(_alone(ledger, endpoint))
            known = ledger.read()
            if resend:
                # All at the start, so that a run which is cut short can be continued like any other.
                chosen = (one.id for part in outgoing.selections for one in reader.summaries(part))
                forgotten = [unit for unit in chosen if known.pop(unit, None)]
                if remembering:
                    ledger.forget(forgotten)
            sender = Sender(endpoint, ledger.add if remembering else lambda parcels: None, on_pause)
            sent.delivery = stack.enter_context(closing(sender)).send(_parcels(outgoing, known, sent))
    except OSError as error:
        raise ReflectraceError(
            f"Cannot keep track of what is sent in {ledger.path}: {error.strerror}."
        ) from None
    return sent


def _parcels(outgoing: Outgoing, known: dict[str, str], sent: Sent) -> Iterator[Parcel]:
    for episode in outgoing.episodes():
        before = set(known.get(episode.id, "").split())
        sent.spans_sent_before += sum(step.id in before for step in episode.steps)
        if episode.status == "running":
            sent.episodes_running += 1
            continue
        running = {step.id for step in episode.steps if step.status == "running"}
        resource = resource_of(episode.agent)
        yield from (Parcel(span, episode.id, resource) for span in outgoing.spans(episode, before | running))


@contextmanager
def _alone(ledger: Ledger, endpoint: Endpoint) -> Iterator[None]:
    ledger.path.parent.mkdir(mode=0o700, exist_ok=True)
    with open(ledger.path.with_suffix(".lock"), "ab", opener=private_opener) as file:
        try:
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked:
            raise ReflectraceError(
                f"Another export is sending this store to {endpoint}: let it finish."
            ) from None
        yield

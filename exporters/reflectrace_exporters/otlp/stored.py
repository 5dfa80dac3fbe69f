"""Send what a store holds and an endpoint has not had yet, and forget what it no longer holds."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import portalocker

from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.journal.writer import private_opener
from reflectrace.store.duckdb.reader import Reader
from reflectrace_exporters.otlp.batches import Parcel
from reflectrace_exporters.otlp.endpoint import Endpoint, resource_of
from reflectrace_exporters.otlp.ledger import ENDING, Ledger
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
                stack.enter_context(_alone(ledger.path))
            known = ledger.read()
            if resend:
                # All at the start, so that a run which is cut short can be continued like any other.
                chosen = (one.id for part in outgoing.selections for one in reader.summaries(part))
                forgotten = [unit for unit in chosen if known.pop(unit, None)]
                if remembering:
                    ledger.forget(forgotten)
            sender = Sender(endpoint, ledger.add if remembering else lambda parcels: None, on_pause)
            sent.delivery = stack.enter_context(closing(sender)).send(_parcels(outgoing, known, sent))
    except portalocker.AlreadyLocked:
        raise ReflectraceError(
            f"Another export is sending this store to {endpoint}: let it finish."
        ) from None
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


def forget_pruned(reader: Reader) -> None:
    """Take the episodes that the store no longer has out of every ledger. One in use waits for the next time."""
    for path in (reader.path / location.SENT).glob(f"*{ENDING}"):
        with suppress(OSError, portalocker.AlreadyLocked), _alone(path):
            _keep_known(path, reader)


def _keep_known(path: Path, reader: Reader) -> None:
    with path.open("rb") as old:
        named = {_unit_of(line) for line in old}
    # A span is in a journal before it is sent, so after this the store knows all that it has of these.
    reader.refresh()
    if not (gone := named - {""} - reader.known_ids(named)):
        return
    # Read again, since an agent may have added lines in the meantime.
    with path.open("rb") as old, open(part := path.with_suffix(".part"), "wb", opener=private_opener) as new:
        new.writelines(line for line in old if line.strip() and _unit_of(line) not in gone)
    part.replace(path)


def _unit_of(line: bytes) -> str:
    return line.strip().partition(b" ")[0].decode("ascii", "replace")


@contextmanager
def _alone(ledger: Path) -> Iterator[None]:
    ledger.parent.mkdir(mode=0o700, exist_ok=True)
    with open(ledger.with_suffix(".lock"), "ab", opener=private_opener) as file:
        portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        yield

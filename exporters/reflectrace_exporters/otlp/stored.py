"""Send the stored spans that an endpoint has not had yet, and keep the log of sent spans up to date."""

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
from reflectrace_exporters.otlp.batches import OutgoingSpan
from reflectrace_exporters.otlp.endpoint import Endpoint, resource_of
from reflectrace_exporters.otlp.sender import Delivery, Sender
from reflectrace_exporters.otlp.sent_log import ENDING, SentLog
from reflectrace_exporters.outgoing import OutgoingEpisodes


@dataclass(slots=True)
class Sent:
    delivery: Delivery = field(default_factory=Delivery)
    spans_sent_before: int = 0
    # A span cannot be changed once it is sent, so these wait for their verdict.
    episodes_running: int = 0


def send_stored(
    outgoing: OutgoingEpisodes, endpoint: Endpoint, *, resend: bool, warn: Callable[[str], None]
) -> Sent:
    reader, sent = outgoing.reader, Sent()
    log, keeps_log = SentLog(reader.path, endpoint), reader.database.writable
    if not keeps_log:
        warn(f"{reader.path} is read-only, so what is sent now will be sent again by the next export.")

    @cache  # each reason is told once
    def on_retry(reason: str) -> None:
        warn(f"{endpoint}: {reason}. Trying again.")

    try:
        with ExitStack() as stack:
            if keeps_log:
                stack.enter_context(_locked(log.path))
            known = log.read()
            if resend:
                # All at the start, so that a run which is cut short can be continued like any other.
                chosen = (summary.id for part in outgoing.selections for summary in reader.summaries(part))
                forgotten = [unit for unit in chosen if known.pop(unit, None)]
                if keeps_log:
                    log.forget(forgotten)
            sender = Sender(endpoint, log.add if keeps_log else lambda spans: None, on_retry)
            sent.delivery = stack.enter_context(closing(sender)).send(_unsent_spans(outgoing, known, sent))
    except portalocker.AlreadyLocked:
        raise ReflectraceError(
            f"Another export is sending this store to {endpoint}: let it finish."
        ) from None
    except OSError as error:
        raise ReflectraceError(
            f"Cannot keep track of what is sent in {log.path}: {error.strerror}."
        ) from None
    return sent


def _unsent_spans(outgoing: OutgoingEpisodes, known: dict[str, str], sent: Sent) -> Iterator[OutgoingSpan]:
    for episode in outgoing.episodes():
        before = set(known.get(episode.id, "").split())
        sent.spans_sent_before += sum(step.id in before for step in episode.steps)
        if episode.status == "running":
            sent.episodes_running += 1
            continue
        running = {step.id for step in episode.steps if step.status == "running"}
        resource = resource_of(episode.agent)
        yield from (
            OutgoingSpan(span, episode.id, resource) for span in outgoing.spans(episode, before | running)
        )


def forget_pruned(reader: Reader) -> None:
    """Take the episodes that the store no longer has out of every log. A log in use waits for the next prune."""
    for path in (reader.path / location.SENT).glob(f"*{ENDING}"):
        with suppress(OSError, portalocker.AlreadyLocked), _locked(path):
            _drop_pruned(path, reader)


def _drop_pruned(path: Path, reader: Reader) -> None:
    with path.open("rb") as old:
        named = {_unit_of(line) for line in old}
    # A span is in a journal before it is sent, so after a refresh the store knows each of these that it has.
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
def _locked(log_path: Path) -> Iterator[None]:
    """Keep other exports and prunes off this log. Raises AlreadyLocked if one is using it."""
    log_path.parent.mkdir(mode=0o700, exist_ok=True)
    with open(log_path.with_suffix(".lock"), "ab", opener=private_opener) as file:
        portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        yield

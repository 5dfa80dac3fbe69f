"""The log of the spans that a store has sent to an endpoint, so that none is sent twice.

A line has an episode's id and the ids of its spans, or the id and `-`, which cancels that episode's earlier
lines. Agents and exports append to the same file. A line that a crash cut short just names fewer spans.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from reflectrace.core.values import digest
from reflectrace.journal import location
from reflectrace.journal.writer import private_opener
from reflectrace_exporters.otlp.batches import OutgoingSpan
from reflectrace_exporters.otlp.endpoint import Endpoint

ENDING = ".txt"
_FORGET = "-"


class SentLog:
    """Every method may raise OSError."""

    def __init__(self, store: Path, endpoint: Endpoint) -> None:
        self.path = store / location.SENT / f"{digest(str(endpoint))}{ENDING}"

    def read(self) -> dict[str, str]:
        """For each episode, its spans' ids with spaces between: sets would take five times the memory."""
        sent: dict[str, str] = {}
        with suppress(FileNotFoundError), self.path.open(encoding="ascii", errors="replace") as file:
            for line in file:
                unit, _, spans = line.strip().partition(" ")
                sent[unit] = "" if spans == _FORGET else f"{sent.get(unit, '')} {spans}"
        return sent

    def add(self, sent: Iterable[OutgoingSpan]) -> None:
        spans = defaultdict(list)
        for span, unit, _ in sent:
            spans[unit].append(span.id)
        self._append(f"{unit} {' '.join(ids)}" for unit, ids in spans.items())

    def forget(self, units: Iterable[str]) -> None:
        self._append(f"{unit} {_FORGET}" for unit in units)

    def _append(self, lines: Iterable[str]) -> None:
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        # In one write, and with the line break first, which ends a line that a crash cut short.
        with open(self.path, "ab", buffering=0, opener=private_opener) as file:
            file.write("".join(f"\n{line}" for line in lines).encode())

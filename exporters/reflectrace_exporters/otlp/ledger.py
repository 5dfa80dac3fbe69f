"""Which spans an endpoint has had from a store, so that none is sent twice.

A line is an episode's id and the ids of spans, or the id and `-` to forget those before it. Agents and exports
append to one file. A line that a crash has torn names fewer spans, and is otherwise harmless.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from reflectrace.core.values import digest
from reflectrace.journal import location
from reflectrace.journal.writer import private_opener
from reflectrace_exporters.otlp.batches import Parcel
from reflectrace_exporters.otlp.endpoint import Endpoint

ENDING = ".txt"
_FORGET = "-"


class Ledger:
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

    def add(self, parcels: Iterable[Parcel]) -> None:
        spans = defaultdict(list)
        for parcel in parcels:
            spans[parcel.unit].append(parcel.span.id)
        self._append(f"{unit} {' '.join(ids)}" for unit, ids in spans.items())

    def forget(self, units: Iterable[str]) -> None:
        self._append(f"{unit} {_FORGET}" for unit in units)

    def _append(self, lines: Iterable[str]) -> None:
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        # In one write, and with the line break first, which closes a torn line.
        with open(self.path, "ab", buffering=0, opener=private_opener) as file:
            file.write("".join(f"\n{line}" for line in lines).encode())

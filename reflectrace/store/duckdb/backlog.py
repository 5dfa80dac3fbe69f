"""The reading side of the journals: which lines are still to be folded, and which writers are gone."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import orjson
import portalocker
from duckdb import DuckDBPyConnection

from reflectrace.core import faults
from reflectrace.journal import location
from reflectrace.journal.records import Record, check_header, checked, is_header, unit_of
from reflectrace.journal.writer import private_opener

# What is folded in one transaction: it bounds memory, and how long other readers wait.
BATCH_BYTES = 6 * 1024 * 1024
REJECTED = "rejected"

_SEGMENT = re.compile(r"([\w-]+)\.\d+\.jsonl")
_UNIT = re.compile(rb'"(in|episode|trace)": ?"([0-9a-f]{32})"')
# The ids of a line come before its attributes and its content.
_CONTENT = re.compile(rb'"(?:attributes|content|text|items)":')


@dataclass(frozen=True, slots=True)
class Segment:
    path: Path
    writer: str
    size: int
    # `closed`: this file will not grow. `ends_writer`: it is also the last file of a writer that has exited.
    closed: bool
    ends_writer: bool

    @property
    def writer_started_ns(self) -> int:
        """A writer's name begins with this. It is 0 for a file that someone else named."""
        with suppress(ValueError):
            return int(self.writer.partition("-")[0], 16)
        return 0


@dataclass(slots=True)
class Batch:
    # For each unit, its lines and who wrote each.
    lines: defaultdict[str, list[tuple[Record, str]]] = field(default_factory=lambda: defaultdict(list))
    # All the lines, with the rejected ones as bytes.
    in_order: list[tuple[Record | bytes, str]] = field(default_factory=list)
    offsets: dict[str, int] = field(default_factory=dict)
    launches: dict[str, object] = field(default_factory=dict)
    finished: list[Segment] = field(default_factory=list)
    rejected: list[tuple[Segment, bytes]] = field(default_factory=list)
    size: int = 0

    @property
    def ended_writers(self) -> list[str]:
        return [segment.writer for segment in self.finished if segment.ends_writer]


def list_segments(store: Path) -> list[Segment]:
    """Every segment, in the order of writing."""
    folder = store / location.JOURNALS
    # Check the locks before the final listing: a writer that was already dead cannot add a file that we miss.
    dead = {writer for writer in _by_writer(folder) if not _is_alive(folder / f"{writer}.lock")}
    segments = []
    for writer, paths in _by_writer(folder).items():
        for path in paths:
            last = path is paths[-1]
            with suppress(FileNotFoundError):
                closed, ends_writer = writer in dead or not last, writer in dead and last
                segments.append(Segment(path, writer, path.stat().st_size, closed, ends_writer))
    return segments


def _by_writer(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    with suppress(FileNotFoundError):
        for name in sorted(os.listdir(folder)):  # noqa: PTH208
            if match := _SEGMENT.fullmatch(name):
                found[match[1]].append(folder / name)
    return found


def _is_alive(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            portalocker.lock(file, portalocker.LOCK_SH | portalocker.LOCK_NB)
            portalocker.unlock(file)
    except FileNotFoundError:
        return False
    except portalocker.LockException:
        return True
    return False


def read_offsets(db: DuckDBPyConnection) -> dict[str, int]:
    """How much of each segment has been folded."""
    return dict(db.execute("FROM internal.offsets").fetchall())


def unread_bytes(segments: Iterable[Segment], offsets: Mapping[str, int]) -> int:
    return sum(max(0, segment.size - offsets.get(segment.path.name, 0)) for segment in segments)


def pending(segments: list[Segment], offsets: Mapping[str, int]) -> deque[Segment]:
    return deque(file for file in segments if file.closed or file.size > offsets.get(file.path.name, 0))


def read_batch(queue: deque[Segment], offsets: Mapping[str, int]) -> Batch:
    """Read on from the offsets. Segments that have been read to their listed size leave the queue."""
    batch = Batch()
    while queue and batch.size < BATCH_BYTES:
        segment = queue[0]
        try:
            done = _read(segment, offsets.get(segment.path.name, 0), batch)
        except FileNotFoundError:
            queue.popleft()  # another reader has folded and deleted it
            continue
        if done:
            queue.popleft()
            if segment.closed:
                batch.finished.append(segment)
    return batch


def _read(segment: Segment, position: int, batch: Batch) -> bool:
    with segment.path.open("rb") as file:
        if position:
            with suppress(ValueError, KeyError, TypeError):
                batch.launches[segment.writer] = orjson.loads(file.readline())["launch"]
        file.seek(position)
        while position < segment.size and batch.size < BATCH_BYTES:
            raw = file.readline()
            if not raw.endswith(b"\n"):
                return True  # torn by a kill, or still being written
            position += len(raw)
            batch.size += len(raw)
            batch.offsets[segment.path.name] = position
            _parse_line(raw, segment, batch)
    return position >= segment.size


def _parse_line(raw: bytes, segment: Segment, batch: Batch) -> None:
    try:
        line = orjson.loads(raw)
        if is_header(line):
            check_header(line, segment.path)
            batch.launches[segment.writer] = line.get("launch")
        else:
            batch.lines[unit_of(checked(line))].append(written := (line, segment.writer))
            batch.in_order.append(written)
    except ValueError:
        if raw.strip():
            batch.rejected.append((segment, raw))
            batch.in_order.append((raw, segment.writer))


def unit_named_in(raw: bytes) -> str | None:
    """The unit of a line, which may be damaged."""
    with suppress(ValueError):
        return unit_of(checked(orjson.loads(raw)))
    ids = dict(reversed(_UNIT.findall(_CONTENT.split(raw, maxsplit=1)[0])))
    named = ids.get(b"in") or ids.get(b"episode") or ids.get(b"trace")
    return named.decode() if named else None


def keep_rejected(store: Path, batch: Batch) -> None:
    """Lines that cannot be read, as a full disk leaves them, are set aside rather than deleted."""
    for segment, raw in batch.rejected:
        (store / REJECTED).mkdir(mode=0o700, exist_ok=True)
        with open(store / REJECTED / segment.path.name, "ab", opener=private_opener) as file:
            file.write(raw)
        faults.warn_once("reflectrace skipped damaged journal lines", f"they are kept in {store / REJECTED}")


def remove_finished(batch: Batch) -> None:
    for segment in batch.finished:
        remove_segment(segment)


def remove_segment(segment: Segment) -> None:
    with suppress(OSError):
        segment.path.unlink()
        if segment.ends_writer:
            segment.path.with_name(f"{segment.writer}.lock").unlink()

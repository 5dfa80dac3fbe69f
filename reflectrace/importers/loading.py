"""Bring files into a store. They take the same road as an agent's spans: a journal, and then the fold."""

import time
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import orjson

from reflectrace.errors import NewerFormatError, ReflectraceError
from reflectrace.importers import plain_log
from reflectrace.importers.json_file import Entry, read_entries
from reflectrace.model import Step
from reflectrace.store import location, records
from reflectrace.store.journal import Journal
from reflectrace.store.packing import Packer
from reflectrace.store.reader import Reader
from reflectrace.values import Json, digest, strings_in

# What waits in memory before it is written and folded.
_BATCH_SPANS = 8000
_BATCH_BYTES = 4 * 1024 * 1024
# A file that opens with this many bad lines is no trace, and is not read to its end.
_MOST_BAD_AT_START = 100
_MOST_PROBLEMS_SHOWN = 10


@dataclass(slots=True)
class Imported:
    added: int = 0
    already_there: int = 0
    bad_lines: int = 0
    # One sentence each.
    problems: list[str] = field(default_factory=list)


class Loader:
    """The store is made only when there is something to put in it."""

    def __init__(self, store: Path, on_progress: Callable[[], None] = lambda: None) -> None:
        self.imported = Imported()
        self._store = store
        self._on_progress = on_progress
        self._journal = Journal(store)
        self._reader: Reader | None = None
        self._episodes: dict[str, list[Step]] = {}
        self._lines: list[bytes] = []
        self._named: set[str] = set()
        self._counted: set[str] = set()
        self._spans = self._bytes = self._clock = 0

    def load(self, name: str, file: IO[bytes]) -> None:
        good, bad, twins = 0, 0, Counter[str]()
        problems: list[str] = []
        try:
            for entry in read_entries(file):
                if problem := self._take(name, entry, twins):
                    bad += 1
                    if bad <= _MOST_PROBLEMS_SHOWN:
                        problems.append(f"line {entry.line}: {problem}")
                    if not good and bad >= _MOST_BAD_AT_START:
                        break
                else:
                    good += 1
                if self._spans >= _BATCH_SPANS or self._bytes >= _BATCH_BYTES:
                    self._write()
                self._on_progress()
        except (OSError, EOFError, UnicodeError, zlib.error) as error:
            self.imported.problems.append(
                f"{name} cannot be read to its end ({error}): get a whole copy of it."
            )
            if not good:
                return
        except NewerFormatError as error:
            self.imported.problems.append(str(error))
            return
        self.imported.bad_lines += bad
        self.imported.problems += _sentences(name, problems, good, bad)

    def finish(self) -> Imported:
        self._write()
        self._journal.close()
        if self._reader is not None:
            self._reader.refresh()
            self._reader.close()
        return self.imported

    def _take(self, name: str, entry: Entry, twins: Counter[str]) -> str | None:
        """What is wrong with the entry, if anything."""
        value = entry.value
        if entry.problem:
            return entry.problem
        try:
            if records.is_header(value):
                records.check_header(value, name)
            elif (
                isinstance(value, dict)
                and not plain_log.is_episode(value)
                and ("span" in value or "in" in value)
            ):
                self._take_record(records.checked(value))
            else:
                self._take_episode(value, twins)
        except (records.MalformedError, plain_log.NotAnEpisodeError, orjson.JSONEncodeError) as error:
            return str(error)
        return None

    def _take_record(self, record: records.Record) -> None:
        line = orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
        self._lines.append(line)
        self._bytes += len(line)
        if "episode" in record:
            self._named.add(record["episode"])

    def _take_episode(self, episode: Json, twins: Counter[str]) -> None:
        # Two equal lines in one file are two runs that went alike. The same file again is nothing new.
        fingerprint = plain_log.fingerprint(episode)
        episode_id = digest(f"{fingerprint}/{twins[fingerprint]}", 16)
        steps = plain_log.episode_steps(episode, episode_id, max(time.time_ns(), self._clock))
        twins[fingerprint] += 1
        self._episodes[episode_id] = steps
        self._clock = steps[-1].end_ns or 0
        self._spans += len(steps)
        self._bytes += sum(map(len, strings_in(episode)))

    def _write(self) -> None:
        if not self._lines and not self._episodes:
            return
        try:
            self._reader = self._reader or Reader(location.create(self._store))
            self._reader.refresh()
            arrived = (self._named | self._episodes.keys()) - self._counted
            known = self._reader.known_ids(arrived)
            for episode_id, steps in self._episodes.items():
                if episode_id in arrived and episode_id not in known:
                    self._journal.write(steps, Packer(episode_id))
            if self._lines:
                self._journal.write_lines(b"".join(self._lines))
        except OSError as error:
            raise ReflectraceError(f"Cannot write to the store at {self._store}: {error.strerror}.") from None
        self.imported.added += len(arrived) - len(known)
        self.imported.already_there += len(known)
        self._counted |= arrived
        self._episodes, self._lines, self._named, self._spans, self._bytes = {}, [], set(), 0, 0


def _sentences(name: str, problems: list[str], good: int, bad: int) -> list[str]:
    if not good and not bad:
        return [f"{name} is empty: give a file that holds episodes."]
    if not good:
        return [f"{name} holds no trace ({problems[0]}): give a reflectrace export or a plain episode log."]
    more = [f"{name} has {bad - len(problems):,} more bad lines."] * (bad > len(problems))
    return [*(f"{name}, {problem}; mend the line and import the file again." for problem in problems), *more]

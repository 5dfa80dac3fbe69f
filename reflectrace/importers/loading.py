"""Import files. Like an agent's spans, they go to a journal and are then folded into the database."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import orjson

from reflectrace.core.errors import NewerFormatError, ReflectraceError
from reflectrace.core.values import Json, digest, strings_in
from reflectrace.importers import entries, plain_log
from reflectrace.importers.formats import documents, large_json, otlp_protobuf
from reflectrace.importers.formats.fields import Found, Refused
from reflectrace.importers.json_file import entries_of
from reflectrace.importers.source import READ_ERRORS, Source
from reflectrace.importers.traces.convert import Converter
from reflectrace.importers.traces.waiting import Waiting
from reflectrace.importers.traces.write import write_traces
from reflectrace.importers.transcripts import reading as transcripts
from reflectrace.importers.transcripts.steps import HistoryPacker, transcript_steps
from reflectrace.integrations.mapping import KindMapping
from reflectrace.journal import location, records
from reflectrace.journal.writer import Journal
from reflectrace.model import Step
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.duckdb.traces import StoredTraces

# How much is held in memory before it is written to the journal.
_BATCH_SPANS = 8000
_BATCH_BYTES = 4 * 1024 * 1024
# A file that opens with this many bad lines is no trace, and is not read to its end.
_MOST_BAD_AT_START = 100
_MOST_PROBLEMS_SHOWN = 10
_FORMATS = (
    "OTLP, the JSON of Jaeger, Tempo or the Python SDK, a transcript,"
    " a reflectrace export or a plain episode log"
)


@dataclass(slots=True)
class Imported:
    added: int = 0
    # Episodes that the store had, and that got more spans or other kinds.
    updated: int = 0
    already_there: int = 0
    loose_spans: int = 0
    bad_lines: int = 0
    # One sentence each.
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Loader:
    """The store is made only when there is something to put in it."""

    def __init__(
        self, store: Path, on_progress: Callable[[], None] = lambda: None, mapping: KindMapping | None = None
    ) -> None:
        self.imported = Imported()
        self._store = store
        self._on_progress = on_progress
        self._journal = Journal(store)
        self._reader: Reader | None = None
        self._converter = Converter(mapping or KindMapping())
        # Spans wait on disk until `finish`, since a trace may go on in the last file.
        self._waiting = Waiting()
        self._episodes: dict[str, list[Step]] = {}
        self._lines: list[bytes] = []
        self._in_lines: set[str] = set()  # the ids of the episodes in `_lines`
        self._counted: set[str] = set()
        self._spans = self._bytes = self._clock = 0

    def load(self, name: str, file: IO[bytes], encoding: str | None = None) -> None:
        source = Source(file, encoding)
        good = bad = bad_in_a_row = 0
        problems: list[str] = []
        try:
            for line, problem in self._read(name, source):
                bad_in_a_row = bad_in_a_row + 1 if problem else 0
                if problem:
                    bad += 1
                    if bad <= _MOST_PROBLEMS_SHOWN:
                        problems.append(f"line {line}: {problem}" if line else problem)
                    if not good and bad >= _MOST_BAD_AT_START:
                        break
                    if bad_in_a_row > entries.MOST_BAD_IN_A_ROW:
                        self.imported.problems.append(
                            f"{name} is past the limit of {entries.MOST_BAD_IN_A_ROW:,} faults in a row,"
                            " so the rest of it was not read."
                        )
                        break
                else:
                    good += 1
                if self._spans >= _BATCH_SPANS or self._bytes >= _BATCH_BYTES:
                    self._write()
                self._on_progress()
        except (*READ_ERRORS, otlp_protobuf.NotProtobufError) as error:
            self.imported.problems.append(
                f"{name} cannot be read to its end ({error}): get a whole copy of it."
            )
            if not good:
                return
        except NewerFormatError as error:
            self.imported.problems.append(str(error))
            return
        if good and (line := source.text.first_undecoded_line):
            expected = source.text.encoding.removesuffix("-SIG")
            self.imported.warnings.append(
                f"{name}, line {line}: this is not {expected}, so it was read as Windows-1252."
                " If the text looks wrong, import the file into a new store with --encoding NAME."
            )
        self.imported.bad_lines += bad
        self.imported.problems += _sentences(name, problems, good, bad)

    def finish(self) -> Imported:
        self._write()
        with closing(self._waiting):
            self._write_traces()
        self._journal.close()
        if self._reader is not None:
            self._reader.refresh()
            self._reader.close()
        return self.imported

    def _read(self, name: str, source: Source) -> Iterator[tuple[int | None, str | None]]:
        """Takes each episode, record or span, and gives its line and what is wrong with it, if anything."""
        repeats = Counter[str]()
        if otlp_protobuf.is_protobuf(source.head):
            spans = otlp_protobuf.spans_of_file(source.stream, source.head)
            yield from ((None, self._take_span(span)) for span in spans)
        elif large_json.is_large_document(source):
            yield from ((None, self._take_span(span)) for span in large_json.spans_of_large(source))
        else:
            for entry in transcripts.gathered(entries_of(source, transcripts.is_message_list)):
                if not plain_log.is_episode(entry.value) and documents.holds_spans(entry.value):
                    yield from (
                        (entry.line, self._take_span(span)) for span in documents.spans_in(entry.value)
                    )
                else:
                    yield entry.line, entry.problem or self._take(name, entry.value, repeats)

    def _take_span(self, span: Found) -> str | None:
        steps = self._converter.convert(span)
        if isinstance(steps, Refused):
            return steps.reason
        with self._writing():
            self._waiting.add(steps)
        return None

    def _take(self, name: str, value: Json, repeats: Counter[str]) -> str | None:
        try:
            if records.is_header(value):
                records.check_header(value, name)
            elif records.is_record(value) and not plain_log.is_episode(value):
                self._take_record(records.checked(value))
            else:
                self._take_episode(name, value, repeats)
        except (records.MalformedError, plain_log.NotAnEpisodeError, orjson.JSONEncodeError) as error:
            return str(error)
        return None

    def _take_record(self, record: records.Record) -> None:
        line = orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
        self._lines.append(line)
        self._bytes += len(line)
        if "episode" in record:
            self._in_lines.add(record["episode"])

    def _take_episode(self, name: str, episode: Json, repeats: Counter[str]) -> None:
        # Two equal lines in one file are two runs that went alike. The same file again is nothing new.
        fingerprint = plain_log.fingerprint(episode)
        episode_id = digest(f"{fingerprint}/{repeats[fingerprint]}", 16)
        start_ns = max(time.time_ns(), self._clock)
        if transcripts.is_transcript(episode):
            transcript = transcripts.read_transcript(episode, name)
            steps = transcript_steps(transcript, episode_id, start_ns, self._converter.mapping)
        else:
            steps = plain_log.episode_steps(episode, episode_id, start_ns)
        repeats[fingerprint] += 1
        self._episodes[episode_id] = steps
        self._clock = steps[-1].end_ns or 0
        self._spans += len(steps)
        self._bytes += sum(map(len, strings_in(episode)))

    def _write(self) -> None:
        if not self._lines and not self._episodes:
            return
        with self._writing():
            reader = self._opened()
            reader.refresh()
            arrived = (self._in_lines | self._episodes.keys()) - self._counted
            known = reader.known_ids(arrived)
            for episode_id, steps in self._episodes.items():
                if episode_id in arrived and episode_id not in known:
                    self._journal.write(steps, HistoryPacker(episode_id))
            if self._lines:
                self._journal.write_lines(b"".join(self._lines))
        self.imported.added += len(arrived) - len(known)
        self.imported.already_there += len(known)
        self._counted |= arrived
        self._episodes, self._lines, self._in_lines, self._spans, self._bytes = {}, [], set(), 0, 0

    def _write_traces(self) -> None:
        imported, stored_outside, duplicate_ids = self.imported, 0, 0
        with self._writing():
            store = None
            for page in self._waiting.pages(self._waiting.traces()):
                store = store or StoredTraces(self._opened())
                result = write_traces(page, store, self._journal, self._converter.mapping, final=True)
                imported.added += len(result.added - self._counted)
                imported.updated += len(result.updated - self._counted)
                imported.already_there += len(result.unchanged - self._counted)
                imported.loose_spans += result.loose_spans
                stored_outside += result.stored_outside
                duplicate_ids += result.duplicate_ids
                self._counted |= result.added | result.updated | result.unchanged
        imported.warnings += [
            f"No span has a name that fits --kind {rule}." for rule in self._converter.unmatched
        ]
        if duplicate_ids:
            imported.warnings.append(
                f"Some spans of one trace share an id, so {duplicate_ids:,} had to be left out."
            )
        if stored_outside:
            imported.warnings.append(
                "Some spans were stored before their episode was known, and cannot be moved into it:"
                " import all the files in one command, into a new store."
            )

    def _opened(self) -> Reader:
        self._reader = self._reader or Reader(location.create(self._store))
        return self._reader

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ReflectraceError(f"Cannot write to the store at {self._store}: {error.strerror}.") from None
        except sqlite3.Error as error:
            raise ReflectraceError(
                f"Cannot keep the spans in a temporary file ({error}): set TMPDIR to a folder with room."
            ) from None


def _sentences(name: str, problems: list[str], good: int, bad: int) -> list[str]:
    if not good and not bad:
        return [f"{name} is empty, or lists no spans: give a file that holds episodes or spans."]
    if not good:
        return [f"{name} holds no trace ({problems[0]}): give {_FORMATS}."]
    sentences = [f"{name}, {problem}; fix it and import the file again." for problem in problems]
    if bad > len(problems):
        sentences.append(f"{name} has {bad - len(problems):,} more such faults.")
    return sentences

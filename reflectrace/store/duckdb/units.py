"""A unit is what is stored and analysed together: the spans and texts of one episode, or of one trace outside any."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson
from duckdb import DuckDBPyConnection

from reflectrace.core import attributes as attr
from reflectrace.journal.packing import Unpacker
from reflectrace.journal.records import Record, as_step, merged
from reflectrace.model import Step
from reflectrace.store.dialect import IN_LIST, as_list
from reflectrace.store.duckdb import schema

_ROWS_AT_ONCE = 256
# The spans of an episode have few different values for these, so one copy of each saves memory.
_REPEATED = {"trace", "episode", "parent", "kind", "name", "status"}


@dataclass(slots=True)
class Unit:
    number: int
    id: str
    spans: dict[str, Record] = field(default_factory=dict)
    texts: dict[str, Record] = field(default_factory=dict)
    # The journal writer of each span that is still running.
    open_by: dict[str, str] = field(default_factory=dict)
    # What the database does not have yet, and the spans of which it has an older state.
    new_spans: set[str] = field(default_factory=set)
    new_texts: list[str] = field(default_factory=list)
    outdated: set[str] = field(default_factory=set)

    @property
    def changed(self) -> bool:
        return bool(self.new_spans or self.new_texts)

    @property
    def loose(self) -> bool:
        """Outside any episode. So is a late grade of an episode that this store does not have."""
        return all(
            "episode" not in record or attr.OF_RESULT in record.get("attributes", ())
            for record in self.spans.values()
        )

    def add(self, line: Record, writer: str) -> None:
        if "span" not in line:
            if line["key"] not in self.texts:
                self.texts[line["key"]] = line
                self.new_texts.append(line["key"])
            return
        span = line["span"]
        known = self.spans.get(span)
        record = merged(known, line) if known else line
        if record != known:
            if known and span not in self.new_spans:
                self.outdated.add(span)
            self.spans[span] = record
            self.new_spans.add(span)
            if record["status"] == "running":
                self.open_by.setdefault(span, writer)
            else:
                self.open_by.pop(span, None)

    def interrupt(self, writers: set[str]) -> None:
        for span, writer in list(self.open_by.items()):
            if writer in writers:
                self.add({**self.spans[span], "status": "interrupted"}, writer)

    def steps(self) -> list[Step]:
        unpacker = Unpacker(self.texts)
        return [as_step(record, unpacker.unpack(record.get("content", {}))) for record in self.spans.values()]

    def lines(self) -> Iterator[bytes]:
        """As a journal or an exported file has them."""
        spans = sorted(self.spans.values(), key=lambda record: (record["start"], record["span"]))
        for line in (*(self.texts[key] for key in sorted(self.texts)), *spans):
            yield orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


def numbers_of(db: DuckDBPyConnection, ids: Iterable[str]) -> dict[str, int]:
    query = f"SELECT id, unit FROM internal.units WHERE id {IN_LIST}"
    return dict(db.execute(query, [as_list(ids)]).fetchall())


def load(db: DuckDBPyConnection, numbers: Iterable[int]) -> list[Unit]:
    wanted = schema.among(numbers)
    if units := _without_texts(db, wanted, "true", []):
        for number, key, base, keep, text, items in _rows(db.execute(f"FROM internal.texts WHERE {wanted}")):
            start = {"base": base, "keep": keep} if base else {}
            body = {"text": text} if items is None else {"items": orjson.loads(items)}
            units[number].texts[key] = {"in": units[number].id, "key": key, **start, **body}
    return list(units.values())


def load_to_add(db: DuckDBPyConnection, numbers: Iterable[int], lines: Iterable[Record]) -> list[Unit]:
    """Just enough of each unit to add these lines to it and save it. It cannot be analysed."""
    wanted, names = schema.among(numbers), as_list({line.get("span") or line["key"] for line in lines})
    if units := _without_texts(db, wanted, f"open_by IS NOT NULL OR id {IN_LIST}", [names]):
        query = f"SELECT unit, key FROM internal.texts WHERE {wanted} AND key {IN_LIST}"
        for number, key in db.execute(query, [names]).fetchall():
            units[number].texts[key] = {}
    return list(units.values())


def _without_texts(db: DuckDBPyConnection, wanted: str, spans: str, values: list[object]) -> dict[int, Unit]:
    found = db.execute(f"SELECT unit, id FROM internal.units WHERE {wanted} ORDER BY unit").fetchall()
    if units := {number: Unit(number, unit_id) for number, unit_id in found}:
        query = f"FROM internal.spans WHERE {wanted} AND ({spans})"
        for number, span, writer, record in _rows(db.execute(query, values)):
            units[number].spans[span] = line = orjson.loads(record)
            for name in _REPEATED & line.keys():
                line[name] = sys.intern(line[name])
            if writer:
                units[number].open_by[span] = writer
    return units


def _rows(result: DuckDBPyConnection) -> Iterator[tuple[Any, ...]]:
    """A few at a time, so that a long episode is not in memory twice."""
    while rows := result.fetchmany(_ROWS_AT_ONCE):
        yield from rows


def save(db: DuckDBPyConnection, units: list[Unit]) -> None:
    if outdated := [f"{unit.number}/{span}" for unit in units for span in unit.outdated]:
        where = schema.among(unit.number for unit in units if unit.outdated)
        query = f"DELETE FROM internal.spans WHERE {where} AND unit || '/' || id {IN_LIST}"
        db.execute(query, [as_list(outdated)])
    spans = [
        {"unit": unit.number, "id": span, "open_by": unit.open_by.get(span), "record": _json(record)}
        for unit in units
        for span, record in unit.spans.items()
        if span in unit.new_spans
    ]
    schema.insert(db, "spans", spans)
    schema.insert(db, "texts", [_text_row(unit, unit.texts[key]) for unit in units for key in unit.new_texts])


def _text_row(unit: Unit, line: Record) -> dict[str, Any]:
    start = {"base": line["base"], "keep": line["keep"]} if "base" in line else {}
    body = {"items": _json(line["items"])} if "items" in line else {"text": line["text"]}
    return {"unit": unit.number, "key": line["key"], **start, **body}


def _json(value: object) -> str:
    return orjson.dumps(value).decode()

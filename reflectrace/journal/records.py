"""The lines of a journal or an exported file: a header, spans, and texts. docs/formats.md has the format."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias, cast, get_args

from reflectrace.core import attributes as attr
from reflectrace.core.errors import NewerFormatError
from reflectrace.core.numbers import MOST_COUNT, MOST_NUMBER
from reflectrace.core.values import Json
from reflectrace.model import Kind, MemoryOperation, Rerun, Role, Status, Step

FORMAT_VERSION = 1
HEADER = b'{"reflectrace":%d}\n' % FORMAT_VERSION

Record: TypeAlias = dict[str, Any]

# A text under this key, to which no span refers, marks its episode as damaged. As a text it stays with it in an export.
DAMAGE_KEY = "0" * 16
LOST_LINES = "lines of its journal could not be read"
LOST_WRITES = "some of its steps never reached the store"
LOST_ROWS = "some of its steps could not be read from a damaged database"

_SHORT_ID = re.compile(r"[0-9a-f]{16}").fullmatch
_LONG_ID = re.compile(r"[0-9a-f]{32}").fullmatch
_KINDS, _STATUSES = get_args(Kind), get_args(Status)
_ROLES = (None, *get_args(Role))
_COUNTS = (*attr.TOKENS, attr.MAX_ATTEMPTS, attr.HTTP_STATUS)
_TEXTS = (
    attr.AGENT,
    attr.VARIANT,
    attr.TASK,
    attr.ORIGIN,
    attr.ERROR_TYPE,
    attr.REQUEST_MODEL,
    attr.RESPONSE_MODEL,
)


class MalformedError(ValueError):
    """The message completes a sentence that names the file and line."""


def is_record(value: Json) -> bool:
    """Whether it is meant as a step or as a piece of content. `checked` says whether it is a sound one."""
    return isinstance(value, dict) and ("span" in value or "in" in value)


def is_header(line: Json) -> bool:
    return isinstance(line, dict) and type(line.get("reflectrace")) is int and "attempts" not in line


def check_header(line: Record, source: object) -> None:
    if line["reflectrace"] > FORMAT_VERSION:
        raise NewerFormatError.of(source, line["reflectrace"], FORMAT_VERSION)


def unit_of(line: Record) -> str:
    return str(line.get("in") or line.get("episode") or line["trace"])


def damage_mark(unit_id: str, reason: str) -> Record:
    return {"in": unit_id, "key": DAMAGE_KEY, "text": reason}


def span_record(step: Step, content: Mapping[str, Json]) -> Record:
    record: Record = {
        "span": step.id,
        "trace": step.trace_id,
        "kind": step.kind,
        "name": step.name,
        "start": step.start_ns,
        "status": step.status,
    }
    if step.parent:
        record["parent"] = step.parent
    if step.episode_id:
        record["episode"] = step.episode_id
    if step.role:
        record["role"] = step.role
    if step.end_ns is not None:
        record["end"] = step.end_ns
    if step.attributes:
        record["attributes"] = step.attributes
    if content:
        record["content"] = content
    return record


def as_step(record: Record, content: Mapping[str, Json]) -> Step:
    get = record.get
    return Step(
        record["span"],
        record["trace"],
        get("parent"),
        get("episode"),
        record["kind"],
        record["name"],
        record["start"],
        get("end"),
        record["status"],
        get("role"),
        get("attributes", {}),
        content,
    )


def merged(known: Record, new: Record) -> Record:
    """Two records of one span as one. The later state wins, so lines may come in any order, or twice."""
    earlier, later = (known, new) if _progress(new) > _progress(known) else (new, known)
    content = {**earlier.get("content", {}), **later.get("content", {})}
    return {**later, "content": content} if content else later


def _progress(record: Record) -> tuple[int, bool]:
    return record.get("end", -1), record["status"] != "running"


def checked(line: Json) -> Record:
    """The line, if it is a span or a text that the store can hold."""
    if isinstance(line, dict) and "span" in line:
        _check_span(line)
    elif isinstance(line, dict) and "key" in line:
        _check_text(line)
    else:
        raise MalformedError("neither a span nor a text of reflectrace's format")
    return cast(Record, line)


def _demand(good: object, key: str) -> None:
    if not good:
        raise MalformedError(f'"{key}" is missing or has a value that it cannot have')


def _is_id(value: Json, fits: Any) -> bool:
    return type(value) is str and fits(value) is not None


def _is_count(value: Json, most: int = 2**63) -> bool:
    return type(value) is int and 0 <= value < most


def _check_span(line: Record) -> None:
    get = line.get
    for key, good in (
        ("span", _is_id(line["span"], _SHORT_ID) and "in" not in line),
        ("trace", _is_id(get("trace"), _LONG_ID)),
        ("parent", "parent" not in line or _is_id(line["parent"], _SHORT_ID)),
        ("episode", "episode" not in line or _is_id(line["episode"], _LONG_ID)),
        ("kind", get("kind") in _KINDS),
        ("role", get("role") in _ROLES),
        ("status", get("status") in _STATUSES),
        ("name", type(get("name")) is str),
        ("start", _is_count(get("start"))),
        ("end", "end" not in line or _is_count(line["end"])),
        ("content", type(get("content", {})) is dict),
        ("attributes", type(get("attributes", {})) is dict),
    ):
        if not good:
            _demand(good, key)
    for key, value in get("attributes", {}).items():
        _demand(_fits(key, value), key[:80])


def _fits(key: str, value: Json) -> bool:
    if key in _TEXTS:
        return type(value) is str
    if key in _COUNTS:
        return _is_count(value, MOST_COUNT)
    if key in (attr.PASSED, attr.CORRECT):
        return type(value) is bool
    if key in (attr.SCORE, attr.PASS_AT, attr.COST) or key.startswith(attr.SCORES_PREFIX):
        return type(value) in (int, float) and abs(value) < MOST_NUMBER
    if key == attr.RERUN:
        return value in get_args(Rerun)
    if key == attr.MEMORY_OPERATION:
        return value in get_args(MemoryOperation)
    return value is not None


def _check_text(line: Record) -> None:
    _demand(_is_id(line["key"], _SHORT_ID), "key")
    _demand(_is_id(line.get("in"), _LONG_ID), "in")
    _demand(type(line["items"]) is list if "items" in line else type(line.get("text")) is str, "text")
    if "base" in line:
        _demand(_is_id(line["base"], _SHORT_ID), "base")
        _demand(_is_count(line.get("keep")), "keep")

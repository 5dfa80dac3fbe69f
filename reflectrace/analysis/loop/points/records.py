"""A critique in JSON, laid out as the list that a critic would have written."""

import re
from collections.abc import Iterator
from itertools import islice

from reflectrace.analysis.loop.points.complaints import heads_no_complaints, is_bare_verdict, is_point
from reflectrace.core.values import Json, strings_in, structured
from reflectrace.text.similarity import squeezed

_DEEPEST = 6
_MOST_ENTRIES = 500
_OPENING = re.compile(r'\[\s*[{"]|\{\s*"')
_QUOTE_FIELDS = ("quote", "passage", "excerpt", "span", "original")
# These change from one critique to the next while the complaint stays.
_PASSING_FIELDS = ("id", "line", "severity", "priority", "confidence", "actual", "got", "input", "url")
_WORK_FIELDS = ("revised", "improved", "corrected", "rewritten", "draft", "answer")
_PASS_FIELDS = ("passed", "pass", "ok", "met", "satisfied", "resolved", "status", "result", "verdict")


def record_in(value: Json) -> Json:
    """The object or list that the value is, or that its text holds."""
    if isinstance(value, str):
        start = _OPENING.search(value)
        end = max(value.rfind("]"), value.rfind("}")) + 1
        if start is None:
            return None
        record = structured(value[start.start() : end])
        # Among complaints in prose, JSON is a quote of the draft.
        around = f"{value[: start.start()]}\n{value[end:]}".replace("```json", "").splitlines()
        value = None if isinstance(record, str) or any(map(is_point, around[:20])) else record
    return value if isinstance(value, dict | list) else None


def as_list(feedback: str) -> str | None:
    record = record_in(feedback)
    return None if record is None else "\n".join(islice(_lines(record, 0), _MOST_ENTRIES)) + "\n"


def entries_in(value: Json, depth: int = 0) -> Iterator[dict[str, Json]]:
    """The objects in its lists, such as one for each issue."""
    if isinstance(value, list):
        yield from (entry for entry in value[:_MOST_ENTRIES] if isinstance(entry, dict))
    elif isinstance(value, dict) and depth < _DEEPEST:
        for inner in value.values():
            yield from entries_in(inner, depth + 1)


def entry_line(entry: dict[str, Json]) -> str:
    """One item for the whole entry, so that a complaint stays with its place. A check that passed gives none."""
    if any(str(entry.get(name)).lower() in ("true", "pass", "passed", "ok") for name in _PASS_FIELDS):
        return ""
    said = [
        f'"{text}"' if name.lower() in _QUOTE_FIELDS else text
        for name, value in entry.items()
        if name.lower() not in _PASSING_FIELDS
        for text in (
            [f"{name} {value}"] if type(value) is int and name != "score" else islice(strings_in(value), 10)
        )
        if type(value) is int or not is_bare_verdict(text)
    ]
    return "- " + squeezed(" – ".join(said))


def _lines(value: Json, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for entry in value:
            if isinstance(entry, dict):
                yield entry_line(entry)
            elif isinstance(entry, str):
                yield entry if "\n" in entry else f"- {entry}"
    elif isinstance(value, dict) and depth < _DEEPEST:
        for name, inner in value.items():
            if not heads_no_complaints(name.replace("_", " ")) and not name.lower().startswith(_WORK_FIELDS):
                yield from _lines(inner, depth + 1)

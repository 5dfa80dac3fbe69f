"""A complaint without the details that differ each time the same fault is reported."""

import re

from reflectrace.core.values import is_hidden
from reflectrace.reviews.reading import lazy_pattern
from reflectrace.text.similarity import squeezed

# Of longer feedback, this many characters are read at the start and as many at the end.
MOST_READ = 20_000

_TEMPORARY_FOLDER = r"(?:/tmp|/var/tmp|/var/folders|[\\/]Temp)[\\/]"
_MAY_HOLD_DETAILS = re.compile(r"[0-9/\\]|tmp")
# A pattern is tried only on a text that holds one of the pieces before it, which are far quicker to look for.
_PASSING_DETAILS = (
    (("\x1b",), lazy_pattern(r"\x1b\[[\d;]*[a-z]"), ""),
    (
        ("/tmp", "/var/", "/temp", "\\temp"),
        lazy_pattern(rf"(?<![\w\\/.~-])(?:[a-z]:)?[\w\\/.~-]{{0,200}}?{_TEMPORARY_FOLDER}[\w\\/.~-]*[\w]"),
        lambda path: "<tmp>" + _lasting_name(path[0]),
    ),
    (
        ("tmp", "<ipython"),
        lazy_pattern(r"\btmp(?=[a-z_]{0,7}\d|\w{8}\.)\w{6,10}\b|<ipython-input-[\w-]{1,40}>"),
        "<tmp>",
    ),
    (("0x",), lazy_pattern(r"(?<=\bat )0x[\da-f]+\b|\b0x[\da-f]{9,}\b"), "<address>"),
    (("-",), lazy_pattern(r"\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b"), "<id>"),
    (("-",), lazy_pattern(r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]*Z?"), "<time>"),
    (("localhost:", ".1:"), lazy_pattern(r"\b(localhost|127\.0\.0\.1):\d{5}\b"), r"\1"),
    (
        ("line", "col", "char"),
        lazy_pattern(r"\b(line|col|column(?= \d+ \(char)|char(?= \d+\)))s? \d+(?:[-–:]\d+|, column \d+)?"),
        r"\1",
    ),
    ((":", "("), lazy_pattern(r"(\.[a-z]{1,5}|<tmp>)(?::\d+(?::\d+)?\b|\(\d+,\d+\))"), r"\1"),
    (("第",), lazy_pattern(r"第 ?\d+ ?行"), "行"),
    (("s",), lazy_pattern(r" (?:in \d+\.\d+ ?m?s|\(\d[\d.]* ?m?s\))$"), ""),
)
_RANDOM_NAME = lazy_pattern(r"te?mp|.*\d.*\d|[^.]*$")
_ERROR_CLASS = re.compile(
    r"\b((?:[A-Z]\w{0,60})?(?:[a-zA-Z]Error|Exception)|StopIteration|KeyboardInterrupt|SystemExit|TimeoutExpired)\b"
    r"|\berror(?:\[(E\d+)\]| (TS\d+|CS\d+))"
)
_MAY_NAME_AN_ERROR = re.compile("error|exception|stopiter|interrupt|systemexit|time|assert")
_UNNAMED_ERRORS = (
    (lazy_pattern(r"\btime(?:d |-| )?out\b|\btime limit exceeded"), "Timeout"),
    (lazy_pattern(r"(?m)^(?:E +)?assert\b|\bassertion (?:`[^`\n]{0,80}` )?failed"), "AssertionError"),
)


def window(text: str) -> str:
    """The part that is read. The lines at the cut go, since half a line would be a point of its own."""
    if len(text) <= 2 * MOST_READ:
        return text
    start, end = text[:MOST_READ], text[-MOST_READ:]
    return f"{start.rpartition(chr(10))[0] or start}\n\n{end.partition(chr(10))[2] or end}"


def point_key(text: str) -> str:
    """The text without temporary paths, addresses, line numbers and times."""
    text = window(text)
    if _MAY_HOLD_DETAILS.search(text):
        holds = text.lower().__contains__
        for pieces, pattern, replacement in _PASSING_DETAILS:
            if any(map(holds, pieces)):
                text = pattern().sub(replacement, text)
    return squeezed(text)


def _lasting_name(path: str) -> str:
    """Two files of one temporary folder are still two files."""
    name = re.split(r"[\\/]", path)[-1]
    return "" if _RANDOM_NAME().match(name) else f"/{name}"


def error_class(text: str) -> str | None:
    """The class of the error that the text reports. Of a chain of exceptions, that is the last."""
    if is_hidden(text) or not _MAY_NAME_AN_ERROR.search((text := window(text)).lower()):
        return None
    if named := [found for found in _ERROR_CLASS.finditer(text) if not _is_source(text, found.start())]:
        return named[-1][named[-1].lastindex or 0]
    return next((name for pattern, name in _UNNAMED_ERRORS if pattern().search(text)), None)


def _is_source(text: str, position: int) -> bool:
    """A traceback also shows the lines of code that raise or expect an error."""
    return text.endswith(("except ", "raises(", "Raises("), 0, position)

"""Reduce Markdown, XML and tables to plain lines, most of them `label: value`."""

import json
import re
from collections.abc import Iterator

from reflectrace.core import signals
from reflectrace.core.values import Json
from reflectrace.reviews.names import Role, role_of
from reflectrace.reviews.reading import lazy_pattern

# Verdicts and scores stand near the start or the end. Reading this much of each bounds the work.
WINDOW = 8000

# Each try at reading JSON may scan the whole text, so their number bounds the work.
_MOST_JSON_TRIES = 12
_JSON_START = lazy_pattern(r'\{\s{0,200}"|^\[\s{0,200}[]{"]')
_PUNCTUATION = str.maketrans(
    {
        "’": "'",
        "：": ": ",
        "，": ", ",
        "。": ". ",
        "！": "! ",
        "（": " (",
        "）": ")",
        "／": "/",
        "【": "[",
        "】": "]",
    }
)
# Other ways to write a label's value: after a dash, in LaTeX's box, "7,5/10", "12 sur 20", and with a unit of points.
_SPELLINGS = (
    (lazy_pattern(r"\b(verdict|score|rating|decision)\** [-–—] "), r"\1: "),
    (lazy_pattern(r"\\boxed\{([\w ./]{1,30})\}"), r"\1"),
    (lazy_pattern(r"(?<![\d,])(\d{1,2}),(\d{1,2})(?= ?/ ?\d| von | sur | sobre |$)", re.MULTILINE), r"\1.\2"),
    (lazy_pattern(r"(\d) (?:von|sur|sobre|de|su|из) (?=(?:5|10|20|100)\b)"), r"\1/"),
    # DSPy's fields, a line that was broken after "not", and boxes to tick.
    (lazy_pattern(r"\[\[ ## (\w{1,40}) ## \]\]\s{0,4}"), r"\1: "),
    (lazy_pattern(r"(?<!or )\b(not) ?\r?\n(?=\w)"), r"\1 "),
    (lazy_pattern(r"(?:\[ \]|☐) ?(?=[^\W\d])"), "\nnot "),
    (lazy_pattern(r"(?:\[[x✓✔]\]|[☑☒]) (?=\w)"), "\n"),
    (lazy_pattern(r"(\d) ?(?:[分点점]|punkten?|puntos|баллов)(?!\w)"), r"\1"),
)
_STARS = lazy_pattern("(?=[★☆]{5}(?![★☆]))(?<![★☆])(★+)☆*")
_FENCE = lazy_pattern(r"```([\w+-]{0,20}(?=\r?\n))?")
_TAG = lazy_pattern(r"<(/?)([a-z][\w-]{0,40})(?: [^<>\n]{0,100})?/?>")
_MARKUP = lazy_pattern(r"\*+|__+|^ ?(?:(?:#+|[-+•]|\d{1,2}[.)]) )+")
_NEXT_PAIR = lazy_pattern(r"([:=] ?[\w./%]{1,20}(?: \w{1,20})?)[,;] (?=[\w ]{1,30}[:=])| \| ")
_LOOSE_KEY = lazy_pattern(r"""[{,]\s{0,20}["']?(\w{1,40})["']?: ?""")
_LABEL = lazy_pattern(
    r"[^\w\"'`]{0,4}(\w[\w /&'-]{0,58}?) ?(?:\([^()]{0,30}\))? ?(?:[:=]|\?:?| is:?(?= )) ?(.*)"
)
_SENTENCE_END = lazy_pattern(r'(?<=[.!]) |(?<=[.!]") (?=\w{1,20}: )')
_HEADINGS = {Role.VERDICT, Role.STATUS, Role.TOTAL, Role.SCORE, Role.ISSUES}


def without_code(text: str) -> str:
    """Drop fenced blocks, which quote the draft, unless one is XML or YAML or the text has nothing else."""
    pieces = _FENCE().split(text)
    prose = "".join(pieces[::4]).strip()
    return "\n".join(
        pieces[at]
        for at in range(0, len(pieces), 2)
        if at % 4 == 0 or not prose or pieces[at - 1] in ("xml", "yaml")
    )


def window(text: str) -> str:
    if len(text) <= 2 * WINDOW:
        return text
    # The cut may fall inside `NOT APPROVED`. The filler keeps the remaining word from being read as a verdict.
    return f"{text[:WINDOW]}etc…\n…etc{text[-WINDOW:]}"


def lines_of(text: str) -> list[str]:
    text = _STARS().sub(lambda stars: f"{len(stars[1])}/5", text.translate(_PUNCTUATION).strip())
    for pattern, usual in _SPELLINGS:
        text = pattern().sub(usual, text)
    if text.startswith("{") and text.count("{") == 1:
        text = _LOOSE_KEY().sub(r"\n\1: ", text).removesuffix("}")
    lines: list[str] = []
    for row in _without_tables(_without_tags(text).splitlines()):
        for line in _NEXT_PAIR().sub(r"\1\n", _MARKUP().sub("", row)).splitlines():
            line = line.strip()
            if not line.strip("-=") or line.startswith(">"):
                continue
            if lines and role_of(lines[-1]) in _HEADINGS and _continues(lines[-1], line):
                line = f"{lines.pop().rstrip(':')}: {line}"
            lines.append(line)
    return lines


def sentences_of(line: str) -> list[str]:
    return _SENTENCE_END().split(line)


def labelled(sentence: str) -> tuple[str, str] | None:
    found = _LABEL().match(sentence)
    return (found[1], found[2]) if found else None


def _continues(heading: str, line: str) -> bool:
    """Whether the line is the value of the heading above it, and not a labelled line of its own."""
    pair = labelled(line)
    own_label = pair and role_of(pair[0]) not in (Role.PASSED, Role.FAILED) and ":" in line
    return (
        not own_label
        and heading.rstrip(":").replace("_", " ").replace(" ", "").isalpha()
        and heading != "FINAL"
    )


def _without_tags(text: str) -> str:
    closed = {name for closing, name in _TAG().findall(text) if closing}

    def replace(tag: re.Match[str]) -> str:
        if tag[2] in ("b", "i", "em", "strong", "answer", "response", "output"):
            return ""
        return "\n" if tag[1] else f"\n{tag[2]}: " if tag[2] in closed else tag[2]

    return _TAG().sub(replace, text)


def _without_tables(rows: list[str]) -> Iterator[str]:
    """Turn each row of a Markdown table into `first cell: the cell with its score or verdict`."""
    rows = [" ".join(row.split()) for row in rows]
    column, suffix = 1, ""
    for row, below in zip(rows, [*rows[1:], ""], strict=False):
        cells = [cell.strip(" *") for cell in row.strip("|").split("|")]
        if not row.startswith("|") or len(cells) < 2:
            yield row
        elif "|" in below and not below.strip("|-: "):
            roles = [role_of(cell.partition("(")[0]) for cell in cells]
            judging = [at for at, role in enumerate(roles) if at and role in _HEADINGS]
            column = judging[0] if judging else 1
            suffix = " score" if roles[column] is Role.SCORE else ""
        elif row.strip("|-: ") and column < len(cells):
            is_number = cells[column][:1].isdigit() and not cells[0].lower().endswith("score")
            yield f"{cells[0]}{suffix if is_number else ''}: {cells[column]}"


def json_in(text: str) -> Iterator[tuple[Json, int, int]]:
    """The JSON objects in a text, each with its start and end."""
    decoder, at = json.JSONDecoder(strict=False), 0
    for _ in range(_MOST_JSON_TRIES):
        if not (found := _JSON_START().search(text, at)):
            return
        try:
            value, at = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            # The objects inside a broken one are its parts, and must not pass for the whole.
            if text.count("{", found.start(), error.pos) > text.count("}", found.start(), error.pos):
                at = text.find("\n\n", error.pos)
                if at < 0:
                    return
            at = max(at, found.end())
        except (ValueError, RecursionError) as error:
            signals.let_through(error)
            return
        else:
            yield value, found.start(), at

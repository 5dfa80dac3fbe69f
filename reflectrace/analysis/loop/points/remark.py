"""One point as one critique words it."""

import re
from typing import NamedTuple

from reflectrace.text.similarity import squeezed

# A longer point is cut here.
LONGEST_POINT = 1500

_IN_SINGLE_QUOTES = r"(?<![\w'].)(\w(?:[^'‘’]|(?<=\w)['’](?=\w)){0,300}?)['’](?!\w)"
# Each alternative opens with its mark, which lets `re` skip from one mark to the next.
_QUOTE = re.compile(
    rf"""“([^“”]+)”|"([^"]+)"|「([^「」]+)」|«([^«»]+)»|`([^`]+)`|'{_IN_SINGLE_QUOTES}|‘{_IN_SINGLE_QUOTES}"""
)
_OPENS_WITH_PLACE = re.compile(r"(?:Location|Quote|Passage|Where|位置|原文) ?[:：]", re.IGNORECASE)
_ISSUE_LABEL = re.compile(r" (?:Issue|Problem|Comment|问题) ?[:：] ?", re.IGNORECASE)
# A critic sorts all its points into a few of these, such as "Major Gap -".
_CATEGORY = re.compile(r"^(?:[A-Z][a-z]+ ){2,3}[-–—] (?=.)")


class Remark(NamedTuple):
    text: str
    # For what a program reported: which test or error it is. Such a remark matches only its equal.
    identity: str | None = None
    # It stands before or after the body of the critique, where a template would put its fixed words.
    is_aside: bool = False

    @classmethod
    def of(cls, text: str, identity: str | None = None, *, is_aside: bool = False) -> "Remark":
        return cls(squeezed(text[: LONGEST_POINT * 2])[:LONGEST_POINT], identity, is_aside)


def quotes_in(text: str) -> list[str]:
    return [found[found.lastindex or 0] for found in _QUOTE.finditer(text)]


def without_quotes(text: str, fewest_characters: int = 0) -> str:
    return _QUOTE.sub(lambda found: " " if len(found[0]) >= fewest_characters else found[0], text)


def place_in(text: str) -> str:
    """Where the fault is, for a point that says so first."""
    opening = _OPENS_WITH_PLACE.match(text)
    label = opening and _ISSUE_LABEL.search(text)
    return text[opening.end() : label.start()] if opening and label else ""


def gist(text: str) -> str:
    """The complaint itself, for a point that first says where: `Location: "…" Issue: …`."""
    label = _ISSUE_LABEL.search(text) if _OPENS_WITH_PLACE.match(text) else None
    return _CATEGORY.sub("", text[label.end() :]) if label else text

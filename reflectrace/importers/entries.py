"""A limit on input that is nothing but structure.

An empty entry takes two or three bytes, and next to none when compressed, but as much work to read as a full one.
Real spans have more than 16 bytes for each entry, so they never come near this limit, however many they are.
"""

import re

SPARE_ENTRIES = 250_000
_BYTES_AN_ENTRY = 16
# Bad spans or lines in a row, after which the rest is not read.
MOST_BAD_IN_A_ROW = 10_000

TOO_MANY = (
    f"past the limit of {SPARE_ENTRIES:,} entries and one more for every {_BYTES_AN_ENTRY} bytes,"
    " as most of its entries are empty"
)
# An unclosed string matches too, or each quote inside it would start another search to the end.
_STRING = re.compile(r'(?s)"(?:[^"\\]++|\\.)*+"?')


def are_too_many(entries: int, size: int) -> bool:
    return entries > SPARE_ENTRIES + size // _BYTES_AN_ENTRY


def has_too_many(json: str) -> bool:
    """Whether the objects and lists of a JSON text are past the limit, told without parsing it."""

    def is_past(text: str) -> bool:
        return are_too_many(text.count("{") + text.count("["), len(json))

    return len(json) > SPARE_ENTRIES and is_past(json) and is_past(_STRING.sub("", json))

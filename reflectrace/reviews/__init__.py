"""Read a review out of whatever a critique returned. What is ambiguous is unknown."""

from functools import cache
from typing import TYPE_CHECKING

from reflectrace.core import faults
from reflectrace.core.import_lock import importing
from reflectrace.core.values import Json
from reflectrace.model import Review

if TYPE_CHECKING:
    from reflectrace.reviews.reader import Reader

# Raise this with any change to how a reply, an output or a review is read. Stored steps are then read again.
READER_VERSION = 4


@cache
def _reader_class() -> "type[Reader]":
    """Imported at the first use, which an agent whose critics return a `Review` never comes to."""
    with importing:
        from reflectrace.reviews.reader import Reader
    return Reader


def read_review(value: Json, pass_at: float | None = None) -> Review:
    """`value` is a snapshot. `pass_at` judges the score, unless the critic stated a verdict itself."""
    try:
        return _reader_class()().read(value).review(pass_at)
    except Exception as error:
        faults.report("read a critique", error)
        return Review(feedback=value if isinstance(value, str) else None)

"""Read a review out of whatever a critique returned. What is ambiguous is unknown."""

from reflectrace.core import faults
from reflectrace.core.values import Json
from reflectrace.model import Review
from reflectrace.reviews.reader import Reader

# Raise this with any change to how a reply, an output or a review is read. Stored steps are then read again.
READER_VERSION = 4


def read_review(value: Json, pass_at: float | None = None) -> Review:
    """`value` is a snapshot. `pass_at` judges the score, unless the critic stated a verdict itself."""
    try:
        return Reader().read(value).review(pass_at)
    except Exception as error:
        faults.report("read a critique", error)
        return Review(feedback=value if isinstance(value, str) else None)

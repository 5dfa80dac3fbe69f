"""Read a review out of whatever a critique returned."""

from reflectrace.model import Review
from reflectrace.values import Json, text_of


def read_review(value: Json, pass_at: float | None = None) -> Review:
    if isinstance(value, bool):
        return Review(passed=value)
    if isinstance(value, int | float):
        return Review(passed=None if pass_at is None else value >= pass_at, score=float(value))
    return Review(feedback=text_of(value))

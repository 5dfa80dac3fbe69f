"""Numbers from outside, made fit to store. What cannot be one is unknown."""

from collections.abc import Collection
from math import fsum, isfinite
from typing import Any

from reflectrace.core import signals

# Far above any real count or score, and low enough that sums and means of them cannot overflow.
MOST_COUNT = 2**40
MOST_NUMBER = 1e150


def number(value: Any) -> float | None:
    try:
        real = float(value)
    except (TypeError, ValueError, OverflowError) as error:
        signals.let_through(error)
        return None
    return real if isfinite(real) and abs(real) < MOST_NUMBER else None


def mean(values: Collection[float]) -> float:
    """As `statistics.fmean`, whose module takes an agent 4 ms to import."""
    return fsum(values) / len(values)


def count(value: Any) -> int | None:
    real = None if isinstance(value, bool) else number(value)
    return int(real) if real is not None and 0 <= real < MOST_COUNT else None

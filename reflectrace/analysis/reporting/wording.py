"""How the figures of a report are formatted in sentences and tables."""

from collections.abc import Callable

from reflectrace.analysis.intervals import Estimate
from reflectrace.text.phrases import score_phrase

Formatter = Callable[[float], str]


def percent(share: float) -> str:
    """Never rounds to 0% or 100%, which are kept for exactly none and all."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0095 or 0.9905 < share < 1 else f"{share:.0%}"


def points(difference: float) -> str:
    """A difference of two shares, in percentage points."""
    return signed(lambda size: f"{size * 100:.{1 if 0 < size < 0.0095 else 0}f}")(difference)


def score(value: float) -> str:
    """Two decimals suit the usual scales, and keep a column straight."""
    # A difference of two equal means is left with noise in its last digits.
    value = round(value, 12) + 0.0
    return f"{value:.2f}" if 0.01 <= abs(value) < 100 else score_phrase(value)


def signed(formatter: Formatter) -> Formatter:
    def formatted(value: float) -> str:
        value = round(value, 12)
        sign = "+" if value > 0 else "-" if value < 0 else ""
        return sign + formatter(abs(value))

    return formatted


def whole(amount: float) -> str:
    return f"{amount:,.0f}"


def tenths(amount: float) -> str:
    return f"{amount:,.1f}"


def ordinal(number: int) -> str:
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def interval(estimate: Estimate, formatter: Formatter) -> str:
    """The 95% interval as text. Empty if there is none, or if both ends round to the same figure."""
    if estimate.low is None or estimate.high is None:
        return ""
    low, high = formatter(estimate.low), formatter(estimate.high)
    if low == high:
        return ""
    if estimate.low < 0 or high.startswith(("+", "<", ">")):
        return f"{low} to {high}"
    return f"{low.removesuffix('%')}–{high}"


def with_interval(estimate: Estimate, formatter: Formatter, unit: str = "") -> str:
    bounds = interval(estimate, formatter)
    return f"{formatter(estimate.value)}{unit}" + (f" ({bounds})" if bounds else "")


def count_of(estimate: Estimate) -> str:
    """`3 of 20`, for a rate."""
    return f"{whole(estimate.value * estimate.n)} of {estimate.n:,}"

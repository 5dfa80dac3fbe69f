"""How figures are spelled in sentences and tables."""

from collections.abc import Callable

from reflectrace.analysis.intervals import Estimate
from reflectrace.text.phrases import score_phrase

Spelling = Callable[[float], str]


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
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


def signed(spell: Spelling) -> Spelling:
    def spelled(value: float) -> str:
        value = round(value, 12)
        sign = "+" if value > 0 else "-" if value < 0 else ""
        return sign + spell(abs(value))

    return spelled


def whole(amount: float) -> str:
    return f"{amount:,.0f}"


def tenths(amount: float) -> str:
    return f"{amount:,.1f}"


def ordinal(number: int) -> str:
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def interval(estimate: Estimate, spell: Spelling) -> str:
    """Empty where there is none, or it is too narrow to spell."""
    if estimate.low is None or estimate.high is None:
        return ""
    low, high = spell(estimate.low), spell(estimate.high)
    if low == high:
        return ""
    if estimate.low < 0 or high.startswith(("+", "<", ">")):
        return f"{low} to {high}"
    return f"{low.removesuffix('%')}–{high}"


def with_interval(estimate: Estimate, spell: Spelling, unit: str = "") -> str:
    reach = interval(estimate, spell)
    return f"{spell(estimate.value)}{unit}" + (f" ({reach})" if reach else "")


def count_of(estimate: Estimate) -> str:
    """`3 of 20`, for a rate."""
    return f"{whole(estimate.value * estimate.n)} of {estimate.n:,}"

"""Numbers, money and small phrases, worded the same way in every command and screen."""

import re
from collections.abc import Iterable

from reflectrace.text.similarity import squeezed

# Longer lists of attempts end in "and N more".
_MOST_LISTED = 6


def attempts_phrase(indexes: Iterable[int]) -> str:
    """`attempt 2`, `attempts 3 and 5`, `attempts 3 to 7`."""
    numbers = sorted(set(indexes))
    if len(numbers) == 1:
        return f"attempt {numbers[0]}"
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"attempts {numbers[0]} to {numbers[-1]}"
    listed = [str(number) for number in numbers[:_MOST_LISTED]]
    last = f"{len(numbers) - _MOST_LISTED} more" if len(numbers) > _MOST_LISTED else listed.pop()
    return f"attempts {', '.join(listed)} and {last}"


def repeat_phrase(indexes: Iterable[int], *, nearly: bool = False) -> str:
    """`Attempt 2 repeats`, `Attempts 3 and 5 nearly repeat`."""
    subject = attempts_phrase(indexes).capitalize()
    return (
        f"{subject} {'nearly repeat' if nearly else 'repeat'}{'' if subject.startswith('Attempts') else 's'}"
    )


def score_phrase(score: float) -> str:
    return f"{score:.0f}" if abs(score) >= 1000 else f"{score:.3g}"


def counted(count: float, noun: str, plural: str = "") -> str:
    """`1 episode`, `1,200 episodes`."""
    return f"{count:,.0f} {noun if round(count) == 1 else plural or noun + 's'}"


def money(usd: float, *, exact: bool = False) -> str:
    """To the cent from ten cents up, and below that to two significant digits.

    `exact` keeps up to six decimals, for a limit and the cost beside it, which rounding could make look equal.
    """
    if 0 < usd < 0.000001:
        return "<$0.000001"
    if exact:
        return "$" + re.sub(r"0{1,4}$", "", f"{usd:,.6f}")
    decimals = 1 - int(f"{usd:.1e}".partition("e")[2]) if 0 < abs(usd) < 0.1 else 2
    return f"${usd:,.{decimals}f}"


def shortened(text: str, width: int) -> str:
    """The start of the text on one line. Only so much is read, since a text may be huge."""
    flat = squeezed(text[: width * 4])
    return flat if len(flat) <= width else f"{flat[: width - 1]}…"


def quoted(text: str, width: int = 70) -> str:
    return f'"{shortened(text, width)}"'

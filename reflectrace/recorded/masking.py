"""Mask credentials, and whatever else the user names, before a text goes anywhere."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeAlias

from reflectrace.core import faults
from reflectrace.recorded.credentials import MASK, without_credentials

Rule: TypeAlias = str | re.Pattern[str] | Callable[[str], str]

READY_PATTERNS = {
    "email": r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2,24}",
    # A leading +, or the North American grouping: dates, versions and plain numbers have neither.
    "phone": r"(?<![\w+])\+\d{1,3}(?:[ .-]?\(?\d\)?){7,13}(?!\d)"
    r"|(?<![\w.-])(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}(?![\w-])",
}

# The secrets of an application are few. This bounds the work for each text where they are not.
_MOST_REMEMBERED = 32
_remembered: deque[str] = deque(maxlen=_MOST_REMEMBERED)


def remember_secret(secret: str) -> None:
    """Mask this value wherever it turns up later. Placeholders such as "not-needed" are ordinary words."""
    distinctive = len(secret) >= 20 or (len(secret) >= 7 and any(map(str.isdigit, secret)))
    if distinctive and len(secret) <= 512 and not secret.isdigit() and secret not in _remembered:
        _remembered.append(secret)


def mask_credentials(text: str) -> str:
    if len(text) < 7:
        return text
    for secret in tuple(_remembered) if _remembered else ():
        text = text.replace(secret, MASK)
    return without_credentials(text)


def masker(rules: Iterable[Rule] = ()) -> Callable[[str], str]:
    """Credentials first, then the user's rules. Raises `re.error` for a pattern that does not compile."""
    functions = [_as_function(rule) for rule in rules]
    if not functions:
        return mask_credentials

    def mask(text: str) -> str:
        text = mask_credentials(text)
        try:
            for function in functions:
                text = function(text)
                if not isinstance(text, str):
                    raise TypeError("redact= must return text")
        except Exception as error:
            faults.report("run redact=, and masked the whole text", error)
            return MASK
        return text

    return mask


def _as_function(rule: Rule) -> Callable[[str], str]:
    if callable(rule):
        return rule
    pattern = re.compile(READY_PATTERNS.get(rule, rule)) if isinstance(rule, str) else rule
    return lambda text: pattern.sub(MASK, text)

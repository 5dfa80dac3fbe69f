"""Mask credentials, and whatever else the user names, before a text goes anywhere."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import TypeAlias

from reflectrace import faults

MASK = "[masked]"

Rule: TypeAlias = str | re.Pattern[str] | Callable[[str], str]

READY_PATTERNS = {
    "email": r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2,24}",
    # A leading +, or the North American grouping: dates, versions and plain numbers have neither.
    "phone": r"(?<![\w+])\+\d{1,3}(?:[ .-]?\(?\d\)?){7,13}(?!\d)"
    r"|(?<![\w.-])(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}(?![\w-])",
}

# A word starts after a non-word character, or after the `\n` of an escaped text.
_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
_SECRET_WORD = r"pass(?:word|wd|phrase)|secret(?:[_-]?(?:access[_-]?)?key)?|(?:api|private|account)[_-]?key"
_TOKEN_WORD = r"(?:access|auth|api|bot|refresh|session|id|github|hf|slack)[_-]?token"
_ASSIGNED = r"""\\?["']?[ \t]{0,3}[:=][ \t]{0,3}"""
_BARE = r"""[^\s"'\\&;,()\[\]{}<>]"""

# Each pattern runs only on texts that hold one of its hints: a substring test is many times cheaper.
# Where a pattern has a group, the group is what stays.
_CREDENTIALS: tuple[tuple[tuple[str, ...], str], ...] = (
    (
        ("private key",),
        r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]+-----|\Z)",
    ),
    (("sk-", "xai-"), _START + r"(?:sk|xai)-(?=[\w-]{0,64}[A-Z\d]|[\w-]{0,12}[a-z]{20})[\w-]{16,}"),
    (("k_",), _START + r"(?:[sr]k_(?:live|test)_|gsk_)[A-Za-z\d]{16,}"),
    (("akia", "asia"), _START + r"(?:AKIA|ASIA)[A-Z\d]{16}\b"),
    (("ghp_", "gho_", "ghu_", "ghs_", "hf_", "_pat_"), _START + r"(?:gh[pous]_|hf_|github_pat_)\w{30,}"),
    (("glpat-", "xox"), _START + r"(?:glpat|xox[abeprs])-[\w-]{10,}"),
    (("aiza",), _START + r"AIza[\w-]{30,}"),
    (("eyj",), _START + r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"),
    (("bearer",), r"(?i)(bearer[ \t]+)(?=[\w.~+/=-]{0,64}[\d_=]|[\w.~+/-]{20})[\w.~+/=-]{8,}"),
    (
        ("authorization",),
        rf"""(?i)(authorization{_ASSIGNED}\\?["']?(?:basic|bearer|token) )[\w.~+/=-]{{4,}}""",
    ),
    (("://",), r"""(://[^\s:/@"']{0,128}:)[^\s/"']{1,256}(?=@)"""),
    (
        ("passw", "passphrase", "secret", "key", "token"),
        rf"(?i)((?:{_SECRET_WORD}|{_TOKEN_WORD}){_ASSIGNED}\\?[\"'])(?![{{$<\[])[^\s\"'\\]{{4,256}}(?=\\?[\"'])"
        # Unquoted, it must not read as code or prose: `api_key=settings.key`, `password: required`.
        rf"|((?:{_SECRET_WORD}|{_TOKEN_WORD}){_ASSIGNED})(?={_BARE}{{0,64}}\d){_BARE}{{6,256}}+(?![(\[])"
        rf"|((?:{_SECRET_WORD}|{_TOKEN_WORD})=)[^\W_]{{4,256}}+(?=[\s;&\"']|\Z)"
        rf"|(\b(?:token|key){_ASSIGNED}\\?[\"']?)(?=[\w.-]{{0,64}}\d)(?:[A-Za-z\d]{{20}}[\w.-]*+)(?![(\[])",
    ),
)

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:pass(?:word|wd|phrase)|secrets?|apikey|authorization|auth|cookies?|credentials?|token"
    r"|(?:api|secret|private|access|signing|encryption|account|subscription)_key)$"
)
_HARMLESS_TOKEN = re.compile(
    r"(?:page|next|continuation|cursor|eos|bos|pad|unk|stop|start|end|first|last|per)_token$"
)

# The secrets of an application are few. This bounds the work for each text where they are not.
_MOST_REMEMBERED = 32
_remembered: deque[str] = deque(maxlen=_MOST_REMEMBERED)


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|[- .]", "_", name[-80:]).lower()
    return bool(_SECRET_NAME.search(snake)) and not _HARMLESS_TOKEN.search(snake)


def remember_secret(secret: str) -> None:
    """Mask this value wherever it turns up later. Placeholders such as "not-needed" are ordinary words."""
    distinctive = len(secret) >= 20 or (len(secret) >= 7 and any(map(str.isdigit, secret)))
    if distinctive and len(secret) <= 512 and not secret.isdigit() and secret not in _remembered:
        _remembered.append(secret)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def _masked(match: re.Match[str]) -> str:
    return (match[match.lastindex] if match.lastindex else "") + MASK


def mask_credentials(text: str) -> str:
    if len(text) < 7:
        return text
    for secret in tuple(_remembered):
        text = text.replace(secret, MASK)
    lowered = text.lower()
    for hints, pattern in _CREDENTIALS:
        for hint in hints:
            if hint in lowered:
                text = _compiled(pattern).sub(_masked, text)
                break
    return text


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

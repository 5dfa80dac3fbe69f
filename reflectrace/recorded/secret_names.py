"""The one rule for which names hold secrets, whether they name a field, a flag, a variable, a header or an element.

Most programs never meet such a name, so the patterns are left for `re` to compile and cache at their first use.
"""

import re
from enum import IntEnum
from functools import lru_cache


class Secrecy(IntEnum):
    NEVER = 0
    # `service_key` may as well be a column's name, so the value has to look random.
    IF_RANDOM = 1
    # `token` and `auth` are everyday words too, so a plain word under them is no sign of a secret.
    USUALLY = 2
    ALWAYS = 3


# Every name that is not `NEVER` ends in one of these, or in its plural. A text is searched for them.
ENDINGS = (
    *("password", "passwd", "passphrase", "pass", "pwd", "secret", "key", "token"),
    *("authorization", "auth", "cookie", "credential"),
)
_STEMS = tuple(ending.rstrip("s") for ending in ENDINGS)

_WORD_BREAK = r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[- .]"
_HARMLESS = (
    r"(?:page|next|continuation|cursor|eos|bos|pad|unk|stop|start|end|first|last|per|max|min|num)_token$"
    r"|(?:^|_)(?:sort|primary|foreign|partition|cache|hash|range|row|column|index|lookup|group|dict|map|object|s3|file"
    r"|idempotency|dedup|routing|public|pub|input|output|memory|state|next|start|last|first|second|answer)_(?:key|pass)$"
)
_ALWAYS = (
    r"(?:pass(?:word|wd|phrase)s?|secret|(?:db|user|admin|smtp|mail|root|proxy|redis|sql)_pass|(?:^|_)pwd"
    r"|(?:api|secret|private|access|account)_?keys?"
    r"|(?:^|_)(?:signing|encryption|subscription|license|master|openai|anthropic)_keys?"
    r"|(?:access|auth|api|bot|refresh|session|security|(?:^|_)id|github|hf|slack)_?token)$"
)
_USUALLY = r"(?:^|_)(?:secrets|authorization|auth|cookies?|credentials?|token)$"
_LONG_RUN = r"(?a)(?=[\w.-]{0,64}\d)[\w-]{0,8}?[A-Za-z\d]{20}"
_ONE_PIECE = r"(?a)(?=\D*\d)[\w+/=~-]{12,512}"
_CHANGE = r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z])"

# What stands in for a value in templates, manuals, schemas and declarations.
_STAND_IN = (
    r"[{$<\[]|%[s(]|(?:\W+|(?i:none|null|true|false|required|optional|string|\w*str|bytes|same-origin))\Z"
)


@lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy:
    if not name.lower().rstrip("s_-. ").endswith(_STEMS):
        return Secrecy.NEVER
    words = re.sub(_WORD_BREAK, "_", name[-80:]).lower().strip("_")
    if re.search(_HARMLESS, words):
        return Secrecy.NEVER
    if re.search(_ALWAYS, words):
        return Secrecy.ALWAYS
    if re.search(_USUALLY, words):
        return Secrecy.USUALLY
    if words.endswith(("_key", "_pass")):
        # In capitals it is a variable of the environment.
        return Secrecy.USUALLY if name.isupper() else Secrecy.IF_RANDOM
    return Secrecy.NEVER


def is_secret(name: str, value: str) -> bool:
    """Whether a text that is given to this name is a secret."""
    level, lowered = secrecy(name), name.lower()
    if not level or len(value) < 4 or re.match(_STAND_IN, value):
        return False
    if level is Secrecy.IF_RANDOM:
        return " " not in value and _looks_random(value)
    if " " in value or "\n" in value:
        is_phrase = lowered.endswith(("password", "passwd", "passphrase")) and len(value) <= 65
        return is_phrase or (lowered.endswith(("cookie", "cookies")) and "=" in value)
    if level is Secrecy.ALWAYS or (name.isupper() and "_" in name):
        return True
    return not is_plain_word(value) or (name.startswith("--") and not value.isalpha())


def _looks_random(value: str) -> bool:
    """Such as `9f2c41d7ab03`, and unlike `revenue_2023_q1`."""
    return has_long_run(value) or (
        bool(re.fullmatch(_ONE_PIECE, value)) and len(re.findall(_CHANGE, value)) >= 4
    )


def has_long_run(value: str) -> bool:
    return bool(re.match(_LONG_RUN, value))


def is_plain_word(value: str) -> bool:
    return len(value) < 6 or (len(value) < 16 and value.isalpha())

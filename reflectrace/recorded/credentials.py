"""Find credentials in a text.

This runs on every text of every step, and nearly all hold none. A pattern takes 100 times as long over a text as
a search for a fixed string, so each is guarded by a cheap sign, and is tried only where one of its hints stands.
"""

import re
import string
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

MASK = "[masked]"


class _Rule(NamedTuple):
    # In lower case. A match starts at most `reach` characters before a hint.
    hints: tuple[bytes, ...]
    reach: int
    # The text of its last matching group, such as the name before a value, is kept unmasked.
    pattern: str


# The end of an escape may run into a key: that of `\n`, of `%3D`, or of a terminal's colour.
_ESCAPE = r"(?<=\\)[nrt]|(?<=%)[\dA-F]{2}|(?<=[\[;])\d{1,3}m"
_SECRET = (
    r"pass(?:word|wd|phrase)|\bpwd|_pass|secret(?:[_-]?(?:access[_-]?)?key)?|(?:api|private|account)[_-]?key"
)
_NAME = rf"(?:{_SECRET}|(?:access|auth|api|bot|refresh|session|security|id|github|hf|slack)[_-]?token)"
_QUOTE = r"""b?\\{0,3}["']"""
# What gives a name its value, also in `environ["name"] =`, `**name**:`, `name: str =` and aligned columns.
_IS = r"""\\{0,3}["']?[\]*]{0,2}[ \t]{0,24}(?:: ?str ?=|:=|=>|[:=])[ \t]{0,24}"""
_BARE = r"""[^\s"'\\&;,()\[\]{}<>]"""

_KEY = (
    rf"(?a)({_ESCAPE}|)(?:(?:sk|xai|pplx|tvly|nvapi)-(?=[\w-]{{0,64}}[A-Z\d]|[\w-]{{0,12}}[a-z]{{20}})[\w-]{{16,}}"
    r"|(?:[sr]k_(?:live|test)_|gsk_)[A-Za-z\d]{16,}"
    r"|(?:AKIA|ASIA)[A-Z\d]{16}\b"
    r"|(?:gh[pous]_|hf_|github_pat_|lsv2_)\w{30,}"
    r"|(?:npm|r8)_[A-Za-z\d]{30,}|pypi-AgE[\w-]{30,}"
    r"|(?:glpat|xox[abeprs])-[\w-]{14,}"
    r"|AIza[\w-]{30,}|(?:(?<=ya29\.)|(?<=ya29\.c\.)|(?<=\bAQ\.))[\w.-]{30,}"
    # Bedrock's API keys, AWS's session tokens, and the signature of a request or a link.
    r"|(?:ABSK|bedrock-api-key-|IQoJb3JpZ2lu|F[Qw]oGZXIvYXdz)[A-Za-z\d+/=%]{40,}|(?<=Signature=)[\da-f]{64}"
    r"|eyJ[\w-]{16,}+\.[\w-]{8,}+\.[\w-]*)"
)
_ASSIGNMENTS = (
    _Rule(
        (b"authorization",),
        0,
        rf"(?i)(authorization{_IS}(?:{_QUOTE})?(?:basic|bearer|token) )[\w.~+/=-]{{4,}}"
        rf"|(authorization{_IS}(?:{_QUOTE})?)(?=[\w.-]{{0,64}}\d)[\w.~+/=-]{{20,}}+(?![(\[])",
    ),
    _Rule((b"cookie",), 0, r"""(?i)(\bcookie: )[\w-]+=[^\r\n"'\\]{6,4096}"""),
    _Rule(
        (b"pass", b"pwd", b"secret", b"key", b"token"),
        9,
        rf"(?i)({_NAME}{_IS}{_QUOTE})(?![{{$<\[])[^\s\"'\\]{{4,4096}}(?={_QUOTE})"
        rf"|(pass(?:word|wd|phrase){_IS}{_QUOTE})\w[^\r\n\"'\\]{{3,64}}(?={_QUOTE})"
        # Unquoted, it must not read as code or prose: `api_key=settings.key`, `password: required`.
        rf"|({_NAME}{_IS})(?={_BARE}{{0,64}}[\d@!#%^*]){_BARE}{{6,4096}}+(?![(\[])"
        rf"|({_NAME}=)[^\W_]{{4,256}}+(?=[\s;&\"']|\Z)"
        # "key" and "token" alone are everyday words, so here the value has to look the part.
        rf"|((?:\b|(?-i:[A-Z]_))(?:token|key){_IS}(?:{_QUOTE})?)(?=[\w.-]{{0,64}}\d)"
        rf"[\w-]{{0,8}}?[A-Za-z\d]{{20}}[\w.-]*+(?![(\[])"
        rf"|(\btoken{_IS}{_QUOTE})(?=[a-z]{{0,64}}\d)(?=\d{{0,64}}[a-z])[\w.-]{{10,256}}(?={_QUOTE})",
    ),
)
_PRIVATE_KEY = _Rule(
    (b"-----begin",),
    0,
    r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]+-----|\Z)",
)
_FLAG = _Rule(
    (b" --",), 0, rf"(?i)( --[\w-]{{0,30}}?(?:{_SECRET}|token) )(?=\S{{0,64}}\d|\S{{16}})[^\s-]\S{{3,256}}"
)
_BEARER = _Rule((b"bearer",), 0, r"(?i)(bearer[ \t]+)(?=[\w.~+/=-]{0,64}[\d_=]|[\w.~+/-]{20})[\w.~+/=-]{8,}")
_CURL = _Rule((b" -u", b" --user"), 0, r"""( (?:-u|--user)[ =]["']?[^\s:]{1,128}:)[^\s"']{1,256}""")
_URL = _Rule(
    (b"://",),
    0,
    r"""(://[^\s:/@"']{0,128}:)(?:[^\s/"']{1,256}|(?!\d+/)[^\s@"']{1,256})(?=@)|(://)[\w-]{20,256}(?=@)""",
)

_DASHED = ((b"-----BEGIN", _PRIVATE_KEY), (b" --", _FLAG), (b"curl ", _CURL))
_DASHES = re.compile(rb"-(?:(?<= -)(?:u|-++[\w?])|BEGIN)")

_WORD_BYTES = (string.ascii_letters + string.digits + "_-").encode()
# Turns every word character into `a` and any other into a space, so that a key is a long run of `a`.
_OUTLINE = bytes(ord("a") if byte in _WORD_BYTES else ord(" ") for byte in range(256))
_SHORTEST_KEY = b"a" * 19
# Lower case, with `=` for `:` and a space for what may stand between a name and its value.
_NORMALISED = bytes.maketrans(
    f"{string.ascii_uppercase}:\"'\\\t]*".encode(), f"{string.ascii_lowercase}=      ".encode()
)
# The last six letters of each name that an assignment rule knows. The final letter is tested first, for speed.
_ENDING = "(?:ssword|passwd|phrase|...pwd|._pass|secret|...key|.token|cookie|zation)"
_SPACED = "|".join(f"(?<=[desynt] {{{spaces}}}=)(?<={_ENDING} {{{spaces}}}=)" for spaces in range(6))
_ASSIGNS = re.compile(f"=(?<=[desynt ]=)(?:{_SPACED}|(?<= {{6}}=))".encode(), re.DOTALL)
_PADDING = b"   "
# From the start of the longest name to its `=`, with room to spare.
_NAME_REACH = 56


def without_credentials(text: str) -> str:
    # One byte for each character, so that positions carry over.
    raw = text.encode("ascii", "replace")
    normalised, outline = raw.translate(_NORMALISED), raw.translate(_OUTLINE)
    if (run := outline.find(_SHORTEST_KEY)) >= 0:
        text = _masked_at(_KEY, text, _run_starts(outline, run))
    if _DASHES.search(raw):
        for rule in [rule for sign, rule in _DASHED if raw.find(sign) >= 0]:
            text = _masked(rule, text)
    if normalised.find(b"bearer") >= 0:
        text = _masked(_BEARER, text)
    if "@" in text and "://" in text:
        text = _masked(_URL, text)
    return _without_assigned(text) if _ASSIGNS.search(_PADDING + normalised) else text


def _without_assigned(text: str) -> str:
    names = _assigned_names(text)
    for rule in _ASSIGNMENTS:
        starts = {at for start, name in names for at in _near_hints(rule, name, start)}
        if starts and (masked := _masked_at(rule.pattern, text, sorted(starts))) is not text:
            text, names = masked, _assigned_names(masked)
    return text


def _run_starts(outline: bytes, start: int) -> list[int]:
    starts = []
    while start >= 0:
        starts.append(start)
        end = outline.find(b" ", start)
        start = outline.find(_SHORTEST_KEY, end) if end >= 0 else -1
    return starts


def _assigned_names(text: str) -> list[tuple[int, bytes]]:
    """What stands just before each `=` that may give a secret its value, and where."""
    normalised = text.encode("ascii", "replace").translate(_NORMALISED)
    ends = [sign.start() - len(_PADDING) for sign in _ASSIGNS.finditer(_PADDING + normalised)]
    return [
        (start := max(last, end - _NAME_REACH), normalised[start:end]) for last, end in pairwise([0, *ends])
    ]


def _masked(rule: _Rule, text: str) -> str:
    return _masked_at(
        rule.pattern, text, sorted(set(_near_hints(rule, text.encode("ascii", "replace").lower())))
    )


def _near_hints(rule: _Rule, lowered: bytes, offset: int = 0) -> Iterator[int]:
    for hint in rule.hints:
        found = lowered.find(hint)
        while found >= 0:
            yield from range(max(0, offset + found - rule.reach), offset + found + 1)
            found = lowered.find(hint, found + 1)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def _masked_at(pattern: str, text: str, starts: Iterable[int]) -> str:
    match_at, done = _compiled(pattern).match, 0
    parts: list[str] = []
    for start in starts:
        if start >= done and (match := match_at(text, start)):
            parts += [text[done:start], match[match.lastindex] if match.lastindex else "", MASK]
            done = match.end()
    return "".join([*parts, text[done:]]) if parts else text

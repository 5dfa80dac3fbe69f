"""Find credentials in a text.

This runs on every text of every step, and nearly all hold none. A pattern takes 100 times as long over a text as
a search for a fixed string, so each is guarded by a cheap sign, and is tried only where that stands.
It is not even compiled until then, and `named_values` is not imported, which keeps the start of a program quick.
"""

import re
import string
from collections.abc import Iterable, Iterator
from functools import cache

from reflectrace.recorded.secret_names import ENDINGS

MASK = "[masked]"

# In each pattern, what follows its last matching group is masked.
# The end of an escape may run into a key: that of `\n`, of `%3D`, or of a terminal's colour.
_ESCAPE = r"(?<=\\)[nrt]|(?<=%)[\dA-F]{2}|(?<=[\[;])\d{1,3}m"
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
_PRIVATE_KEY = r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{1,60}-----|\Z)"
_BEARER = r"(?i)(bearer[ \t]+)(?=[\w.~+/=-]{0,64}[\d_=]|[\w.~+/-]{20})[\w.~+/=-]{8,}"
_CURL = r"""( -(?:u|-user)[ =]["']?[^\s:]{1,128}:)[^\s"']{1,256}"""
_URL = r"""(://[^\s:/@"']{0,128}:)(?:[^\s/"']{1,256}|(?!\d+/)[^\s@"']{1,256})(?=@)|(://)[\w-]{20,256}(?=@)"""

# A flag, or the line that opens a private key.
_DASHES = re.compile(rb"-[-u](?:(?<=-)[A-Za-z]|(?<= -u))")
_WORD_BYTES = (string.ascii_letters + string.digits + "_-").encode()
# Turns every word character into `a` and any other into a space, so that a key is a long run of `a`.
_OUTLINE = bytes(ord("a") if byte in _WORD_BYTES else ord(" ") for byte in range(256))
_SHORTEST_KEY = b"a" * 19
# Lower case, with `=` for each sign that may follow a name, and a space for what may stand between the two.
_NORMALISED = bytes.maketrans(
    f"{string.ascii_uppercase}:>\"'\\\t]*".encode(), f"{string.ascii_lowercase}==      ".encode()
)
_BACKWARDS = "|".join(ending[::-1] for ending in (*ENDINGS, "value"))
# For a normalised text that is reversed: a search skips quickly from one `=` to the next, and meets the name after it.
_SIGNED_NAME = re.compile(rf"= {{0,40}}+((?=[dehlnsty])s??(?:{_BACKWARDS})[\w.-]{{0,64}}+)".encode())


def without_credentials(text: str) -> str:
    given = text
    # One byte for each character, so that positions carry over.
    raw = bytearray(text, "ascii", "replace")
    outline = raw.translate(_OUTLINE)
    start = outline.find(_SHORTEST_KEY)
    while start >= 0:
        if _compiled(_KEY).match(text, start):
            text = _masked(text, _keys(text, outline, start))
            break
        start = _next_run(outline, start)
    if "-" in text and _DASHES.search(raw):
        from reflectrace.recorded.named_values import after_flags

        if "-----BEGIN" in text:
            text = _masked(text, map(_place, _compiled(_PRIVATE_KEY).finditer(text)))
        text = _masked(text, after_flags(text))
        if "curl " in text:
            text = _masked(text, map(_place, _compiled(_CURL).finditer(text)))
    if "@" in text and "://" in text:
        text = _masked(text, map(_place, _compiled(_URL).finditer(text)))
    if "earer" in text or ("R" in text and "EARER" in text):
        text = _masked(text, map(_place, _compiled(_BEARER).finditer(text)))
    if ":" not in text and "=" not in text and ">" not in text:
        return text
    if text is not given:
        raw = bytearray(text, "ascii", "replace")
    raw.reverse()
    backwards = raw.translate(_NORMALISED)
    if first := _SIGNED_NAME.search(backwards):
        from reflectrace.recorded.named_values import assigned

        size = len(text)
        names = [
            (size - name.end(1), size - name.start(1))
            for name in _SIGNED_NAME.finditer(backwards, first.start())
        ]
        text = _masked(text, assigned(text, reversed(names)))
    return text


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def _next_run(outline: bytearray, position: int) -> int:
    end = outline.find(b" ", position)
    return outline.find(_SHORTEST_KEY, end) if end >= 0 else -1


def _keys(text: str, outline: bytearray, start: int) -> Iterator[tuple[int, int]]:
    while start >= 0:
        if found := _compiled(_KEY).match(text, start):
            yield _place(found)
        start = _next_run(outline, found.end() - 1 if found else start)


def _place(found: re.Match[str]) -> tuple[int, int]:
    return found.end(found.lastindex) if found.lastindex else found.start(), found.end()


def _masked(text: str, places: Iterable[tuple[int, int]]) -> str:
    done, parts = 0, []
    for start, end in places:
        if start >= done:
            parts += [text[done:start], MASK]
            done = end
    return "".join([*parts, text[done:]]) if parts else text

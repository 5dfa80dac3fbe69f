"""Find the values that a text gives to secret names, in each of the ways in which that is written.

`secret_names` judges the name. The form only says how sure it is that what follows is a value, and not code or prose.
"""

import re
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from reflectrace.recorded.secret_names import ENDINGS, Secrecy, has_long_run, is_secret, secrecy

Place: TypeAlias = tuple[int, int]

_QUOTE = r"""\\{0,15}+["']"""
_BARE = r"""[^\s"'`\\&;,()\[\]{}<>]"""
_SCHEME = r"(?P<scheme>(?i:basic|bearer|token) )?"
_VALUE = (
    rf"""(?:b?\\{{0,15}}+(?P<quote>["']){_SCHEME}(?P<quoted>(?:(?!(?P=quote))[^\r\n\\]|\\++[^\r\n"']){{1,4096}}+)"""
    rf"(?=\\*+(?P=quote))|{_SCHEME.replace('scheme', 'bare_scheme')}(?P<bare>{_BARE}{{1,256}}+)(?![(\[]))"
)
# Only the start of a value is judged, so that a text full of names costs little for each.
_REST = re.compile(f"{_BARE}*+")
# Also in `environ["name"] =`, `**name**:`, `name: str =` and aligned columns.
_ASSIGNED = re.compile(
    rf"(?P<closed>{_QUOTE})?[\]*]{{0,2}}"
    rf"(?P<sign>[ \t]{{0,24}}(?:: ?str ?=|:=|=>|:(?:\*\*)?|=(?!=))[ \t]{{0,24}}){_VALUE}"
)
# The next word of a command, or the next item of a list of arguments.
_FLAG = re.compile(r"--(?<![\w-]--)([A-Za-z][\w.-]{1,64}+)")
_ARGUMENT = re.compile(rf"(?:(?P<closed>{_QUOTE}),\s{{0,24}}| {{1,4}})(?!b?[\"'\\]*-){_VALUE}")
# As in `<add key="ApiKey" value="…"/>`, and in the lists of variables and headers of Kubernetes and HAR files.
_NAME_BEFORE_VALUE = re.compile(
    r"""(?i)(?:name|key)[\\"']*+ ?[:=] ?[\\"']*+([\w.-]{3,64}+)(?:\\+[nr]|[\s\\"',])++\Z"""
)
_CLOSING_TAG = re.compile(r"<\\*/(?:\w{1,16}:)?\Z")
_CONTENT = re.compile(r">(?:\s|\\{1,16}+n)*+(?:<!\[CDATA\[(.*)\]\]>|([^<>]*?[^<>\s]))(?:\s|\\{1,16}+n)*+\Z")
_COOKIES = re.compile(r""": ([\w-]+=[^\r\n"'\\]{6,4096})""")
_LINE_START = re.compile(r"(?:\A|\n|\\n)[ \t]*(?:- )?\Z")
_LINE_END = re.compile(r"[ \t]*(?:\Z|[\r\n#]|\\+[nr])")
_ESCAPE = re.compile(r"(?<=\\)[nrt]|(?<=%)[\dA-F]{2}")
_DIGIT_OR_SYMBOL = re.compile(r"[\d@!#%^*]")
_LETTERS_AND_DIGITS = re.compile(r"(?a)(?=.{0,64}\d)(?=.{0,64}[A-Za-z])[\w.~+/=:%@!#^*-]{8,}")
# A variable or its attribute, such as `args.token2`, `sha256_key` or `token_1`, in which digits only end a word.
_CODE = re.compile(r"(?=.*[._])(?:[a-z]{1,16}+\d{0,3}+[._]++){1,8}(?:[A-Za-z][a-z]{0,15}+\d{0,3}|\d{1,2})")
_NAMES_ITSELF = re.compile(rf"(?i)(?!.{{65}})[a-z_.-]*(?:{'|'.join(ENDINGS)})[a-z_.-]*")
_LONGEST_CONTENT = 4096


def assigned(text: str, names: Iterable[Place]) -> Iterator[Place]:
    """`names` are the places, in order, of the words that end like a secret's name and have a sign after them."""
    done = 0
    for start, end in names:
        if start >= done and (place := _value_of(text, start, end)):
            done = place[1]
            yield place


def after_flags(text: str) -> Iterator[Place]:
    done = 0
    for flag in _FLAG.finditer(text):
        if flag.start() >= done and secrecy(flag[1]) and (found := _ARGUMENT.match(text, flag.end())):
            part = "quoted" if found["quote"] else "bare"
            # "Use --password to log in" is a sentence.
            is_prose = part == "bare" and len(found[part]) < 16 and not _DIGIT_OR_SYMBOL.search(found[part])
            if not is_prose and is_secret(f"--{flag[1]}", found[part]):
                start, done = _whole(text, found)
                yield start, done


def _value_of(text: str, start: int, end: int) -> Place | None:
    if escape := _ESCAPE.match(text, start) if text[start - 1 : start] in "\\%" else None:
        start = escape.end()
    name = text[start:end]
    if is_paired := name.lower() == "value":
        named = _NAME_BEFORE_VALUE.search(text, max(0, start - 100), start)
        name = named[1] if named else ""
    # `row.key` is an attribute, and `api.key` a setting.
    ends_in_key = name.lower().rpartition(".")[2].lstrip("-") == "key"
    is_key = not is_paired and ends_in_key and secrecy(name) is not Secrecy.ALWAYS
    if not is_key and not secrecy(name):
        return None
    if text.startswith(">", end):
        return None if is_key or is_paired else _element(text, start, name)
    if name.lower().endswith("cookie") and (cookies := _COOKIES.match(text, end)):
        return cookies.span(1)
    if not (found := _ASSIGNED.match(text, end)):
        return None
    part = "quoted" if found["quote"] else "bare"
    value = found[part]
    if is_key:
        # Alone, the word mostly means a dictionary's key.
        is_found = has_long_run(value) and " " not in value
    elif found["scheme"] or found["bare_scheme"]:
        is_found = is_secret(name, value) or (
            name.lower().endswith("authorization") and is_secret("pwd", value)
        )
    else:
        is_found = is_secret(name, value) and (is_paired or _is_data(text, start, name, found))
    return _whole(text, found) if is_found else None


def _whole(text: str, found: re.Match[str]) -> Place:
    if found["quote"]:
        return found.span("quoted")
    rest = _REST.match(text, found.end())
    return found.start("bare"), (rest or found).end()


def _element(text: str, name_start: int, name: str) -> Place | None:
    """An XML element is found by its closing tag, since the opening one may have attributes."""
    if not (closing := _CLOSING_TAG.search(text, max(0, name_start - 24), name_start)):
        return None
    end, tag = closing.start(), closing[0].partition("/")[2] + name
    opening = text.rfind("<", max(0, end - _LONGEST_CONTENT), end)
    if opening > 0 and text.startswith("<![CDATA[", opening):
        opening = text.rfind("<", max(0, opening - _LONGEST_CONTENT), opening)
    if opening < 0 or not text.startswith(tag, opening + 1) or (inside := text.find(">", opening, end)) < 0:
        return None
    found = _CONTENT.match(text, inside, end)
    part = (found and found.lastindex) or 0
    return found.span(part) if found and is_secret(name, found[part]) else None


def _is_data(text: str, start: int, name: str, found: re.Match[str]) -> bool:
    """Whether it does not read as code or prose, as `api_key=settings.key` and `password: required` do."""
    sign, is_always = found["sign"], secrecy(name) is Secrecy.ALWAYS
    in_link = sign == "=" and text[start - 1 : start] in ("?", "&")
    in_command = sign == "=" and (name.startswith("-") or name.isupper())
    if value := found["quoted"]:
        if not is_always and _NAMES_ITSELF.fullmatch(value):
            return False
        is_sure = is_always or found["closed"] or in_command
        return bool(is_sure or len(value) >= 32 or _LETTERS_AND_DIGITS.fullmatch(value))
    value = found["bare"]
    if in_link or (in_command and name.startswith("-")):
        return not _NAMES_ITSELF.fullmatch(value)
    if not is_always and _CODE.fullmatch(value):
        return False
    if has_long_run(value) or _LETTERS_AND_DIGITS.fullmatch(value):
        return True
    if is_always and len(value) >= 6 and _DIGIT_OR_SYMBOL.search(value, 0, 65):
        return True
    if sign == "=" and (is_always or in_command):
        return value.replace("-", "").isalnum() and text[found.end() : found.end() + 1] in " \t\r\n;&\"'\\`"
    # A line of YAML, or a header.
    return bool(
        (is_always or name.isupper())
        and sign == ": "
        and len(value) >= 6
        and value.replace("-", "").isalpha()
        and not _NAMES_ITSELF.fullmatch(value)
        and _LINE_START.search(text[max(0, start - 40) : start])
        and _LINE_END.match(text, found.end())
    )

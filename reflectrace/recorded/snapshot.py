"""Copy any Python value into a recorded one, as it is now, masked, and in bounded time.

None of the value's own code runs: no `__repr__`, property or iterator, since any of them may change it.
"""

import dataclasses
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from itertools import islice
from math import isfinite
from types import MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

from reflectrace.core import signals
from reflectrace.core.values import CUT, OPAQUE, TYPE, VALUE, Json, digest, escape_key, tagged
from reflectrace.recorded.credentials import MASK
from reflectrace.recorded.masking import mask_credentials, remember_secret
from reflectrace.recorded.secret_names import Secrecy, is_plain_word, is_secret, secrecy
from reflectrace.recorded.spellings import Spellings, is_ambiguous


class Limits(NamedTuple):
    # A million characters is about the largest context window; one value may hold a few such texts.
    text: int = 1_000_000
    characters: int = 4_000_000
    items: int = 50_000
    depth: int = 32


_USUAL = Limits()
# A plain object's attributes may lead to the whole application, so they are followed only this deep.
_OBJECT_DEPTH = 3
_ARRAY_ITEMS = 1000
# What is masked is remembered, since histories are resent. Past this many characters it is forgotten.
_MEMO_CHARACTERS = 16_000_000
# Masking looks this far past a cut, so that no half of a secret is left standing.
_CUT_MARGIN = 4096
# Shorter base64 may be a signature or encrypted reasoning, which a replay has to hand back.
_LONGEST_SIGNATURE = 32 * 1024

_DATA_URL = re.compile(r"data:([\w.+/-]{0,60});base64,[A-Za-z\d+/=]{1024,}+")
_BASE64 = re.compile(r"(?=.*?[a-z])(?=.*?[A-Z])(?=.*?\d)[A-Za-z\d+/]{4096}")
_PRINTED_MODULES = {"datetime", "decimal", "fractions", "uuid", "pathlib", "ipaddress"}
_HEADERS = ("authorization", "cookie", "password")
_SCHEMA_TYPES = ("string", "integer", "number", "boolean", "object", "array")
_CLIENT_MODULES = {"openai", "anthropic", "httpx", "httpx2", "requests", "aiohttp", "botocore", "logging"}
_CLIENT_NAME = re.compile(
    r"(?:Client|Session|Connection|Engine|Pool|Executor|Thread|(?<!Completed)Process|Environ)$"
)


def type_name(kind: type) -> str:
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}:{kind.__qualname__}"


def opaque(value: object) -> Json:
    return tagged(OPAQUE, f"<{type(value).__name__}>")


def encodable(text: str) -> str:
    """Lone surrogates, which UTF-8 cannot hold, are spelled out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


class Snapshots:
    """One instance serves an episode, so that each of its texts is masked once."""

    def __init__(self, mask: Callable[[str], str] = mask_credentials, limits: Limits | None = None) -> None:
        self.limits = limits or _USUAL
        self._mask = mask
        self._memo: dict[str, str] = {}
        self.messages: dict[tuple[str, ...], dict[str, str]] = {}
        self._memo_size = 0
        self.spellings = Spellings()

    def take(self, value: object) -> Json:
        if type(value) is str:
            return self.text(value)
        return _Walk(self).copy(value, 0)

    def arguments(self, given: dict[str, object]) -> Json:
        """As `take`, with a shortcut for the usual call, which is given only a few texts."""
        if len(given) <= 4:
            taken = {}
            for name, value in given.items():
                if type(value) is not str or not name.isidentifier() or secrecy(name):
                    break
                taken[name] = self.text(value)
            else:
                return taken
        return self.take(given)

    def text(self, text: str, limit: int | None = None) -> str:
        if limit is None or limit > self.limits.text:
            limit = self.limits.text
        if len(text) > limit:
            return self.noted(
                _without_media(text[: limit * 16]) if _is_media(text) else self._cut(text, limit)
            )
        known = self._memo.get(text)
        if known is None:
            masked = self._mask(_without_media(text) if len(text) > 1024 else text)
            known = masked if masked.isascii() else encodable(masked)
            if is_ambiguous(known):
                self.spellings.add(text, masked, known)
            self._make_room(len(text))
            self._memo[text] = known
        return known

    def noted(self, replacement: str) -> str:
        """A text of ours that stands for something else, and must not pass for the agent's own."""
        self.spellings.add("", replacement, replacement)
        return replacement

    def remember(self, parts: tuple[str, ...], message: dict[str, str]) -> None:
        self._make_room(sum(map(len, parts)))
        self.messages[parts] = message

    def _make_room(self, characters: int) -> None:
        self._memo_size += characters + 100
        if self._memo_size > _MEMO_CHARACTERS:
            self._memo, self.messages, self._memo_size = {}, {}, 0

    def _cut(self, text: str, limit: int) -> str:
        half = limit // 2
        head = self._mask(text[: half + _CUT_MARGIN])[:half]
        tail = self._mask(text[-half - _CUT_MARGIN :])[-half:]
        # The digest keeps two texts that differ only in the middle from passing for a repeat.
        note = f"{CUT}{len(text) - 2 * half:,} characters, {digest(text[: self.limits.text * 16])}]"
        return encodable(f"{head}\n{note}\n{tail}")


def _is_media(text: str) -> bool:
    return bool(_DATA_URL.match(text, 0, 2048) or _BASE64.match(text, 0, 4096)) and " " not in text[-4096:]


def _without_media(text: str) -> str:
    if len(text) > _LONGEST_SIGNATURE and _BASE64.match(text, 0, 4096) and " " not in text:
        return f"{CUT}base64 data, {digest(text)}]"
    if ";base64," in text:
        return _DATA_URL.sub(lambda found: f"{CUT}{found[1]} data, {digest(found[0])}]", text)
    return text


class _Walk:
    __slots__ = ("_characters", "_items", "_objects", "_open", "_snapshots")

    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._characters = snapshots.limits.characters
        self._items = snapshots.limits.items
        self._objects = 0
        self._open: set[int] = set()

    def copy(self, value: Any, depth: int) -> Json:
        self._items -= 1
        kind = type(value)
        if kind is str:
            text = self._snapshots.text(value, max(200, self._characters))
            self._characters -= len(text)
            return text
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if -(2**63) <= value < 2**63 else _huge_integer(value)
        if kind is float:
            return value if isfinite(value) else tagged("float", repr(value))
        if kind is dict and depth and (flat := self._flat(value)) is not None:
            return flat
        if id(value) in self._open:
            return self._snapshots.noted(f"{CUT}cycle]")
        if depth >= self._snapshots.limits.depth:
            return f"{CUT}nested deeper than {depth}]"
        self._open.add(id(value))
        try:
            if kind is dict:
                return _with_key_type(value, self._mapping(value.items(), len(value), depth))
            if kind is list:
                return self._sequence(value, len(value), depth)
            return self._uncommon(value, kind, depth)
        except Exception as error:
            signals.let_through(error)
            # Another thread changed it under us, or its type is not what it claims.
            return opaque(value)
        finally:
            self._open.discard(id(value))

    def _flat(self, value: dict[Any, Any]) -> Json:
        """A small dictionary of texts, such as a message. Histories are resent, so each is copied once."""
        if len(value) > 8 or self._characters < self._snapshots.limits.text:
            return None
        parts = (*value, *value.values())
        if {*map(type, parts)} != {str}:
            return None
        known = self._snapshots.messages.get(parts)
        if known is None:
            copied = self._mapping(value.items(), len(value), 0)
            self._snapshots.remember(parts, copied)
            return copied
        self._items -= len(value)
        self._characters -= sum(map(len, known.values()))
        return known

    def _sequence(self, items: Iterable[object], size: int, depth: int) -> list[Json]:
        copied: list[Json] = []
        for item in list(islice(items, max(0, self._items))):
            if self._items <= 0 or self._characters < -self._snapshots.limits.text:
                break
            secret = type(item) in (str, bytes) and copied and _follows_its_name(copied[-1], item, size)
            copied.append(self._snapshots.noted(MASK) if secret else self.copy(item, depth + 1))
        return copied if len(copied) >= size else [*copied, f"{CUT}{size - len(copied):,} more items]"]

    def _mapping(self, items: Iterable[tuple[Any, Any]], size: int, depth: int) -> dict[str, Json]:
        copied: dict[str, Json] = {}
        pairs = list(islice(items, max(0, self._items)))
        secret = {key for key, item in pairs if (name := _secret_name(key)) and _is_secret(name, item)}
        if size == 2 and _is_named_value(pairs):
            secret.add("value")
        for key, item in pairs:
            if self._items <= 0 or self._characters < -self._snapshots.limits.text:
                break
            name = self._key(key, depth)
            while name in copied:
                name += "'"
            copied[name] = (
                self._snapshots.noted(MASK) if secret and key in secret else self.copy(item, depth + 1)
            )
        return copied if len(copied) >= size else {**copied, "…": f"{CUT}{size - len(copied):,} more keys]"}

    def _key(self, key: object, depth: int) -> str:
        if type(key) is not str:
            key = self.copy(key, depth + 1)
            key = key.get(VALUE, key) if isinstance(key, dict) else key
        return escape_key(self._snapshots.text(str(key), 1000))

    def _uncommon(self, value: Any, kind: type, depth: int) -> Json:
        if issubclass(kind, Enum):
            return tagged(type_name(kind), self.copy(value._value_, depth + 1))
        for base, exact in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
            if issubclass(kind, base):
                return self.copy(exact(value), depth)
        if issubclass(kind, dict) or kind is MappingProxyType:
            items = dict.items(value) if issubclass(kind, dict) else value.items()
            return {TYPE: type_name(kind), **_with_key_type(value, self._mapping(items, len(items), depth))}
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return self._record(kind, dict(zip(value._fields, tuple.__iter__(value), strict=True)), depth)
        for holder in (list, tuple, deque, set, frozenset):
            if issubclass(kind, holder):
                copied = self._sequence(holder.__iter__(value), holder.__len__(value), depth)
                ordered = sorted(copied, key=str) if holder in (set, frozenset) else copied
                return ordered if holder is list else tagged(holder.__name__, ordered)
        if kind in (bytes, bytearray):
            return tagged(kind.__name__, self._bytes(value, depth))
        package = kind.__module__.partition(".")[0]
        if package in _PRINTED_MODULES or kind in (complex, range):
            return tagged(type_name(kind), self.copy(str(value), depth))
        if package == "numpy" and hasattr(kind, "tolist"):
            return self._array(value, depth)
        if issubclass(kind, BaseException):
            named = {"filename": value.filename} if issubclass(kind, OSError) else {}
            return self._record(kind, {"args": list(value.args), **named, **fields_of(value)}, depth)
        return self._object(value, kind, package, depth)

    def _object(self, value: object, kind: type, package: str, depth: int) -> Json:
        if dataclasses.is_dataclass(kind):
            held = fields_of(value)
            # A field kept out of `repr` is usually large or secret.
            shown = (field.name for field in dataclasses.fields(kind) if field.repr and field.name in held)
            return self._record(kind, {name: held[name] for name in shown}, depth)
        if hasattr(kind, "__pydantic_fields_set__") or hasattr(kind, "__fields_set__"):
            return self._record(kind, fields_of(value), depth)
        if any(base.__name__ == "Example" and base.__module__.startswith("dspy.") for base in kind.__mro__):
            # DSPy's predictions and examples keep their fields in a private dictionary.
            return self._record(kind, object.__getattribute__(value, "_store"), depth)
        closed = callable(value) or issubclass(kind, Iterator | ModuleType) or package in _CLIENT_MODULES
        if closed or self._objects >= _OBJECT_DEPTH or _CLIENT_NAME.search(kind.__name__):
            return opaque(value)
        if not (fields := fields_of(value)):
            return opaque(value)
        self._objects += 1
        try:
            return self._record(kind, fields, depth)
        finally:
            self._objects -= 1

    def _record(self, kind: type, fields: dict[str, object], depth: int) -> Json:
        return {TYPE: encodable(type_name(kind)), **self._mapping(fields.items(), len(fields), depth)}

    def _bytes(self, value: bytes, depth: int) -> Json:
        sample = bytes(value[: self._snapshots.limits.text])
        try:
            if len(sample) == len(value):
                return self.copy(sample.decode(), depth)
        except UnicodeDecodeError:
            pass
        return f"{CUT}{len(value):,} bytes, {digest(sample)}]"

    def _array(self, value: Any, depth: int) -> Json:
        if value.ndim == 0:
            return self.copy(value.item(), depth + 1)
        if value.size <= _ARRAY_ITEMS:
            return tagged("numpy:ndarray", self.copy(value.tolist(), depth + 1))
        sample = value.flat[: self._snapshots.limits.text].tobytes()
        return tagged("numpy:ndarray", f"{CUT}{value.dtype} array of shape {value.shape}, {digest(sample)}]")


def fields_of(value: object) -> dict[str, Any]:
    """The public attributes that an object holds itself."""
    found: dict[str, Any] = {}
    for holder in type(value).__mro__[:-1]:
        for name, slot in vars(holder).items() if "__slots__" in vars(holder) else ():
            if isinstance(slot, MemberDescriptorType):
                try:
                    found[name] = slot.__get__(value)
                except AttributeError as error:
                    signals.let_through(error)
                    continue
    if type(value).__dictoffset__:
        found |= object.__getattribute__(value, "__dict__")
    found |= found.get("__pydantic_extra__") or {}
    return {name: item for name, item in found.items() if type(name) is str and not name.startswith("_")}


def _with_key_type(value: Mapping[object, object], copied: dict[str, Json]) -> dict[str, Json]:
    """Keys become text, so a replay has to be told when they were not."""
    kinds = set(map(type, islice(value, len(copied))))
    return copied if kinds <= {str} else {TYPE: "dict:int" if kinds == {int} else "dict:any", **copied}


def _secret_name(key: object) -> str | None:
    name = key.decode("latin-1") if type(key) is bytes else key
    return name if type(name) is str and secrecy(name) else None


def _is_named_value(pairs: list[tuple[Any, Any]]) -> bool:
    """Such as `{"name": "API_KEY", "value": …}`."""
    if len(pairs) < 2 or type(pairs[1][0]) is not str or pairs[1][0] != "value":
        return False
    name, value = _secret_name(pairs[0][1]), pairs[1][1]
    return name is not None and type(value) is str and is_secret(name, value) and _is_secret(name, value)


def _follows_its_name(before: Json, value: Any, size: int) -> bool:
    """Whether it is a secret after a flag on a command line, or the second of a pair such as a header."""
    name = before.get(VALUE) if isinstance(before, dict) else before
    if not isinstance(name, str) or len(name) > 64 or " " in name:
        return False
    if not (name.startswith("--") or size == 2) or not secrecy(name):
        return False
    text = value.decode("latin-1") if type(value) is bytes else value
    # Two names of fields are a pair too, so after any other name it takes more than a word.
    is_sure = "-" in name or name.lower() in _HEADERS
    return (is_sure or (is_secret(name, text) and any(map(str.isdigit, text)))) and _is_secret(name, text)


def _is_secret(name: str, value: object) -> bool:
    """Whether a value under a secret's name is one. Flags, schemas and a tokenizer's tokens are not."""
    is_doubtful = secrecy(name) < Secrecy.ALWAYS and name.lower().endswith(("key", "pass"))
    if is_doubtful and not (type(value) is str and is_secret(name, value)):
        return False
    if type(value) is str:
        if name == "token" and is_plain_word(value.strip()):
            return False
        remember_secret(value.removeprefix("Bearer "))
        return bool(value)
    return not (
        value is None or type(value) is bool or (type(value) is dict and value.get("type") in _SCHEMA_TYPES)
    )


def _huge_integer(value: int) -> Json:
    # Printing an integer takes quadratic time, and Python refuses past some thousand digits.
    if value.bit_length() <= 3 * min(4000, sys.get_int_max_str_digits() or 4000):
        return tagged("int", str(value))
    return tagged("int", f"{CUT}integer of {value.bit_length():,} bits, {hash(value):x}]")

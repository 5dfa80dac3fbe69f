"""Recorded values: JSON, with tags for what JSON cannot say.

A tuple is `{"$rt.type": "tuple", "$rt.value": [...]}`. A dataclass or model is its fields plus `$rt.type`.
A key of the user's that starts with `$rt` gets `$rt.key:` in front, so it cannot pass for a tag.
"""

import json
import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any, TypeAlias

import orjson

from reflectrace.core import signals

Json: TypeAlias = Any

RESERVED = "$rt"
TYPE = "$rt.type"
VALUE = "$rt.value"
ESCAPED_KEY = "$rt.key:"

# The tag of a value that was not looked into, such as a client or an iterator.
OPAQUE = "opaque"
# Prefix of the digest that replaces a text when `content=False`.
HIDDEN = "[hidden "
# Prefix of the note that replaces a part of a value that was too large to keep.
CUT = "[cut: "


def digest(data: str | bytes, size: int = 8) -> str:
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return blake2b(raw, digest_size=size).hexdigest()


def hidden(value: Json) -> Json:
    """What is kept of a value under `content=False`: enough to tell that two were equal."""
    if value is None or is_opaque(value):
        return value
    return f"{HIDDEN}{digest(value if isinstance(value, str) else json.dumps(value, sort_keys=True))}]"


def is_hidden(value: Json) -> bool:
    return isinstance(value, str) and value.startswith(HIDDEN)


def is_digest(value: Json) -> bool:
    """As `is_hidden`, and stricter, for text from outside: it must be a whole digest."""
    return is_hidden(value) and re.fullmatch(r"[0-9a-f]{16}\]", value[len(HIDDEN) :]) is not None


def tagged(type_name: str, value: Json) -> Json:
    return {TYPE: type_name, VALUE: value}


def escape_key(key: str) -> str:
    return ESCAPED_KEY + key if key.startswith(RESERVED) else key


def is_opaque(value: Json) -> bool:
    return isinstance(value, dict) and value.get(TYPE) == OPAQUE


def plain(value: Json) -> Json:
    """The value without its tags."""
    if isinstance(value, list):
        return [item if isinstance(item, str) else plain(item) for item in value]
    if isinstance(value, dict):
        if VALUE in value:
            return plain(value[VALUE])
        return {
            key.removeprefix(ESCAPED_KEY): item if isinstance(item, str) else plain(item)
            for key, item in value.items()
            if key != TYPE
        }
    return value


def text_of(value: Json) -> str | None:
    """The value as text to read and compare, or None when it is unknown."""
    if value is None or type(value) is str:
        return value
    if is_opaque(value):
        return None
    value = plain(value)
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def strings_in(value: Json, skip: str = TYPE) -> Iterator[str]:
    """Every string in the value, in order, without keys and tags, and without those under the key `skip`."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item, skip)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in (TYPE, skip):
                yield from strings_in(item, skip)


def swapped(value: Json, old: str, new: str, *, inside: bool = False) -> Json:
    """The value with `new` for each string that is `old` or, if `inside`, for `old` within any string."""
    if isinstance(value, dict):
        return {key: swapped(item, old, new, inside=inside) for key, item in value.items()}
    if isinstance(value, list):
        return [swapped(item, old, new, inside=inside) for item in value]
    if isinstance(value, str) and old and (inside or value == old):
        return value.replace(old, new)
    return value


def first(record: Json, *keys: str) -> Json:
    """The value of the first of these keys that has one. None if `record` is not a dictionary."""
    if isinstance(record, dict):
        for key in keys:
            if (value := record.get(key)) is not None:
                return value
    return None


def known(values: dict[str, Json]) -> dict[str, Json]:
    """Without the keys whose value is None."""
    return {key: value for key, value in values.items() if value is not None}


def structured(value: Json) -> Json:
    """The object or list that a text spells in JSON, and any other value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with signals.suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            parsed = orjson.loads(value)
            orjson.dumps(parsed)  # refuses what is too deep to work with
            return parsed
    return value

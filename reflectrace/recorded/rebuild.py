"""Turn a recorded value back into one of its type.

Nothing is unpickled, no module is imported and no `__init__` runs: a trace can name only a class that the program
has loaded itself, and only one that is plain data.
"""

import collections
import dataclasses
import sys
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID

from reflectrace.core import signals
from reflectrace.core.values import CUT, ESCAPED_KEY, OPAQUE, TYPE, VALUE, Json
from reflectrace.recorded import pydantic_errors
from reflectrace.recorded.credentials import MASK
from reflectrace.recorded.snapshot import type_name
from reflectrace.recorded.spellings import Spelled


class NotRebuiltError(Exception):
    """The message completes "its result ..."."""


def _timedelta(text: str) -> timedelta:
    days, _, clock = text.rpartition(", ")
    hours, minutes, seconds = map(float, clock.split(":"))
    return timedelta(int(days.partition(" ")[0] or 0), hours=hours, minutes=minutes, seconds=seconds)


_FROM_VALUE: dict[str, Callable[[Any], object]] = {
    **{kind.__name__: kind for kind in (tuple, set, frozenset, collections.deque, int, float, complex)},
    **{type_name(kind): kind for kind in (Decimal, Fraction, UUID, PurePosixPath, PureWindowsPath)},
    **{type_name(kind): kind.fromisoformat for kind in (date, datetime, time)},
    type_name(timedelta): _timedelta,
    type_name(type(Path())): Path,
    "bytes": str.encode,
    "bytearray": lambda text: bytearray(text.encode()),
    "numpy:ndarray": lambda items: sys.modules["numpy"].array(items),
}
_FROM_FIELDS: dict[str, Callable[[dict[str, Any]], object]] = {
    "dict:int": lambda fields: {int(key): value for key, value in fields.items()},
    **{type_name(kind): kind for kind in (collections.OrderedDict, collections.Counter)},
}
_FROM_KEYWORDS = ("dspy.primitives.prediction:Prediction",)
# Plain objects whose public attributes are all that there is to them.
_SIMPLE_OBJECTS = ("types:SimpleNamespace", "subprocess:CompletedProcess")


def rebuild(value: Json) -> Any:
    if isinstance(value, Spelled):
        if value.exact is None:
            raise NotRebuiltError("holds a text that was recorded just like another, different one")
        return value.exact
    if isinstance(value, str):
        if MASK in value or CUT in value:
            raise NotRebuiltError(f"was {'redacted' if MASK in value else 'cut'} when it was recorded")
        return value
    if isinstance(value, list):
        return [rebuild(item) for item in value]
    if not isinstance(value, dict):
        return value
    name = value.get(TYPE)
    if name == OPAQUE:
        raise NotRebuiltError(f"holds a {value[VALUE]}, which was not recorded")
    if VALUE in value:
        return _checked(name, lambda: _from_value(str(name), rebuild(value[VALUE])))
    fields = {
        rebuild(key).removeprefix(ESCAPED_KEY): rebuild(item) for key, item in value.items() if key != TYPE
    }
    return fields if name is None else _checked(name, lambda: _from_fields(name, fields))


def _checked(name: object, build: Callable[[], object]) -> object:
    try:
        return build()
    except (ValueError, TypeError, KeyError, AttributeError, ArithmeticError) as error:
        signals.let_through(error)
        raise NotRebuiltError(f"holds a {name}, which cannot be rebuilt") from None


def _from_value(name: str, value: object) -> object:
    if name in _FROM_VALUE:
        return _FROM_VALUE[name](value)
    members = {repr(member.value): member for member in loaded_class(name, Enum)}
    return members[repr(value)]


def _from_fields(name: str, fields: dict[str, Any]) -> object:
    if name in _FROM_FIELDS:
        return _FROM_FIELDS[name](fields)
    if name == "dict:any":
        raise NotRebuiltError("holds a dictionary whose keys are neither all text nor all integers")
    kind = loaded_class(name, object)
    if issubclass(kind, BaseException):
        return _exception(kind, fields)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return tuple.__new__(kind, [fields[field] for field in kind._fields])
    if hasattr(kind, "__pydantic_fields_set__"):
        return _model(kind, fields)
    if name in _FROM_KEYWORDS:
        return kind(**fields)
    if dataclasses.is_dataclass(kind):
        fields = {field.name: fields[field.name] for field in dataclasses.fields(kind)}
    elif name not in _SIMPLE_OBJECTS:
        raise TypeError
    built = kind.__new__(kind) if name in _SIMPLE_OBJECTS else object.__new__(kind)
    for field, value in fields.items():
        object.__setattr__(built, field, value)
    return built


def _model(kind: Any, fields: dict[str, Any]) -> object:
    """Without validation, which has run once already and may not give the same twice."""
    if any(field.is_required() and name not in fields for name, field in kind.model_fields.items()):
        raise TypeError
    # Which fields were set is not recorded. Those that differ from their defaults must have been.
    known = kind.model_fields
    given = {name for name in fields if name not in known or repr(known[name].default) != repr(fields[name])}
    return sys.modules["pydantic"].BaseModel.model_construct.__func__(kind, given, **fields)


def _exception(kind: type[BaseException], fields: dict[str, Any]) -> BaseException:
    arguments = tuple(fields.pop("args"))
    base = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    built: BaseException = base.__new__(kind, *arguments)
    base.__init__(built, *arguments)  # type: ignore[misc]
    for field, value in fields.items():
        if value is not None or field != "filename":
            setattr(built, field, value)
    return built


def rebuild_error(raised: Json, message: str) -> BaseException:
    """Attributes that were not recorded, such as a connection, are left off. The type and the message are kept."""
    if not isinstance(raised, dict):
        raise NotRebuiltError("was an error that was not recorded whole")
    message = rebuild(message)
    fields: dict[str, Any] = {"args": [message]}
    for field in raised.keys() - {TYPE}:
        with signals.suppress(NotRebuiltError):
            fields[field] = rebuild(raised[field])
    kind = loaded_class(str(raised.get(TYPE)), BaseException)
    if raised[TYPE] == pydantic_errors.NAME and (
        error := pydantic_errors.rebuilt(fields.get("title", ""), fields.get("problems", []), message)
    ):
        return error
    built = _checked(raised[TYPE], lambda: _exception(kind, dict(fields)))
    with signals.suppress(Exception):
        if isinstance(built, BaseException) and str(built) == message:
            return built
    # A subclass whose text is the recorded one, for errors that build theirs from what was not recorded.
    saying = type(kind.__name__, (kind,), {"__str__": lambda _: message, "__module__": __name__})
    return _exception(saying, fields)


def loaded_class(name: str, base: type) -> Any:
    module, _, qualified = name.rpartition(":")
    found: Any = sys.modules.get(module or "builtins")
    for part in qualified.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if not isinstance(found, type):
        # Defined inside a function; or in a script that is now imported, or the other way round.
        alike = [
            kind for kind in _classes(base) if kind.__qualname__ == qualified and kind.__module__ != __name__
        ]
        same = [kind for kind in alike if kind.__module__ == module]
        moved = [kind for kind in alike if {module, kind.__module__} & {"__main__", "__mp_main__"}]
        found = same[-1] if same else moved[0] if len(moved) == 1 else None
    if not isinstance(found, type) or not issubclass(found, base):
        raise NotRebuiltError(f"holds a {name}, which this program has not imported")
    return found


def _classes(base: type) -> Iterator[type]:
    seen, waiting = set(), [base]
    while waiting:
        below: list[type] = type.__subclasses__(waiting.pop())
        for kind in below:
            if id(kind) not in seen:
                seen.add(id(kind))
                waiting.append(kind)
                yield kind

"""What it takes to call an episode's function again without its script: where it is defined, and a method's object."""

import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from reflectrace.capture.arguments import Arguments, Signature
from reflectrace.core.values import CUT, Json, is_opaque, strings_in
from reflectrace.journal import launch
from reflectrace.recorded.credentials import MASK
from reflectrace.recorded.snapshot import Limits, Snapshots, encodable, fields_of, type_name

# One function may be decorated several times, as for variants. More often than this, it is done in a loop.
_MOST_OF_ONE_NAME = 16
# An agent's object is recorded for its settings. One that holds more than this is not recorded.
_OWNER_LIMITS = Limits(text=20_000, characters=20_000, items=200, depth=8)

# The decorated functions that `launch.functions` lists, under the same names.
decorated: dict[str, Callable[..., Any]] = {}


def register(target: Any, traced: Callable[..., Any]) -> str:
    """Returns the name for `attr.FUNCTION`. It is listed only if importing a module would define it again."""
    qualified = encodable(str(getattr(target, "__qualname__", type(target).__name__)))
    frame = _defining_frame(target, qualified)
    if frame is not None and (module := launch.module_of(frame.f_globals)):
        first = f"{launch.MAIN if module.is_main else module.name}:{qualified}"
        for name in (first, *(f"{first}#{number}" for number in range(2, _MOST_OF_ONE_NAME + 1))):
            if name not in decorated:
                decorated[name], launch.functions[name] = traced, module
                return name
    return qualified


def _defining_frame(target: Any, qualified: str) -> FrameType | None:
    """The top level of the module that is applying the decorator. None where a function is applying it."""
    # The user's own decorator may apply ours. The function's name is then not bound yet.
    namespace = getattr(inspect.unwrap(target), "__globals__", None)
    being_defined = (
        namespace is not None and "<" not in qualified and qualified.split(".")[0] not in namespace
    )
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
        is_ours = frame.f_globals.get("__package__") == __package__
        if is_function and not is_ours and not being_defined:
            return None
        frame = frame.f_back
    return frame


def owner_of(arguments: Arguments, mask: Callable[[str], str]) -> Json:
    """A method's object: its class, and its public attributes where they are plain data. None for a function."""
    if arguments.owner is None or arguments.signature.function not in decorated:
        return None
    owner = arguments.args[0]
    if isinstance(owner, type):
        return {"class": type_name(owner), "is_class": True}
    fields, about = fields_of(owner), {"class": type_name(type(owner))}
    secret = _kept_out_of_repr(type(owner))
    taken = Snapshots(mask, _OWNER_LIMITS).take({name: fields[name] for name in fields if name not in secret})
    if any(CUT in text for text in strings_in(taken)):
        return about
    kept = {name: value for name, value in taken.items() if _is_whole(value)}
    held = {*fields, *getattr(owner, "__dict__", ()), *(getattr(owner, "__pydantic_private__", None) or ())}
    if not (missing := sorted(map(str, held - kept.keys()))):
        return about | {"fields": kept}
    # Such as a client. The constructor can make it again, if what that was given is among the attributes.
    constructor = Signature(type(owner))
    return about | {
        "fields": kept,
        "missing": missing,
        "parameters": [
            *constructor.positional,
            *constructor.keywords,
            *(["*"] if constructor.variadic else []),
        ],
    }


def _kept_out_of_repr(kind: type) -> set[str]:
    """This is how dataclasses and pydantic models mark a field as secret."""
    declared = getattr(kind, "__dataclass_fields__", None) or getattr(kind, "__pydantic_fields__", {})
    return {name for name, field in declared.items() if not field.repr}


def _is_whole(value: Json) -> bool:
    if isinstance(value, dict):
        return not is_opaque(value) and all(map(_is_whole, value.values()))
    if isinstance(value, list):
        return all(map(_is_whole, value))
    return not (isinstance(value, str) and MASK in value)

"""The state of the global random generators at the start of an episode. Recording only ever reads it."""

import base64
import importlib
import struct
import sys
from contextlib import suppress
from types import ModuleType
from typing import TypeAlias

from reflectrace.core import faults
from reflectrace.core.values import Json

# A generator's 624 words followed by its position in them, and a normal deviate that it has yet to give out.
State: TypeAlias = tuple[bytes | tuple[int, ...], float | None]
# By the name of the generator's module.
States: TypeAlias = dict[str, State]

_WORDS = struct.Struct("<625I")
# For a generator that is loaded in the middle of an episode, as NumPy's is by the first use of `numpy.random`.
_when_loaded: States = {}


def install() -> None:
    import wrapt

    def note(module: ModuleType) -> None:
        with faults.guarded("read the state of a random generator"):
            _when_loaded.update({name: state for name, state in current().items() if name == module.__name__})

    for name in ("random", "numpy.random"):
        wrapt.register_post_import_hook(note, name)


def current() -> States:
    """Of the generators that the program has loaded."""
    states: States = {}
    if getstate := getattr(sys.modules.get("random"), "getstate", None):
        states["random"] = getstate()[1:]
    if get_state := getattr(sys.modules.get("numpy.random"), "get_state", None):
        state = get_state(legacy=False)
        if state["bit_generator"] == "MT19937":
            words = state["state"]["key"].astype("<u4").tobytes() + struct.pack("<I", state["state"]["pos"])
            states["numpy.random"] = words, state["gauss"] if state["has_gauss"] else None
    return states


def of_those_used(start: States) -> dict[str, Json]:
    """The starting states to record: those of the generators that have been drawn from since."""
    now = current()
    return {
        name: [base64.b64encode(words if isinstance(words, bytes) else _WORDS.pack(*words)).decode(), deviate]
        for name, (words, deviate) in (_when_loaded | start).items()
        if name in now and now[name] != (words, deviate)
    }


def from_recorded(recorded: dict[str, Json]) -> States:
    """Raises `ValueError` for a state that is damaged."""
    try:
        words = {name: base64.b64decode(text) for name, (text, _) in recorded.items()}
        return {
            name: (
                _WORDS.unpack(raw) if name == "random" else _WORDS.pack(*_WORDS.unpack(raw)),
                recorded[name][1],
            )
            for name, raw in words.items()
        }
    except (struct.error, TypeError, AttributeError) as error:
        raise ValueError("not the state of a generator") from error


def restore(states: States) -> None:
    import random

    for name, (words, deviate) in states.items():
        if name == "random":
            random.setstate((random.getstate()[0], words, deviate))
        elif name == "numpy.random" and isinstance(words, bytes):
            *key, position = _WORDS.unpack(words)
            # NumPy does not check the position, and would read outside its array.
            state = ("MT19937", key, min(position, len(key)), deviate is not None, deviate or 0)
            with suppress(ImportError):
                importlib.import_module("numpy.random").set_state(state)

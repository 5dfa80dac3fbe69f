"""The state of the global random generators, where a replay needs it. Recording only ever reads it."""

import base64
import importlib
import struct
import sys
from types import ModuleType
from typing import Any, TypeAlias

from reflectrace.core import faults, signals
from reflectrace.core.values import Json

# A generator's 624 words followed by its position in them, and a normal deviate that it has yet to give out.
State: TypeAlias = tuple[bytes | tuple[int, ...], float | None]
# By the name of the generator's module.
States: TypeAlias = dict[str, State]

_WORDS = struct.Struct("<625I")
# For a generator that is loaded in the middle of an episode, as NumPy's is by the first use of `numpy.random`.
_when_loaded: States = {}

# A window on each generator's memory, beside the generator, which must stay alive as long.
_views: dict[str, tuple[object, Any]] = {}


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
    for name, (function, memory_of, state_of) in _READERS.items():
        # A module that another thread is still importing has no functions yet.
        if (module := sys.modules.get(name)) is None or not hasattr(module, function):
            continue
        memory, (known_memory, state) = memory_of(module), _latest.get(name, (None, None))
        # A waiting deviate is kept elsewhere, and is given out with no change to that memory.
        if memory is None or memory != known_memory or state is None or state[1] is not None:
            _latest[name] = memory, (state := state_of(module))
        if state is not None:
            states[name] = state
    return states


def _python_state(random: ModuleType) -> State:
    _, words, deviate = random.getstate()
    return words, deviate


def _python_memory(random: ModuleType) -> bytes | None:
    """The fields of the generator's object, after the header that all objects have."""
    generator = getattr(random.getstate, "__self__", None)
    if sys.implementation.name != "cpython" or type(generator) is not random.Random:
        return None
    start, end = object.__basicsize__, type(generator).__mro__[1].__basicsize__
    return _read("random", generator, id(generator) + start, end - start)


def _numpy_state(random: ModuleType) -> State | None:
    state = random.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        return None
    words = state["state"]["key"].astype("<u4").tobytes() + struct.pack("<I", state["state"]["pos"])
    return words, state["gauss"] if state["has_gauss"] else None


def _numpy_memory(random: ModuleType) -> bytes | None:
    generator = random.get_bit_generator() if hasattr(random, "get_bit_generator") else None
    if generator is None or type(generator) is not random.MT19937:
        return None
    return _read("numpy.random", generator, generator.ctypes.state_address, _WORDS.size)


def _read(name: str, generator: object, address: int, size: int) -> bytes | None:
    global _views
    if name not in _views or _views[name][0] is not generator:
        try:
            import ctypes
        except ImportError:
            return None
        # A new dictionary, since another thread may be going through the old one.
        _views = {**_views, name: (generator, (ctypes.c_char * size).from_address(address))}
    return bytes(_views[name][1].raw)


def memories() -> dict[str, bytes]:
    """Quick enough for every step. They differ from earlier ones if a number was drawn in between."""
    held = {}
    for name, (_, view) in _views.items():  # a loop, since before Python 3.12 a comprehension costs a call
        held[name] = view.raw
    return held


# Asking for a state takes as long as recording an episode does. So a generator's memory is compared, as mere bytes,
# with what it held the last time, and the state is asked for only if that differs or cannot be read.
_READERS = {
    "random": ("getstate", _python_memory, _python_state),
    "numpy.random": ("get_state", _numpy_memory, _numpy_state),
}
_latest: dict[str, tuple[bytes | None, State | None]] = {}


def of_those_used(start: States) -> dict[str, Json]:
    """The starting states to record: those of the generators that have been drawn from since."""
    now, start = current(), _when_loaded | start
    return _recorded({name: state for name, state in start.items() if now.get(name, state) != state})


def after_drawing(before: dict[str, bytes]) -> dict[str, Json]:
    """The present states to record: those of the generators whose `memories` have changed."""
    if (now := memories()) == before:
        return {}
    return _recorded({name: state for name, state in current().items() if now.get(name) != before.get(name)})


def _recorded(states: States) -> dict[str, Json]:
    return {
        name: [base64.b64encode(words if isinstance(words, bytes) else _WORDS.pack(*words)).decode(), deviate]
        for name, (words, deviate) in states.items()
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
        signals.let_through(error)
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
            with signals.suppress(ImportError):
                importlib.import_module("numpy.random").set_state(state)

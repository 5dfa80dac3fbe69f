"""Whether a function that a framework calls has a decorator of ours, and so makes a step by itself."""

import inspect
from functools import partial

from reflectrace.capture import wrappers


def is_decorated(function: object) -> bool:
    """Also behind other decorators, and in a partial."""
    while isinstance(function, partial) and not _is_wrapper(function):
        function = function.func
    return callable(function) and _is_wrapper(inspect.unwrap(function, stop=_is_wrapper))


def _is_wrapper(function: object) -> bool:
    traced = getattr(function, "_self_traced", function)  # of a `TracedObject`
    return getattr(traced, "__globals__", None) is vars(wrappers)

"""Whether a function that a framework calls has a decorator of ours, and so makes a step by itself."""

import inspect
from functools import partial

from reflectrace.capture.wrappers import is_wrapper


def is_decorated(function: object) -> bool:
    """Also behind other decorators, and in a partial."""
    while isinstance(function, partial) and not is_wrapper(function):
        function = function.func
    return callable(function) and is_wrapper(inspect.unwrap(function, stop=is_wrapper))

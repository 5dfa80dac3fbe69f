"""A traced partial or callable object, which keeps the original's attributes and passes for its type."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import wrapt


class TracedObject(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, target: Any, traced: Callable[..., Any], wrap_again: Callable[[Any], Any]) -> None:
        super().__init__(target)
        self._self_traced = traced
        self._self_wrap_again = wrap_again

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._self_traced(*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._self_wrap_again, (self.__wrapped__,)

    def __copy__(self) -> Any:
        return self._self_wrap_again(self.__wrapped__)

    def __deepcopy__(self, memo: Any) -> Any:
        return self._self_wrap_again(deepcopy(self.__wrapped__, memo))

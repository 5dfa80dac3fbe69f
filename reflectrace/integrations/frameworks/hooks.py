"""How an integration attaches to a framework: whole or not at all, and never in the agent's way."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias, TypeVar

from reflectrace.capture import frames, interception, steps, wrappers
from reflectrace.capture.arguments import NO_ARGUMENTS, Arguments, Signature
from reflectrace.capture.frames import Frame
from reflectrace.capture.specs import Spec
from reflectrace.capture.steps import OpenStep
from reflectrace.capture.wrappers import Function
from reflectrace.core import faults, signals


class Described(NamedTuple):
    """A call of the framework's, as the step that it is recorded as."""

    spec: Spec
    name: str
    given: dict[str, Any]


# From a call's arguments by name, `self` and the defaults included. None leaves the call unrecorded.
Describe: TypeAlias = Callable[[dict[str, Any]], Described | None]
_Description = TypeVar("_Description")


class Hooks:
    """The changes that one integration makes. None is made until all are known to fit the installed version."""

    def __init__(self, framework: str) -> None:
        self._framework = framework
        self._changes: list[tuple[Any, str, object]] = []
        self._has_given_up = False

    @property
    def is_active(self) -> bool:
        return interception.automatic is not None and not self._has_given_up

    def step(self, owner: Any, name: str, describe: Describe, *, takes: Iterable[str] = ()) -> None:
        """Record each call of `owner.name` as a step, as a decorator would. A replay can thus serve it."""
        self.replace(owner, name, lambda target: self.as_step(target, describe), takes=takes)

    def as_step(self, target: Function, describe: Describe) -> Function:
        signature = Signature(target)

        def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> OpenStep | None:
            described = self.described(lambda: describe(Arguments(signature, args, kwargs).everything()))
            return start_step(described) if described else None

        return wrappers.traced(target, start)

    def replace(
        self, owner: Any, name: str, wrap: Callable[[Function], Function], *, takes: Iterable[str] = ()
    ) -> None:
        """Put `wrap(owner.name)` in its place. `takes` names the parameters that the integration relies on."""
        found = inspect.getattr_static(owner, name)
        is_bound_to_class = isinstance(found, staticmethod | classmethod)
        target = found.__func__ if is_bound_to_class else found
        self.require(owner, name, takes=takes)
        wrapper = functools.update_wrapper(wrap(target), target)
        self._changes.append((owner, name, type(found)(wrapper) if is_bound_to_class else wrapper))

    def add(self, owner: Any, name: str, value: object) -> None:
        self._changes.append((owner, name, value))

    def require(self, owner: Any, name: str, *, takes: Iterable[str] = ()) -> None:
        """Raises unless `owner.name` is there, with these parameters."""
        if missing := set(takes) - inspect.signature(getattr(owner, name)).parameters.keys():
            raise TypeError(f"{name} has no parameter {min(missing)}")

    def described(self, describe: Callable[..., _Description | None], *given: Any) -> _Description | None:
        """None too if nothing is being recorded, or if the framework's objects are not as expected."""
        if self.is_active:
            with self.guarded():
                return describe(*given)
        return None

    def attach(self, integration: Callable[["Hooks"], None]) -> None:
        with self.guarded():
            integration(self)
            for owner, name, wrapper in self._changes:
                setattr(owner, name, wrapper)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """For code that reads the framework's objects. If they are not as expected, the integration is given up."""
        try:
            yield
        except Exception as error:
            signals.let_through(error)
            if os.environ.get("REFLECTRACE_STRICT") == "1":
                raise
            self._has_given_up = True
            faults.warn_once(
                f"reflectrace does not understand {self._framework}",
                "its model requests are recorded, but not its own steps and tools, so a replay would run its"
                f" tools ({type(error).__name__}). docs/limits.md has the versions that were tested",
            )


def start_step(
    described: Described, parent: Frame | None = None, *, is_block: bool = False
) -> OpenStep | None:
    """Under the current step, unless there is a `parent`. A replay does not skip a block."""
    arguments = Arguments(NO_ARGUMENTS.signature, (), described.given)
    parent = parent or frames.current.get()
    return steps.start(described.spec, described.name, arguments, parent, is_block=is_block)

"""Traced generator functions, plain and async.

A wrapper has to be a generator function itself, since frameworks ask `inspect` about that. None of its code then
runs at the call, so only Python can refuse wrong arguments there. Each wrapper is therefore compiled with the
parameters of the function that it wraps.
"""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from types import FunctionType, MethodType
from typing import Any, Protocol

from reflectrace.capture.recording import StandIn
from reflectrace.capture.steps import Start
from reflectrace.core import signals

# The wrapper's own names start with `_rt_`, so that no parameter hides one.
_SOURCE = """
def make(_rt_Relay, _rt_LEFT_OUT, _rt_Anything=BaseException):
    {async_}def traced{parameters}:
        _rt_relay = _rt_Relay({named}, {rest}, {more})
        try:
            while {await_}_rt_relay.advance():
                try:
                    _rt_relay.given = yield _rt_relay.item
                except _rt_Anything as _rt_error:
                    _rt_relay.thrown = _rt_error
        except _rt_Anything as _rt_error:
            {await_}_rt_relay.stop(_rt_error)
            raise
        return {result}
    return traced
"""


class GeneratorStep(Protocol):
    """All that a wrapper may ask of its step: an `OpenStep`, or what an integration puts in its place."""

    @property
    def stand_in(self) -> StandIn | None: ...
    @property
    def scope(self) -> AbstractContextManager[None]: ...
    def yielded(self, item: object) -> None: ...
    def exhausted(self, result: object = None, *, abandoned: bool = False) -> None: ...
    def cut_short(self, error: BaseException) -> None: ...


class _LeftOut:
    """The wrapper's default for every parameter that has one. What the caller left out is not passed on."""

    def __repr__(self) -> str:
        return "_rt_LEFT_OUT"

    def __reduce__(self) -> str:
        """It stays the one object in a wrapper that is pickled whole, as Ray and Dask do it."""
        return "_LEFT_OUT"


_LEFT_OUT = _LeftOut()
_Parameter = inspect.Parameter
_ANYTHING = inspect.Signature(
    [_Parameter("args", _Parameter.VAR_POSITIONAL), _Parameter("kwargs", _Parameter.VAR_KEYWORD)]
)


def traced(target: Any, start: Start, *, is_async: bool, checks_arguments: bool) -> Callable[..., Any]:
    """With `checks_arguments`, `start` gets by position whatever can be given so, however the caller gave it."""
    signature = _real_signature(target) if checks_arguments else _ANYTHING
    parameters = [
        _Parameter(given.name, given.kind, default=given.empty if given.default is given.empty else _LEFT_OUT)
        for given in signature.parameters.values()
    ]
    variadic = {_Parameter.VAR_POSITIONAL: "()", _Parameter.VAR_KEYWORD: "{}"}
    named = [parameter for parameter in parameters if parameter.kind not in variadic]
    variadic |= {parameter.kind: parameter.name for parameter in parameters if parameter.kind in variadic}
    source = _SOURCE.format(
        async_="async " if is_async else "",
        await_="await " if is_async else "",
        result="" if is_async else "_rt_relay.result",
        parameters=inspect.Signature(parameters),
        named="{" + ", ".join(f"{parameter.name!r}: {parameter.name}" for parameter in named) + "}",
        rest=variadic[_Parameter.VAR_POSITIONAL],
        more=variadic[_Parameter.VAR_KEYWORD],
    )
    positional = [parameter.name for parameter in named if parameter.kind is not _Parameter.KEYWORD_ONLY]
    return _compiled(source)(
        partial(_AsyncRelay if is_async else _Relay, target, start, positional), _LEFT_OUT
    )


@lru_cache(maxsize=256)
def _compiled(source: str) -> Callable[..., Callable[..., Any]]:
    made: dict[str, Any] = {}
    exec(compile(source, "<reflectrace>", "exec"), globals(), made)
    return made["make"]  # type: ignore[no-any-return]


def _real_signature(target: Any) -> inspect.Signature:
    """Not one that a decorator or a proxy only claims: it may take other arguments than the function inside."""
    inner = target
    while type(inner) in (partial, MethodType):
        inner = inner.func if type(inner) is partial else inner.__func__
    function = inner if type(inner) is FunctionType else type(inner).__call__
    if (
        type(function) is not FunctionType
        or hasattr(inner, "__signature__")
        or type(inner) is not inner.__class__
    ):
        return _ANYTHING
    try:
        return inspect.signature(target, follow_wrapped=False)
    except ValueError as error:  # a partial whose own arguments do not fit
        signals.let_through(error)
        return _ANYTHING


class _BaseRelay:
    """One run of a generator. The wrapper calls `advance` for each item, and `stop` with whatever is raised."""

    item: Any = None
    # What the consumer sent, or threw in, at the latest item.
    given: Any = None
    thrown: BaseException | None = None
    _has_begun = False
    _inner: Any
    _call: GeneratorStep | None = None
    # Whether the consumer has left, and the generator is only cleaning up.
    _is_closing = False

    def __init__(
        self,
        target: Callable[..., Any],
        start: Start,
        positional: list[str],
        named: dict[str, Any],
        rest: tuple[Any, ...],
        more: dict[str, Any],
    ) -> None:
        args = []
        for name in positional:
            if named[name] is _LEFT_OUT:
                break
            args.append(named.pop(name))
        self._target, self._start, self._args = target, start, (*args, *rest)
        self._kwargs = {name: value for name, value in named.items() if value is not _LEFT_OUT} | more

    def _begin(self) -> None:
        self._inner = self._target(*self._args, **self._kwargs)
        self._has_begun = True
        self._call = self._start(self._args, self._kwargs)

    def _take_thrown(self) -> BaseException | None:
        thrown, self.thrown = self.thrown, None
        self._is_closing = thrown is not None and _is_a_closing(thrown)
        return thrown

    def _record_stop(self, error: BaseException) -> None:
        if self._call is None:
            return
        try:
            if isinstance(error, GeneratorExit) or (self._is_closing and _is_a_closing(error)):
                self._call.exhausted(abandoned=True)
            else:
                self._call.cut_short(error)
        except BaseException as interruption:
            self._call.cut_short(interruption)
            raise


class _Relay(_BaseRelay):
    result: Any = None

    def advance(self) -> bool:
        __tracebackhide__ = True
        if not self._has_begun:
            self._begin()
            if self._call and self._call.stand_in:
                self._inner = self._call.stand_in.generator()
        call, thrown = self._call, self._take_thrown()
        try:
            # Only while its own code runs: the consumer's steps are not the generator's.
            with call.scope if call else nullcontext():
                self.item = self._inner.send(self.given) if thrown is None else self._inner.throw(thrown)
        except StopIteration as stop:
            self.result = stop.value
            if call:
                call.exhausted(stop.value, abandoned=self._is_closing)
            return False
        if call:
            call.yielded(self.item)
        return True

    def stop(self, error: BaseException) -> None:
        self._record_stop(error)
        if self._has_begun:
            self._inner.close()  # it is still open if the error came from our code


class _AsyncRelay(_BaseRelay):
    async def advance(self) -> bool:
        __tracebackhide__ = True
        if not self._has_begun:
            self._begin()
            if self._call and self._call.stand_in:
                self._inner = self._call.stand_in.async_generator()
            advancing = _first_step(self._inner)
        elif (thrown := self._take_thrown()) is None:
            advancing = self._inner.asend(self.given)
        else:
            advancing = self._inner.athrow(thrown)
        call = self._call
        try:
            with call.scope if call else nullcontext():
                self.item = await advancing
        except StopAsyncIteration:
            if call:
                call.exhausted(abandoned=self._is_closing)
            return False
        if call:
            call.yielded(self.item)
        return True

    async def stop(self, error: BaseException) -> None:
        self._record_stop(error)
        # It is still open if the error came from our code. After `GeneratorExit`, nothing may be awaited.
        if self._has_begun and not isinstance(error, GeneratorExit):
            await self._inner.aclose()


def _first_step(inner: AsyncGenerator[Any, Any]) -> Coroutine[Any, Any, Any]:
    """The wrapper alone closes the generator. If the event loop knew of both, it would close both at once."""
    hooks = sys.get_asyncgen_hooks()
    try:
        sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _is_a_closing(error: BaseException) -> bool:
    """asyncio closes a dropped generator in a task of its own, which it cancels if the program ends first."""
    return isinstance(
        error, (GeneratorExit, getattr(sys.modules.get("asyncio"), "CancelledError", GeneratorExit))
    )

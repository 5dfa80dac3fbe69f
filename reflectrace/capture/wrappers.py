"""Wrap any callable in one that is called the same way, so that callers and `inspect` see no difference."""

import functools
import inspect
import sys
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine
from contextlib import aclosing, nullcontext
from types import CoroutineType
from typing import Any

from reflectrace.capture import definitions, frames, generators, steps
from reflectrace.capture.arguments import Arguments, Signature
from reflectrace.capture.specs import Spec
from reflectrace.capture.steps import OpenStep, Start
from reflectrace.core import attributes as attr
from reflectrace.core import faults

Function = Callable[..., Any]


def wrap(spec: Spec, target: Any) -> Any:
    if isinstance(target, staticmethod | classmethod):
        return type(target)(wrap(spec, target.__func__))
    if not callable(target):
        raise TypeError(f"reflectrace decorates functions, and was given {type(target).__name__}")
    signature, name = Signature(target), spec.name or _name_of(target, qualified=spec.role == "episode")

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> OpenStep | None:
        return steps.start(spec, name, Arguments(signature, args, kwargs), frames.current.get())

    # An option that takes `*args, **kwargs` must get each argument in the way that the caller gave it.
    passes_on = any(callable(option) and Signature(option).takes_anything for option in vars(spec).values())
    wrapper = traced(target, start, checks_arguments=not passes_on)
    if spec.role == "episode":
        with faults.guarded("note where an episode is defined"):
            signature.function = definitions.register(target, wrapper)
    binds = inspect.isroutine(target) or hasattr(type(target), "__get__")
    if not binds or isinstance(target, functools.partial):
        from reflectrace.capture.proxy import TracedObject

        return TracedObject(target, wrapper, functools.partial(wrap, spec))
    # Such as the `cache_clear` of a cached function.
    for extra in (
        () if inspect.isroutine(target) and not hasattr(target, "cache_clear") else dir(type(target))
    ):
        if not extra.startswith("_"):
            setattr(wrapper, extra, getattr(target, extra))
    return functools.update_wrapper(wrapper, target)


def _name_of(target: Any, *, qualified: bool) -> str:
    while isinstance(target, functools.partial):
        target = target.func
    name = getattr(target, "__qualname__" if qualified else "__name__", None) or type(target).__name__
    return str(name).rpartition("<locals>.")[2]


def traced(target: Any, start: Start, *, checks_arguments: bool = False) -> Function:
    """A function of the same sort as `target`, whose calls are the steps that `start` opens."""

    def is_such(test: Callable[[Any], bool]) -> bool:
        return test(target) or test(type(target).__call__)

    if (is_async := is_such(inspect.isasyncgenfunction)) or is_such(inspect.isgeneratorfunction):
        return generators.traced(target, start, is_async=is_async, checks_arguments=checks_arguments)
    return (_coroutine_function if is_such(inspect.iscoroutinefunction) else _plain_function)(target, start)


def is_wrapper(function: object) -> bool:
    """Whether `traced` or `wrap` made it."""
    traced = getattr(function, "_self_traced", function)  # of a `TracedObject`
    namespace = getattr(traced, "__globals__", None)
    return namespace is globals() or namespace is vars(generators)


def _plain_function(target: Function, start: Start) -> Function:
    def traced(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        call = start(args, kwargs)
        if call is None:
            return target(*args, **kwargs)
        try:
            try:
                with call.scope:
                    result = call.stand_in.plain() if call.stand_in else target(*args, **kwargs)
            except BaseException as error:
                call.cut_short(error)
                raise
            if type(result) is CoroutineType:
                # An async function behind a plain decorator, such as a retry: its work is still to come.
                call.frame.attributes[attr.AWAITED] = True
                return _awaited(call, lambda: result)
            _returned(call, result)
        except BaseException as interruption:  # a signal handler may raise while the step is being ended
            call.cut_short(interruption)
            raise
        return result

    return traced


async def _awaited(call: OpenStep, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    __tracebackhide__ = True
    try:
        try:
            with call.scope:
                result = await work()
        except BaseException as error:
            call.cut_short(error)
            raise
        _returned(call, result)
    except BaseException as interruption:  # a signal handler may raise while the step is being ended
        call.cut_short(interruption)
        raise
    return result


def _returned(call: OpenStep, result: Any) -> None:
    """An endpoint that returns a streaming response has its work still to do, so its episode ends with the stream."""
    if call.spec.role == "episode" and (responses := sys.modules.get("starlette.responses")):
        with faults.guarded("follow a streaming response"):
            if issubclass(type(result), responses.Response) and "body_iterator" in vars(result):
                result.body_iterator = _as_part_of(call, result.body_iterator)
                return
    call.returned(result)


def _as_part_of(call: OpenStep, body: AsyncIterable[Any]) -> AsyncGenerator[Any, Any]:
    async def relay() -> AsyncGenerator[Any, Any]:
        unsent.detach()
        async with aclosing(body) if isinstance(body, AsyncGenerator) else nullcontext():
            async for item in body:
                yield item

    stream: AsyncGenerator[Any, Any] = traced(relay, lambda args, kwargs: call)()
    # The client may be gone before the first item is asked for.
    unsent = weakref.finalize(stream, call.exhausted, abandoned=True)
    return stream


def _coroutine_function(target: Function, start: Start) -> Function:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        call = start(args, kwargs)
        if call is None:
            return await target(*args, **kwargs)
        try:
            return await _awaited(
                call, call.stand_in.coroutine if call.stand_in else lambda: target(*args, **kwargs)
            )
        except BaseException as interruption:
            call.cut_short(interruption)
            raise

    return traced

"""Wrap any callable in one that is called the same way, so that callers and `inspect` see no difference."""

import functools
import inspect
import sys
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine, Generator
from contextlib import aclosing, nullcontext
from typing import Any

from reflectrace.capture import definitions, frames, steps
from reflectrace.capture.arguments import Arguments, Signature
from reflectrace.capture.specs import Spec
from reflectrace.capture.steps import OpenStep
from reflectrace.core import attributes as attr
from reflectrace.core import faults

Function = Callable[..., Any]
Start = Callable[[tuple[Any, ...], dict[str, Any]], OpenStep | None]


def wrap(spec: Spec, target: Any) -> Any:
    if isinstance(target, staticmethod | classmethod):
        return type(target)(wrap(spec, target.__func__))
    if not callable(target):
        raise TypeError(f"reflectrace decorates functions, and was given {type(target).__name__}")
    signature, name = Signature(target), spec.name or _name_of(target, qualified=spec.role == "episode")

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> OpenStep | None:
        return steps.start(spec, name, Arguments(signature, args, kwargs), frames.current.get())

    wrapper = traced(target, start)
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


def traced(target: Any, start: Start) -> Function:
    """A function of the same sort as `target`, whose calls are the steps that `start` opens."""
    for is_such, wrapper in (
        (inspect.isasyncgenfunction, _async_generator_function),
        (inspect.isgeneratorfunction, _generator_function),
        (inspect.iscoroutinefunction, _coroutine_function),
    ):
        if is_such(target) or is_such(type(target).__call__):
            return wrapper(target, start)
    return _plain_function(target, start)


def _plain_function(target: Function, start: Start) -> Function:
    def traced(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        call = start(args, kwargs)
        if call is None:
            return target(*args, **kwargs)
        try:
            with call.scope:
                result = call.stand_in.plain() if call.stand_in else target(*args, **kwargs)
        except BaseException as error:
            call.raised(error)
            raise
        if inspect.iscoroutine(result):
            # An async function behind a plain decorator, such as a retry: its work is still to come.
            call.frame.attributes[attr.AWAITED] = True
            return _awaited(call, lambda: result)
        _returned(call, result)
        return result

    return traced


async def _awaited(call: OpenStep, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    __tracebackhide__ = True
    try:
        with call.scope:
            result = await work()
    except BaseException as error:
        call.raised(error)
        raise
    _returned(call, result)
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
        return await _awaited(
            call, call.stand_in.coroutine if call.stand_in else lambda: target(*args, **kwargs)
        )

    return traced


def _generator_function(target: Function, start: Start) -> Function:
    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        __tracebackhide__ = True
        inner = target(*args, **kwargs)
        call = start(args, kwargs)
        if call is None:
            return (yield from inner)
        inner = call.stand_in.generator() if call.stand_in else inner
        advance, given = inner.send, None
        while True:
            try:
                # Only while its own code runs: the consumer's steps are not the generator's.
                with call.scope:
                    item = advance(given)
            except StopIteration as stop:
                call.exhausted(stop.value, abandoned=isinstance(given, GeneratorExit))
                return stop.value
            except BaseException as error:
                _stopped_by(call, error)
                raise
            call.yielded(item)
            try:
                advance, given = inner.send, (yield item)
            except BaseException as thrown:
                advance, given = inner.throw, thrown

    return traced


def _async_generator_function(target: Function, start: Start) -> Function:
    async def traced(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        __tracebackhide__ = True
        inner = target(*args, **kwargs)
        call = start(args, kwargs)
        inner = call.stand_in.async_generator() if call and call.stand_in else inner
        advancing, given = _first_step(inner), None
        while True:
            try:
                with call.scope if call else nullcontext():
                    item = await advancing
            except StopAsyncIteration:
                if call:
                    call.exhausted(abandoned=isinstance(given, GeneratorExit))
                return
            except BaseException as error:
                if call:
                    _stopped_by(call, error)
                raise
            if call:
                call.yielded(item)
            try:
                advancing = inner.asend(given := (yield item))
            except BaseException as thrown:
                advancing = inner.athrow(given := thrown)

    return traced


def _first_step(inner: AsyncGenerator[Any, Any]) -> Coroutine[Any, Any, Any]:
    """The wrapper alone closes the generator. If the event loop knew of both, it would close both at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _stopped_by(call: OpenStep, error: BaseException) -> None:
    if isinstance(error, GeneratorExit):
        call.exhausted(abandoned=True)
    else:
        call.raised(error)

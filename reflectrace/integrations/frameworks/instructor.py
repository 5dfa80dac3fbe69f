"""instructor: each call that asks for a `response_model`, and the validation of each reply."""

import dataclasses
import importlib
import json
from functools import partial
from typing import Any

from reflectrace.capture import frames
from reflectrace.capture.specs import Spec
from reflectrace.capture.wrappers import Function
from reflectrace.integrations.frameworks.hooks import Described, Hooks
from reflectrace.integrations.frameworks.validation import ValidatorSpec, always_run

_CALL = Spec(kind="other")


def attach(hooks: Hooks) -> None:
    # instructor's own hooks report no success, and a client from `patch` has none. All clients come through here.
    patch, registry, errors = (
        importlib.import_module(f"instructor.v2.core.{name}") for name in ("patch", "registry", "errors")
    )
    invalid = importlib.import_module("pydantic").ValidationError
    validator = ValidatorSpec(
        kind="other",
        rejects_with=(
            invalid,
            json.JSONDecodeError,
            errors.ResponseParsingError,
            errors.AsyncValidationError,
        ),
    )
    hooks.replace(patch, "retry_sync_v2", partial(_sync, hooks), takes=["response_model"])
    hooks.replace(patch, "retry_async_v2", partial(_async, hooks), takes=["response_model"])
    hooks.replace(registry.ModeRegistry, "get_handlers", partial(_with_traced_parser, hooks, validator))


def _sync(hooks: Hooks, retry: Function) -> Function:
    def traced(*args: Any, **kwargs: Any) -> Any:
        with always_run(hooks.described(_call, kwargs)) as outcome:
            outcome.result = retry(*args, **kwargs)
        return outcome.result

    return traced


def _async(hooks: Hooks, retry: Function) -> Function:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        with always_run(hooks.described(_call, kwargs)) as outcome:
            outcome.result = await retry(*args, **kwargs)
        return outcome.result

    return traced


def _call(given: dict[str, Any]) -> Described | None:
    """A stream is validated as the caller reads it, when the call is over."""
    if given["response_model"] is None or given["kwargs"].get("stream"):
        return None
    return Described(_CALL, _name_of(given["response_model"]), {})


def _with_traced_parser(hooks: Hooks, validator: Spec, get_handlers: Function) -> Function:
    def validation(given: dict[str, Any]) -> Described | None:
        around = frames.current.get()
        name = _name_of(given.get("response_model"))
        return Described(validator, f"validate {name}", {}) if around and around.step.name == name else None

    def parse(parser: Function, /, *args: Any, **kwargs: Any) -> Any:
        with always_run(hooks.described(validation, kwargs)):
            return parser(*args, **kwargs)

    def traced(*args: Any, **kwargs: Any) -> Any:
        handlers = get_handlers(*args, **kwargs)
        if hooks.is_active:
            with hooks.guarded():
                return dataclasses.replace(handlers, response_parser=partial(parse, handlers.response_parser))
        return handlers

    return traced


def _name_of(model: object) -> str:
    return str(getattr(model, "__name__", type(model).__name__))

"""Pydantic's `ValidationError`, which keeps its state in Rust and not in attributes, and has one way to be made."""

import sys
from typing import Any

from reflectrace.core import signals

NAME = "pydantic_core._pydantic_core:ValidationError"


def state_of(error: Any) -> dict[str, object]:
    return {"title": error.title, "problems": error.errors(include_url=False)}


def with_message(title: str, text: str) -> BaseException:
    core = sys.modules["pydantic_core"]
    problem = {"type": core.PydanticCustomError("value_error", text), "loc": (), "input": None}
    error: BaseException = core.ValidationError.from_exception_data(title, [problem])
    return error


def rebuilt(title: str, problems: list[dict[str, Any]], message: str) -> BaseException | None:
    """None unless it has the recorded message, which the agent may put in a prompt."""
    make = sys.modules["pydantic_core"].ValidationError.from_exception_data
    # The message depends on two options of the validation, which the error does not reveal.
    for input_type in ("python", "json"):
        for hide_input in (False, True):
            with signals.suppress(KeyError, TypeError):
                error: BaseException = make(title, problems, input_type, hide_input)
                if str(error) == message:
                    return error
    return None

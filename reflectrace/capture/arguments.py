"""A call's arguments by name, and handing them to the functions that users give as options."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from reflectrace.core import signals

_OWNERS = ("self", "cls")
_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)


class Signature:
    """A function's signature, read once."""

    # For an episode's function, its name as `attr.FUNCTION` gives it.
    function: str | None = None

    def __init__(self, function: Callable[..., Any] | None = None) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values()) if function else []
        except (TypeError, ValueError, NameError) as error:
            signals.let_through(error)
            # Some built-ins have no signature. They are taken to want one argument.
            parameters = [_Parameter("value", _Parameter.POSITIONAL_ONLY)]
        self.positional = [param.name for param in parameters if param.kind in _POSITIONAL]
        self.keywords = [param.name for param in parameters if param.kind is _Parameter.KEYWORD_ONLY]
        self.defaults = {
            param.name: param.default for param in parameters if param.default is not param.empty
        }
        self.rest = next(
            (param.name for param in parameters if param.kind is _Parameter.VAR_POSITIONAL), "args"
        )
        self.variadic = {param.kind for param in parameters if param.kind in _VARIADIC}
        self.takes_anything = len(self.variadic) == 2
        self.is_method = bool(self.positional) and self.positional[0] in _OWNERS


@dataclass(slots=True)
class Arguments:
    signature: Signature
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def owner(self) -> int | None:
        return id(self.args[0]) if self.signature.is_method and self.args else None

    def given(self) -> dict[str, Any]:
        """What the caller passed, by name and in the signature's order, without `self`."""
        signature = self.signature
        named = dict(zip(signature.positional, self.args))  # noqa: B905 (the keyword doubles its time)
        if len(self.args) > len(signature.positional):
            named[signature.rest] = list(self.args[len(signature.positional) :])
        if self.kwargs:
            named |= {
                name: self.kwargs[name]
                for name in (*signature.positional, *signature.keywords)
                if name in self.kwargs
            }
            named |= self.kwargs
        if signature.is_method:
            named.pop(signature.positional[0], None)
        return named

    def everything(self) -> dict[str, Any]:
        """All arguments by name, with `self` and the defaults."""
        return {
            **self.signature.defaults,
            **dict(zip(self.signature.positional, self.args, strict=False)),
            **self.kwargs,
        }

    def hand_to(self, function: Callable[..., Any], *first: object) -> Any:
        """Call an option with `first`, and then the arguments that it asks for: by name, or else by position."""
        wants, known = Signature(function), self.everything()
        if wants.takes_anything:
            return function(*first, *self.args, **self.kwargs)
        names = [
            name for name in wants.positional[len(first) :] if name in known or name not in wants.defaults
        ]
        keywords = {name: known[name] for name in wants.keywords if name in known}
        if _Parameter.VAR_KEYWORD in wants.variadic:
            keywords = {name: value for name, value in self.given().items() if name not in names} | keywords
        in_order = [known[name] for name in self.signature.positional if name in known]
        in_order += self.args[len(self.signature.positional) :]
        if _Parameter.VAR_POSITIONAL in wants.variadic:
            return function(*first, *in_order, **keywords)
        if all(name in known for name in names):
            return function(*first, *(known[name] for name in names), **keywords)
        skips_owner = self.signature.is_method and len(names) < len(in_order) and names[0] not in _OWNERS
        return function(*first, *in_order[skips_owner:][: len(names)], **keywords)


NO_ARGUMENTS = Arguments(Signature(), (), {})

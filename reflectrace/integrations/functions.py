"""Apply `--kind` rules: wrap the functions that they name, as a decorator would.

A function has to be wrapped right after its `def`, before the next line calls it or puts it in a table of tools.
A script is not imported, so an import hook would not do. Python's audit hook tells us when the code of any module
or script is about to run. If it defines such a function, its top level is traced line by line until it has.
"""

import inspect
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, cast

from reflectrace.capture import wrappers
from reflectrace.capture.arguments import Arguments
from reflectrace.capture.episodes import EpisodeSpec
from reflectrace.capture.frames import Frame
from reflectrace.capture.specs import CritiqueSpec, Spec
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.values import Json, text_of
from reflectrace.integrations import process
from reflectrace.integrations.mapping import EPISODE, Rule
from reflectrace.integrations.options import Options
from reflectrace.model import Kind
from reflectrace.reviews.critiques import says

_marker: "_Marker | None" = None


@dataclass(frozen=True, kw_only=True, eq=False)
class _CritiqueByPattern(CritiqueSpec):
    passes: re.Pattern[str]

    def close(self, frame: Frame, arguments: Arguments, result: object, recorded: Json) -> None:
        super().close(frame, arguments, result, recorded)
        given, feedback = frame.step.content.get("input"), text_of(frame.content.get("feedback"))
        frame.attributes[attr.PASSED] = says(self.passes, recorded, given, feedback)
        # The user has stated this review, so a newer reader must leave it alone.
        frame.attributes[attr.REVIEW_READER] = None


def mark(options: Options) -> None:
    """Wrap the functions that exist, and those that will. The wrappers of an earlier call are taken off."""
    global _marker
    if _marker is not None:
        _marker.undo()
    _marker = _Marker(options) if options.kinds else None
    if _marker is None:
        return
    _listen()
    for module in list(sys.modules.values()):
        if inspect.ismodule(module) and type(module) is type(sys):  # a lazy module would load if it were read
            _marker.wrap_defined(vars(module))
    # `instrument` may have been called above the definitions.
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "<module>":
            _marker.follow(frame.f_code, frame)


@cache
def _listen() -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and _marker is not None and isinstance(arguments[0], CodeType):
            with faults.guarded("apply a --kind rule"):
                _marker.follow(arguments[0])

    sys.addaudithook(on_event)


class _Marker:
    def __init__(self, options: Options) -> None:
        self._options, self._mapping = options, options.mapping()
        # The first parts of the rules' dotted names: only a rule that names a library reaches into it.
        self._packages = {
            rule.pattern.partition(".")[0] for rule in self._mapping.rules if "." in rule.pattern
        }
        # Now, since finding them imports a module, for which the audit hook would ask for them again.
        self._libraries = _library_folders()
        self._wrapped: list[tuple[Any, str, object]] = []

    def undo(self) -> None:
        for owner, name, original in self._wrapped:
            _assign(owner, name, original)

    def _may_apply(self, file: str) -> bool:
        path = file.removesuffix(".py").replace("\\", "/")
        return not file.startswith(self._libraries) or not self._packages.isdisjoint(path.split("/"))

    def _rule_for(self, module: str, qualified: str, file: str) -> Rule | None:
        """A rule may give the end of a dotted name. For a library's function it must give the whole."""
        parts = f"{module}.{qualified}".split(".")
        if file.startswith(self._libraries):
            rules = (rule for rule in self._mapping.rules if rule.pattern.startswith(f"{parts[0]}."))
            return next((rule for rule in rules if rule.fits(".".join(parts))), None)
        for rule in self._mapping.rules:
            # As many parts as the rule has, so that `review*` does not take every function of `reviews.py`.
            if rule.fits(".".join(parts[-rule.pattern.count(".") - 1 :])):
                return rule
        return None

    def follow(self, code: CodeType, running: FrameType | None = None) -> None:
        """Trace the top level of a module that is running or about to, if it defines a function to wrap."""
        if code.co_name != "<module>" or not self._may_apply(code.co_filename):
            return
        # The module's name is not known yet, but it is the end of its path.
        path = Path(code.co_filename).with_suffix("")
        module = ".".join(part for part in path.parts if part != "__init__")
        ends = [".".join(module.split(".")[start:]) for start in range(module.count(".") + 1)]
        lines = [
            max(line or 0 for *_, line in inner.co_lines())
            for inner in _functions_in(code)
            if any(self._rule_for(end, inner.co_qualname, code.co_filename) for end in ends)
        ]
        if lines:
            _Tracer(self, code, max(lines)).start(running)

    def wrap_defined(self, namespace: dict[str, Any]) -> None:
        file = namespace.get("__file__") or ("" if namespace.get("__name__") == "__main__" else None)
        if isinstance(file, str) and self._may_apply(file):
            self._wrap_members(namespace, namespace, process.module_name(namespace) or "__main__", file, "")

    def _wrap_members(
        self, owner: Any, namespace: dict[str, Any], module: str, file: str, prefix: str
    ) -> None:
        for name, value in list((owner if owner is namespace else vars(owner)).items()):
            # By its type, since a proxy may run code when it is asked for its class.
            if issubclass(type(value), type):
                if (value.__module__, value.__qualname__) == (namespace.get("__name__"), f"{prefix}{name}"):
                    self._wrap_members(value, namespace, module, file, f"{prefix}{name}.")
            elif (rule := self._rule_for(module, f"{prefix}{name}", file)) and _is_unmarked(value, namespace):
                _assign(owner, name, wrappers.wrap(self._spec(rule), value))
                self._wrapped.append((owner, name, value))
                self._options.note("matched", str(rule))

    def _spec(self, rule: Rule) -> Spec:
        passes, pass_at = self._mapping.passes, self._mapping.pass_at
        if rule.kind == EPISODE:
            return EpisodeSpec(kind="other", role="episode", agent=self._options.agent or process.name)
        if rule.kind != "critique":
            return Spec(kind=cast(Kind, rule.kind))
        if passes is None:
            return CritiqueSpec(kind="critique", pass_at=pass_at)
        return _CritiqueByPattern(kind="critique", pass_at=pass_at, passes=passes)


class _Tracer:
    """Takes the place of a debugger's or coverage's trace function until a module has passed `last_line`."""

    def __init__(self, marker: _Marker, code: CodeType, last_line: int) -> None:
        self._marker, self._code, self._last_line = marker, code, last_line
        self._usual = sys.gettrace()

    def start(self, running: FrameType | None) -> None:
        if running is not None:
            running.f_trace = self._on_line
        sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        return self._on_line if frame.f_code is self._code else None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        if self._marker is _marker:
            with faults.guarded("apply a --kind rule"):
                self._marker.wrap_defined(frame.f_globals)
        if event == "return" or frame.f_lineno > self._last_line:
            frame.f_trace = None
            if sys.gettrace() == self._on_call:
                sys.settrace(self._usual)
            return None
        return self._on_line


def _functions_in(code: CodeType) -> Iterator[CodeType]:
    """The functions and methods that a module defines. One inside a function has no name to be replaced under."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from [inner] if inner.co_flags & inspect.CO_NEWLOCALS else _functions_in(inner)


def _is_unmarked(value: Any, namespace: dict[str, Any]) -> bool:
    """Whether this is a function that the module defined, and that has none of our decorators."""
    if type(value) in (staticmethod, classmethod):
        value = value.__func__
    if not inspect.isfunction(value) and type(value) is not type(_listen):  # the type of a cached function
        return False
    inner = inspect.unwrap(value, stop=wrappers.is_wrapper)
    return not wrappers.is_wrapper(inner) and getattr(inner, "__module__", None) == namespace.get("__name__")


def _assign(owner: Any, name: str, value: object) -> None:
    if isinstance(owner, dict):
        owner[name] = value
    else:
        setattr(owner, name, value)


def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    ours = Path(__file__).parents[1]
    installed = [paths["stdlib"], *site.getsitepackages(), site.getusersitepackages()]
    return (*(f"{folder}{os.sep}" for folder in (*installed, ours)), "<frozen")

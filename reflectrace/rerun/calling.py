"""The process of `--alone`: import the episode's function without running the script, and call it as recorded."""

import asyncio
import importlib.util
import inspect
import json
import os
import sys
import traceback
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from reflectrace.analysis.tree import Tree
from reflectrace.capture import definitions, interception, settings
from reflectrace.capture.arguments import Signature
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json
from reflectrace.journal import launch
from reflectrace.journal.launch import IMPORTED_MAIN, MAIN, Module
from reflectrace.model import Episode, Step
from reflectrace.recorded.rebuild import NotRebuiltError, loaded_class, rebuild
from reflectrace.rerun.alone import calls_of
from reflectrace.rerun.session import Session
from reflectrace.store.duckdb.reader import Reader


class _Refused(BaseException):
    """Says why the episode cannot be run alone. It is no `Exception`, so that a module being imported lets it by."""


def main(modules: str, refusal_file: str) -> None:
    """Importing reflectrace has started the session already, from the plan in the environment."""
    session = interception.session
    assert isinstance(session, Session)
    origin = session.origin
    with closing(Reader(Path(session.plan.source))) as reader:
        launch.inherited = reader.launch(origin.id)
    assert launch.inherited is not None
    sys.argv = list(launch.inherited.argv)
    try:
        with _only_definitions(session, Path(launch.inherited.folder)):
            for module in json.loads(modules):
                _import(Module(**module))
        calls = [_prepared(call) for call in calls_of(origin)]
    except _Refused as reason:
        Path(refusal_file).write_text(str(reason), encoding="utf-8")
        return
    # The main block, which does not run, may have set these.
    settings.configure(variant=origin.variant, labels=origin.labels)
    _call_in_turn(calls, session)


class _WhileImporting:
    """Takes the session's place, so that no episode starts."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def adopt_episode(self, *_: object) -> NoReturn:
        raise _Refused('importing its module starts an episode. Move that under `if __name__ == "__main__":`')


@contextmanager
def _only_definitions(session: Session, folder: Path) -> Iterator[None]:
    """Stops the two things that top-level code must not do: run episodes, and empty the results of the real run."""
    importing = True

    def keep_files(event: str, arguments: tuple[Any, ...]) -> None:
        if importing and event == "open" and arguments[2] & os.O_TRUNC and not isinstance(arguments[0], int):
            file = Path(os.fsdecode(arguments[0])).absolute()
            if file.is_relative_to(folder) and file.is_file() and file.stat().st_size:
                raise _Refused(
                    f'importing its module would overwrite {file}. Move that under `if __name__ == "__main__":`'
                )

    sys.addaudithook(keep_files)
    interception.session = _WhileImporting(session)
    try:
        yield
    finally:
        # An audit hook cannot be removed.
        importing, interception.session = False, session


def _import(module: Module) -> None:
    try:
        spec = None
        with suppress(ModuleNotFoundError, ValueError):
            spec = importlib.util.find_spec(module.name) if module.name else None
        is_found = spec is not None and Path(spec.origin or "").resolve() == Path(module.file).resolve()
        if is_found and not module.is_main:
            importlib.import_module(str(module.name))
            return
        # A script, or a module that was loaded by its path.
        name = IMPORTED_MAIN if module.is_main else str(module.name)
        loaded = importlib.util.module_from_spec(spec) if spec and is_found else ModuleType(name)
        loaded.__name__, loaded.__file__ = name, module.file
        sys.modules.update(dict.fromkeys((name, MAIN) if module.is_main else (name,), loaded))
        SourceFileLoader(name, module.file).exec_module(loaded)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        raise _Refused(f"importing {module.file} raised {type(error).__name__}: {error}") from None


def _prepared(call: Step) -> partial[Any]:
    name = call.attributes[attr.FUNCTION]
    if (function := definitions.decorated.get(name)) is None:
        raise _Refused(f"importing its module does not put @rt.episode on {name}. Was it renamed or moved?")
    given = {
        argument: _rebuilt(f"its argument {argument}", value)
        for argument, value in call.content.get("input", {}).items()
    }
    signature = Signature(function)
    positional = [_owner(call.content["owner"])] if signature.is_method and "owner" in call.content else []
    for parameter in signature.positional[len(positional) :]:
        if parameter not in given:
            break
        positional.append(given.pop(parameter))
    else:
        if inspect.Parameter.VAR_POSITIONAL in signature.variadic:
            positional += given.pop(signature.rest, ())
    return partial(function, *positional, **given)


def _rebuilt(what: str, value: Json) -> Any:
    try:
        return rebuild(value)
    except NotRebuiltError as error:
        raise _Refused(f"{what} {error}") from None


def _owner(recorded: Json) -> object:
    try:
        kind = loaded_class(recorded["class"], object)
    except NotRebuiltError:
        raise _Refused(f"importing its module does not define the class {recorded['class']}") from None
    if recorded.get("is_class"):
        return kind
    fields = {name: _rebuilt(f"its object's {name}", value) for name, value in recorded["fields"].items()}
    try:
        if "missing" in recorded:
            owner = kind(**{name: fields[name] for name in recorded["parameters"]})
        else:
            owner = kind.model_construct() if hasattr(kind, "model_construct") else kind.__new__(kind)
        for name, value in fields.items():
            object.__setattr__(owner, name, value)
    except Exception as error:
        raise _Refused(f"making its {kind.__name__} raised {type(error).__name__}: {error}") from None
    if absent := [name for name in recorded.get("missing", ()) if not hasattr(owner, name)]:
        raise _Refused(
            f"its object's {', '.join(absent)} was not recorded, and the constructor does not set it"
        )
    return owner


def _call_in_turn(calls: Sequence[partial[Any]], session: Session) -> None:
    stops_at_a_pass = not any(_passed(steps) for steps in _calls_before_the_last(session.origin))
    # One event loop for all the calls, since an async client is bound to the first that uses it.
    with asyncio.Runner() as loop:
        for call in calls:
            # What the episode raises is recorded, and the session compares it.
            with suppress(Exception, SystemExit):
                result = call()
                if inspect.iscoroutine(result) or inspect.isasyncgen(result):
                    loop.run(result if inspect.iscoroutine(result) else _drain(result))
                elif inspect.isgenerator(result):
                    list(result)
            target = session.target
            if target.divergence or (
                target.spends and stops_at_a_pass and _passed(target.history.steps.values())
            ):
                return


async def _drain(items: AsyncIterator[object]) -> None:
    async for _ in items:
        pass


def _calls_before_the_last(episode: Episode) -> list[list[Step]]:
    tree = Tree(episode.steps)
    return [tree.descendants(call) for call in calls_of(episode)[:-1]]


def _passed(steps: Collection[Step]) -> bool:
    """By the last review or, where there is none, the last outcome."""
    for key in (attr.PASSED, attr.CORRECT):
        if said := [step.attributes[key] for step in steps if key in step.attributes]:
            return bool(said[-1])
    return False

"""Whether an episode's function can be called without its script, and what has to be imported for that.

Nothing of the user's is imported or run here. `calling.py` does that, in a process of its own.
"""

from collections.abc import Iterator
from pathlib import Path

from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.values import OPAQUE, TYPE, Json, strings_in
from reflectrace.journal.launch import Launch, Module
from reflectrace.model import Episode, Step
from reflectrace.recorded.rebuild import NotRebuiltError, rebuild
from reflectrace.rerun.plan import Change
from reflectrace.rerun.top_level import TopLevel


class NotAloneError(ReflectraceError):
    @classmethod
    def of(cls, episode: Episode, reason: str) -> "NotAloneError":
        return cls(f"Episode {episode.id[:8]} cannot be run alone: {reason}.")


def calls_of(episode: Episode) -> list[Step]:
    """The calls of the episode's function in their order: several for a series."""
    return sorted((step for step in episode.steps if step.role == "episode"), key=lambda step: step.start_ns)


def modules_to_import(episode: Episode, launch: Launch | None, change: Change | None) -> list[Module]:
    """Raises `NotAloneError`. Every module comes from `launch`: the episode's own steps may be from elsewhere."""
    if launch is None:
        raise NotAloneError.of(
            episode,
            "this store has no saved command for it, and a trace never chooses what is imported."
            " None is kept for a notebook, a command with a secret, an imported episode or a store that was moved",
        )
    if launch.functions is None:
        raise NotAloneError.of(episode, "an earlier release recorded it, and did not note its function")
    calls = calls_of(episode)
    for call in calls:
        if reason := _why_not_called(call, launch):
            raise NotAloneError.of(episode, reason)
    if change is not None and _later_calls_depend_on_earlier(episode, change):
        raise NotAloneError.of(
            episode,
            "the later calls of this series were given other text than the earlier ones, which may have come from"
            " their results. A fork would change those results, and only the script can pass them on",
        )
    functions = {name: launch.functions[name] for name in (call.attributes[attr.FUNCTION] for call in calls)}
    for name, module in functions.items():
        if reason := _why_not_imported(module, name):
            raise NotAloneError.of(episode, reason)
    # The script may load settings or define an argument's class, so it goes first where that is safe.
    main = launch.main
    is_safe = main is not None and not any(_why_not_imported(main, name) for name in functions)
    return list(dict.fromkeys([*([main] if main and is_safe else []), *functions.values()]))


def _why_not_called(call: Step, launch: Launch) -> str | None:
    name = call.attributes.get(attr.FUNCTION)
    if attr.AUTOMATIC in call.attributes:
        return "its requests were grouped by task, and no function stands for it. Put @rt.episode on one"
    if name is None:
        return "it is a `with` block, which cannot be called. Put @rt.episode on a function"
    if name not in (launch.functions or ()):
        return (
            f"importing a module would not give {name}, since @rt.episode was put on it inside a function"
            " or outside any file. Decorate it at the top level of a module"
        )
    if attr.ABANDONED in call.attributes:
        return f"its caller did not read {name} to the end, and only that caller knows where to stop"
    for argument, value in call.content.get("input", {}).items():
        if problem := next(_problems_in(value), None):
            return f"its argument {argument} {problem}"
    return _why_no_owner(owner) if (owner := call.content.get("owner")) else None


def _problems_in(value: Json) -> Iterator[str]:
    """What keeps a value from being rebuilt, as far as that shows while the user's classes are not loaded."""
    if isinstance(value, str) or (isinstance(value, dict) and value.get(TYPE) in (OPAQUE, "dict:any")):
        try:
            rebuild(value)
        except NotRebuiltError as error:
            yield str(error)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _problems_in(item)


def _why_no_owner(owner: Json) -> str | None:
    what = f"it is a method of a {owner['class'].rpartition(':')[2]}"
    if owner.get("is_class"):
        return None
    if "fields" not in owner:
        return f"{what}, which held too much to be recorded"
    if unknown := [name for name in owner.get("parameters", ()) if name not in owner["fields"]]:
        needs = "unknown arguments" if "*" in unknown else ", ".join(unknown)
        return (
            f"{what}, whose {', '.join(owner['missing'])} could not be recorded."
            f" Its constructor cannot make it again without {needs}"
        )
    return None


def _later_calls_depend_on_earlier(episode: Episode, change: Change) -> bool:
    """Numbers may differ, since a caller counts its trials."""
    cut_ns = next(step.start_ns for step in episode.steps if step.id == change.at)
    earlier: set[str] = set()
    later: set[str] = set()
    for call in calls_of(episode):
        given = strings_in([call.content.get("input"), call.content.get("owner")])
        (earlier if call.start_ns <= cut_ns else later).update(given)
    return not later <= earlier


def _why_not_imported(module: Module, function: str) -> str | None:
    try:
        source = TopLevel(Path(module.file))
    except (OSError, SyntaxError, ValueError) as error:
        return f"{module.file} cannot be read: {getattr(error, 'strerror', None) or error}"
    file, guard = Path(module.file).name, '`if __name__ == "__main__":`'
    # For a method, its class.
    name = function.partition(":")[2].partition("#")[0].partition(".")[0]
    is_method = "." in function.partition(":")[2]
    if module.is_main and not source.has_guard:
        return f"{file} has no {guard} guard, so importing it would run all of it"
    if not is_method and (line := source.line_that_runs(name)):
        return f"importing {file} would run {name}, from line {line}. Move that under {guard}"
    if module.is_main and not function.startswith("__main__:"):
        return None
    if source.defines_only_as_main(name):
        return f"{file} defines or decorates {name} under {guard}. Move that above it"
    if missing := source.missing_on_import(name):
        return f"{name} uses {', '.join(missing)}, which {file} sets only under {guard}. Move that above it"
    return None

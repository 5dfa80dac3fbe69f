"""The options that say what a fork does differently."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from reflectrace.cli.options import with_options

_PAIR = "OLD NEW"


class CommandWithPairs(TyperCommand):
    """Typer has no type for an option that is repeatable and takes two values, although its parser can read one."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for option in self.params:
            if option.metavar == _PAIR:
                option.nargs = 2


def _change(name: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    return typer.Option(f"--{name}", metavar=metavar, help=help, rich_help_panel="Changes", **more)


def _changes(
    add_instruction: Annotated[
        str | None, _change("add-instruction", "Add this to the system prompt.", "TEXT")
    ] = None,
    replace: Annotated[
        list[str] | None,
        _change("replace", "Replace this text in prompts. Repeatable.", _PAIR, parser=lambda given: given),
    ] = None,
    to: Annotated[
        str, _change("to", "Whose prompts those two change: generate, critique or reflect.", "KIND")
    ] = "generate",
    output: Annotated[
        str | None, _change("output", "That step's output: text, or JSON for its fields.", "TEXT")
    ] = None,
    model: Annotated[str | None, _change("model", "Ask this model from there on.", "NAME")] = None,
    drop_reflection: Annotated[
        bool, _change("drop-reflection", "Empty the reflection at or before there.")
    ] = False,
    drop_lesson: Annotated[
        str | None, _change("drop-lesson", "Leave out this lesson, by id or text.", "LESSON")
    ] = None,
    add_lesson: Annotated[
        str | None, _change("add-lesson", "Add this lesson to what memory gives.", "TEXT")
    ] = None,
    write_memory: Annotated[
        bool, typer.Option("--write-memory", help="Read and write the real memory.")
    ] = False,
) -> dict[str, Any]:
    return {
        "add_instruction": add_instruction,
        "replace": replace or (),
        "to": to,
        "output": output,
        "model": model,
        "drop_reflection": drop_reflection,
        "drop_lesson": drop_lesson,
        "add_lesson": add_lesson,
        "write_memory": write_memory,
    }


# The command gets `changes`: the keywords of `change_for`, other than `at`.
with_changes = with_options("changes", _changes)

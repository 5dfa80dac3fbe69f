"""The options that say what a fork does differently."""

from typing import Annotated, Any

import typer

from reflectrace.cli.command import PAIR
from reflectrace.cli.options import with_options


def _change(name: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    return typer.Option(f"--{name}", metavar=metavar, help=help, rich_help_panel="What to change", **more)


def _changes(
    add_instruction: Annotated[
        str | None, _change("add-instruction", "Add this text to the system prompt.", "TEXT")
    ] = None,
    replace: Annotated[
        list[str] | None,
        _change("replace", "Replace OLD with NEW in prompts. Repeatable.", PAIR, parser=lambda given: given),
    ] = None,
    to: Annotated[
        str,
        _change("to", "Whose prompts the two options above change: generate, critique or reflect.", "KIND"),
    ] = "generate",
    output: Annotated[
        str | None,
        _change("output", "Make the step at --at return this: text, or JSON for its fields.", "TEXT"),
    ] = None,
    model: Annotated[str | None, _change("model", "Ask this model from the fork on.", "NAME")] = None,
    drop_reflection: Annotated[
        bool, _change("drop-reflection", "Leave out the last reflection up to the fork.")
    ] = False,
    drop_lesson: Annotated[
        str | None, _change("drop-lesson", "Leave out this lesson, given by its id or text.", "LESSON")
    ] = None,
    add_lesson: Annotated[
        str | None, _change("add-lesson", "Add this lesson to what the agent reads from memory.", "TEXT")
    ] = None,
    write_memory: Annotated[
        bool, _change("write-memory", "Read and write the agent's real memory, and not a copy.")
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

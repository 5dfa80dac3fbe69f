"""Tell what a tool call does. Every agent names its tools anew, so the arguments count for more than the name."""

import re
import shlex

from reflectrace.analysis.loop.inference.coding.actions import Action
from reflectrace.analysis.loop.inference.coding.commands import command_actions, patched_files
from reflectrace.core.values import Json, first, strings_in, text_of

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FILE_NAME = re.compile(r"[\w./\\:~-]{0,300}\w\.[a-zA-Z]\w{0,4}")

# Words in the names of arguments.
_PATH = {"path", "filepath", "file", "filename"}
_OLD = {"old", "search", "find", "before", "original"}
_NEW = {"new", "replace", "replacement", "after", "updated"}
_CODE = {"code", "source", "src", "solution", "program", "implementation"}
_BODY = {"content", "contents", "text", "body", "data", *_CODE}
_COMMAND = {"command", "commands", "cmd", "cmdline", "argv"}

# Words in the names of tools.
_SHELLS = {"bash", "sh", "shell", "terminal", "powershell"}
_EDITS = {"edit", "editor", "replace", "patch", "insert", "append", "modify", "update"}
_WRITES = {"write", "create", "save"}
_READS = {
    "read",
    "view",
    "open",
    "cat",
    "show",
    "get",
    "list",
    "ls",
    "search",
    "grep",
    "find",
    "glob",
    "fetch",
}
_REMOVES = {"delete", "remove", "rm"}
_RUNS = {"run", "execute", "exec", "python", "ipython"}
_CHECKS = {"test", "tests", "pytest", "lint", "linter", "compile", "build", "typecheck", "check", "checks"}
_CHECKS |= {"verify", "validate"}


def actions_of(tool: str, arguments: Json) -> tuple[list[Action], str]:
    """What a call does, and the call as a person would read it."""
    words = _words(tool)
    path = _path(arguments)
    command = _argument(arguments, _COMMAND)
    if words & _SHELLS:
        command = command or next(iter(strings_in(arguments)), None)
    elif words & _RUNS and isinstance(arguments, str):
        command = arguments
    # An editor may take its operation as a `command`.
    if command and not (path and (words & _EDITS or str(command).isidentifier())):
        line = _command_line(command)
        return list(command_actions(line)), line
    if command in ("view", "read") or (words & _READS and not words & (_EDITS | _WRITES | _RUNS)):
        return [Action("view", path)] if path else [], tool
    if words & _REMOVES and path and len(list(strings_in(arguments))) == 1:
        return [Action("remove", path)], tool
    return _edit(words, path, arguments) or _check(tool, words, path, arguments)


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORDS.findall(name)}


def _argument(arguments: Json, names: set[str], besides: str = "") -> Json:
    items = arguments.items() if isinstance(arguments, dict) else ()
    return next(
        (value for key, value in items if _words(key) & names and not (besides and value == besides)), None
    )


def _path(arguments: Json) -> str:
    items = arguments.items() if isinstance(arguments, dict) else ()
    texts = [(_words(key), value) for key, value in items if isinstance(value, str) and "\n" not in value]
    named = (value for words, value in texts if words & _PATH and (words & {"path"} or not words & _BODY))
    others = (value for words, value in texts if not words & (_OLD | _NEW | _BODY | _COMMAND))
    return next(named, "") or next(filter(_FILE_NAME.fullmatch, others), "")


def _command_line(command: Json) -> str:
    if not isinstance(command, list):
        return str(command)
    # A list is either the words of one command, or several commands.
    parts = [str(part) for part in command]
    return "\n".join(parts) if " " in parts[0] else shlex.join(parts)


def _edit(words: set[str], path: str, arguments: Json) -> tuple[list[Action], str] | None:
    old, new, body = (_argument(arguments, names, path) for names in (_OLD, _NEW, _BODY))
    # Without a file, `update_booking` or `create_ticket` is other work. A bare `edit` changes the open file.
    is_on_code = bool(words & _EDITS) and words <= _EDITS | {"apply", "file", "code", "str"}
    if isinstance(old, str) and isinstance(new, str) and (path or is_on_code):
        lines = [*(f"- {line}" for line in old.splitlines()), *(f"+ {line}" for line in new.splitlines())]
        return [Action("change", path, new)], "\n".join([f"edit {path}".strip(), *lines])
    operation = first(arguments, "command")
    values = arguments.values() if isinstance(arguments, dict) else [arguments]
    text = "\n".join(text_of(value) or "" for value in values if value not in (path, operation))
    if not path and (patched := list(patched_files(text))):
        return patched, text
    is_partial = bool(words & _EDITS or _argument(arguments, {"line", "patch", "diff", "edits"}))
    is_whole = operation == "create" or (not is_partial and (isinstance(body, str) or words & _WRITES))
    if path and is_whole:
        source = body if isinstance(body, str) else text
        return [Action("write", path, source)], f"write {path}\n{source}"
    if (path and (is_partial or "\n" in text.strip())) or is_on_code:
        return [Action("change", path, text)], f"{f'edit {path}'.strip()}\n{text}"
    if words & (_EDITS | _WRITES) and words & _CODE:
        return [Action("change", source=text)], text
    return None


def _check(tool: str, words: set[str], path: str, arguments: Json) -> tuple[list[Action], str]:
    # `run_unit_tests` and `check_code` are checks by their names. `check_inventory` is not.
    is_check = bool(words & _CHECKS and (words & _RUNS or words <= _CHECKS | _CODE))
    code = _argument(arguments, _CODE, path)
    if isinstance(code, str) and words & _RUNS and not is_check:
        return [Action("evaluate", source=code)], code
    if isinstance(code, str) and (is_check or "\n" in code):
        # The tool is given the whole program, so one call is both the edit and its check.
        return [Action("change", source=code), Action("test" if is_check else "unknown", tool)], code
    shown = " ".join([tool, *strings_in(arguments)])
    if path and words & _RUNS and not is_check:
        return [Action("run", path)], shown
    return [Action("test" if is_check else "unknown", shown)], shown

"""Tell what a tool call does: change a file, run a check, or neither. Tools are known by words in their names."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from reflectrace.analysis.loop.inference.coding.shell import Program, programs_in
from reflectrace.core.values import Json, first, strings_in, text_of

Verb = Literal[
    "view",
    "write",  # a whole file
    "change",  # a part of a file
    "remove",
    "revert",
    "stash",
    "unstash",
    "test",  # a test runner, compiler or linter
    "run",  # a script
    "evaluate",  # code that is given in the command
]


@dataclass(frozen=True, slots=True)
class Action:
    verb: Verb
    # A file, or for `test` the command. Empty where it is not known.
    target: str = ""
    # What is written or evaluated.
    source: str = ""
    is_piped: bool = False


_PATH_KEYS = (
    "path",
    "file_path",
    "filePath",
    "filename",
    "file_name",
    "file",
    "target_file",
    "absolute_path",
)
_WHOLE_KEYS = ("file_text", "content", "contents", "code", "text")
_OLD_KEYS = ("old_str", "old_string", "oldString", "old_text", "old", "search")
_NEW_KEYS = ("new_str", "new_string", "newString", "new_text", "new", "replace")
_WORDS = re.compile(r"[A-Z]?[a-z]+")
_SHELL_WORDS = {"bash", "sh", "shell", "terminal", "cmd", "command", "exec", "execute", "run", "powershell"}
_EDIT_WORDS = {"edit", "editor", "replace", "patch", "diff", "insert", "append", "modify", "update"}
_WRITE_WORDS = {"write", "create", "save"}
_CHECK_WORDS = {"test", "tests", "pytest", "lint", "linter", "compile", "build", "typecheck", "checks"}
_RUN_WORDS = {"run", "execute", "exec", "python", "ipython"}
_PATCHED_FILE = re.compile(r"^(?:\*\*\* (Add|Update|Delete) File: |\+\+\+ (?:b/)?)(\S+)", re.MULTILINE)

_INTERPRETER = re.compile(
    r"python[\d.]*|py|pypy3?|node|ts-node|tsx|deno|bun|ruby|php|perl|Rscript|java|(?:ba|z)?sh"
)
_CHECKER = re.compile(
    r"py\.?test|unittest|nosetests|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|run_?tests?(?:\.\w+)?"
    r"|mypy|pyright|flake8|pylint|eslint|tsc|py_compile|doctest|gcc|g\+\+|clang|javac|rustc"
)
_BUILD_TOOL = re.compile(
    r"npm|yarn|pnpm|bun|deno|cargo|go|make|mvnw?|gradlew?|dotnet|swift|mix|rake|ruff|bazel"
)
_BUILD_CHECK = re.compile(r"(?:tests?|check|build|lint|vet|clippy|verify|compile|typecheck)\b")
_IN_PLACE = re.compile(r"-[a-zA-Z]{0,3}i|--in-place")
# Programs whose output, sent to a file, is that file's text and not a log.
_PRINTERS = {"cat", "echo", "printf", "sed", "awk", "head", "tail"}


def actions_of(tool: str, arguments: Json) -> tuple[list[Action], str]:
    """What a call does, and the call as a person would read it."""
    words = {word.lower() for word in _WORDS.findall(tool)}
    path = text_of(first(arguments, *_PATH_KEYS)) or ""
    command = arguments if isinstance(arguments, str) else first(arguments, "command", "cmd", "commands")
    if words & (_EDIT_WORDS | _WRITE_WORDS):
        return _file_tool(tool, words, path, arguments)
    if words & _CHECK_WORDS and (words & _RUN_WORDS or words <= _CHECK_WORDS):
        shown = " ".join([tool, *strings_in(arguments)])
        return [Action("test", shown)], shown
    if words & _SHELL_WORDS and command:
        line = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
        return list(_shell(line)), line
    if words & _RUN_WORDS and isinstance(code := first(arguments, "code"), str):
        return [Action("evaluate", source=code)], code
    return [Action("run" if words & _RUN_WORDS else "view", path)] if path else [], f"{tool} {path}"


def _file_tool(tool: str, words: set[str], path: str, arguments: Json) -> tuple[list[Action], str]:
    operation = first(arguments, "command")
    if operation in ("view", "undo_edit"):
        return [Action("view" if operation == "view" else "change", path)], f"{operation} {path}"
    old, new, whole = (text_of(first(arguments, *keys)) for keys in (_OLD_KEYS, _NEW_KEYS, _WHOLE_KEYS))
    if old is not None and new is not None:
        lines = [*(f"- {line}" for line in old.splitlines()), *(f"+ {line}" for line in new.splitlines())]
        return [Action("change", path, new)], "\n".join([f"edit {path}".strip(), *lines])
    if path and (operation == "create" or words & _WRITE_WORDS):
        return [Action("write", path, whole or "")], f"write {path}\n{whole or ''}"
    values = arguments.values() if isinstance(arguments, dict) else [arguments]
    text = "\n".join(text_of(value) or "" for value in values if value not in (path, operation))
    if not path and (patched := list(_patch(text))):
        return patched, text
    # Without a file, `update_booking` or `create_ticket` is other work. A bare `edit` changes the open file.
    if path or words <= _EDIT_WORDS | {"apply", "file", "code"}:
        return [Action("change", path, text)], f"{f'edit {path}'.strip()}\n{text}"
    if words & {"code", "solution"}:
        return [Action("change", source=text)], text
    return [], tool


def _patch(text: str) -> Iterator[Action]:
    for operation, path in _PATCHED_FILE.findall(text):
        yield Action("write" if operation == "Add" else "remove" if operation == "Delete" else "change", path)


def _shell(command: str, *, is_nested: bool = False) -> Iterator[Action]:
    # SWE-agent's `edit` is followed by lines of code, which are no commands.
    if command.split(None, 1)[:1] in (["edit"], ["insert"]):
        yield Action("change", source=command)
        return
    for program in programs_in(command):
        options = program.words[1:-1]
        if program.name in ("bash", "sh", "zsh") and options[-1:] in (["-c"], ["-lc"]) and not is_nested:
            yield from _shell(program.words[-1], is_nested=True)
        else:
            yield from _file_commands(program) or _checks(program) or _views(program)


def _file_commands(program: Program) -> list[Action]:
    name, operands = program.name, program.operands
    if name in _PRINTERS and program.writes_to:
        return [Action("change" if program.appends else "write", program.writes_to, program.given)]
    if name == "tee" and operands and program.given:
        return [Action("change" if "-a" in program.words else "write", operands[0], program.given)]
    if name in ("sed", "perl") and operands and any(map(_IN_PLACE.match, program.words[1:])):
        return [Action("change", operands[-1])]
    if name in ("patch", "apply_patch", "applypatch") or program.words[:2] == ["git", "apply"]:
        return list(_patch("\n".join([program.given, *operands]))) or [Action("change", "a patch")]
    if name in ("cp", "mv") and len(operands) == 2 and PurePosixPath(operands[1]).suffix:
        return [Action("write", operands[1])]
    if name in ("create", "touch"):
        return [Action("write", path) for path in operands]
    if name == "str_replace_editor" and len(operands) > 1 and operands[0] != "view":
        return [Action("write" if operands[0] == "create" else "change", operands[1], operands[-1])]
    if name == "rm":
        return [Action("remove", path) for path in operands]
    if name == "git" and operands[:1] == ["stash"] and operands[1:2] not in (["list"], ["show"], ["drop"]):
        return [Action("unstash" if operands[1:2] in (["pop"], ["apply"]) else "stash")]
    if name == "git" and operands[:1] in (["checkout"], ["restore"]) and "-b" not in program.words:
        return [Action("revert", operands[-1])]
    return []


def _checks(program: Program) -> list[Action]:
    name, words, operands = program.name, program.words, program.operands
    if {"--version", "--help", "-h", "--collect-only"} & set(words):
        return []
    is_interpreter = bool(_INTERPRETER.fullmatch(name))
    option = next((word for word in words[1:-1] if word in ("-c", "-e")), None)
    if is_interpreter and option and "-m" not in words:
        return [Action("evaluate", source=words[words.index(option) + 1], is_piped=program.is_piped)]
    if is_interpreter and program.given and not operands:
        return [Action("evaluate", source=program.given, is_piped=program.is_piped)]
    called = [PurePosixPath(word).name for word in (operands if is_interpreter else [name, *operands])]
    is_local = is_interpreter or "/" in words[0] or name == "django-admin"
    if (
        (called and _CHECKER.fullmatch(called[0]))
        or (is_local and "test" in called[:2])
        or (_BUILD_TOOL.fullmatch(name) and any(map(_BUILD_CHECK.match, operands[:2])))
        or words == ["make"]
    ):
        return [Action("test", " ".join(words), is_piped=program.is_piped)]
    if is_interpreter and operands and operands[0] not in ("pip", "venv"):
        return [Action("run", operands[0], is_piped=program.is_piped)]
    if name in ("go", "cargo") and operands[:1] == ["run"]:
        return [Action("run", operands[-1], is_piped=program.is_piped)]
    return [Action("run", words[0], is_piped=program.is_piped)] if words[0].startswith("./") else []


def _views(program: Program) -> list[Action]:
    reads = program.name in ("cat", "sed", "head", "tail", "nl", "grep", "rg", "open", "str_replace_editor")
    return [Action("view", word) for word in program.operands if reads and PurePosixPath(word).suffix]

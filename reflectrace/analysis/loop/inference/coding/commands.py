"""Tell what a shell command does: change a file, run a check, or neither."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from reflectrace.analysis.loop.inference.coding.actions import Action
from reflectrace.analysis.loop.inference.coding.shell import Program, programs_in

_PATCHED_FILE = re.compile(r"^(?:\*\*\* (Add|Update|Delete) File: |\+\+\+ (?:b/)?)(\S+)", re.MULTILINE)
_INTERPRETER = re.compile(
    r"python[\d.]*|py|pypy3?|node|ts-node|tsx|deno|bun|ruby|php|perl|Rscript|java|(?:ba|z)?sh"
)
_CHECKER = re.compile(
    r"py\.?test|unittest|nosetests|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|run_?tests?(?:\.\w+)?"
    r"|mypy|pyright|flake8|pylint|eslint|tsc|py_compile|doctest|gcc|g\+\+|clang|javac|rustc"
)
# What a build tool is asked for, as in `cargo test` or `npm run lint`.
_CHECK_TARGET = re.compile(
    r"(?:tests?|check|build|lint|vet|clippy|verify|validate|compile|typecheck)(?::\S+)?"
)
_ASKS_ABOUT = {"--version", "--help", "-h", "--collect-only"}
_IN_PLACE = re.compile(r"-[a-zA-Z]{0,3}i|--in-place")
# Programs whose output, sent to a file, is that file's text and not a log.
_PRINTERS = {"cat", "echo", "printf", "sed", "awk", "head", "tail"}
_READERS = {"cat", "sed", "head", "tail", "nl", "grep", "rg", "open", "str_replace_editor"}
# These may fail, and may print a test's words, but are no check.
_UTILITY = re.compile(
    r"cd|ls|pwd|find|fd|tree|echo|printf|awk|cut|sort|uniq|wc|tr|tee|xargs|less|more|[ef]grep|ag|diff|cmp|file|stat"
    r"|which|test|\[+|true|false|exit|set|export|source|\.|sleep|kill|ps|mkdir|rmdir|cp|mv|ln|chmod|git|pip[\d.]*"
    r"|apt(?:-get)?|brew|conda|if|for|while|else|fi|done|\}|goto|scroll_\w+|search_\w+|find_file|submit"
)


def patched_files(text: str) -> Iterator[Action]:
    for operation, path in _PATCHED_FILE.findall(text):
        yield Action("write" if operation == "Add" else "remove" if operation == "Delete" else "change", path)


def command_actions(command: str, *, is_nested: bool = False) -> Iterator[Action]:
    # SWE-agent's `edit` is followed by lines of code, which are no commands.
    if command.split(None, 1)[:1] in (["edit"], ["insert"]):
        yield Action("change", source=command)
        return
    for program in programs_in(command):
        options = program.words[1:-1]
        if program.name in ("bash", "sh", "zsh") and options[-1:] in (["-c"], ["-lc"]) and not is_nested:
            yield from command_actions(program.words[-1], is_nested=True)
        else:
            yield from _file_commands(program) or _checks(program) or _others(program)


def _file_commands(program: Program) -> list[Action]:
    name, operands = program.name, program.operands
    if name in _PRINTERS and program.writes_to:
        return [Action("change" if program.appends else "write", program.writes_to, program.given)]
    if name == "tee" and operands and program.given:
        return [Action("change" if "-a" in program.words else "write", operands[0], program.given)]
    if name in ("sed", "perl") and operands and any(map(_IN_PLACE.match, program.words[1:])):
        return [Action("change", operands[-1])]
    if name in ("patch", "apply_patch", "applypatch") or program.words[:2] == ["git", "apply"]:
        return list(patched_files("\n".join([program.given, *operands]))) or [Action("change", "a patch")]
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
    if _ASKS_ABOUT & set(words):
        return []
    is_interpreter = bool(_INTERPRETER.fullmatch(name))
    option = next((word for word in words[1:-1] if word in ("-c", "-e")), None)
    if is_interpreter and option and "-m" not in words:
        return [Action("evaluate", source=words[words.index(option) + 1], is_piped=program.is_piped)]
    if is_interpreter and program.given and not operands:
        return [Action("evaluate", source=program.given, is_piped=program.is_piped)]
    called = [PurePosixPath(word).name for word in (operands if is_interpreter else [name, *operands])]
    is_build_tool = not (name in _READERS or _UTILITY.fullmatch(name) or "install" in operands)
    if (
        (called and _CHECKER.fullmatch(called[0]))
        or ((is_interpreter or "/" in words[0]) and "test" in called[:2])
        or (is_build_tool and any(map(_CHECK_TARGET.fullmatch, operands[:2])))
        or words == ["make"]
    ):
        return [Action("test", " ".join(words), is_piped=program.is_piped)]
    if is_interpreter and operands and operands[0] not in ("pip", "venv"):
        return [Action("run", operands[0], is_piped=program.is_piped)]
    if name in ("go", "cargo") and operands[:1] == ["run"]:
        return [Action("run", operands[-1], is_piped=program.is_piped)]
    return [Action("run", words[0], is_piped=program.is_piped)] if words[0].startswith("./") else []


def _others(program: Program) -> list[Action]:
    if program.name in _READERS:
        return [Action("view", word) for word in program.operands if PurePosixPath(word).suffix]
    if _UTILITY.fullmatch(program.name) or {"install", "add", *_ASKS_ABOUT} & set(program.words):
        return []
    return [Action("unknown", " ".join(program.words), is_piped=program.is_piped)]

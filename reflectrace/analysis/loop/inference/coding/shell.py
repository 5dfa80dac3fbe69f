"""Split a shell command into the programs that it runs. Nothing is executed or expanded."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

_HEREDOC = re.compile(r"(?<!<)<<-?[ \t]*\\?(['\"]?)([A-Za-z_]\w*)\1")
_OPERATOR_CHARACTERS = "();<>|&\n"
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# These run the program that is named after them, and after their own options.
_LAUNCHERS = {"sudo", "time", "timeout", "env", "nice", "xvfb-run", "npx", "bunx", "uvx", "do", "then", "{"}
_PROJECT_LAUNCHERS = {"uv", "poetry", "pipenv", "pdm", "hatch", "conda", "bundle", "coverage"}
# `shlex` reads about a megabyte a second. What a longer command does shows at its start.
_LONGEST_COMMAND = 50_000


@dataclass(slots=True)
class Program:
    words: list[str] = field(default_factory=list)
    # The file that its output goes to, and whether it is appended.
    writes_to: str | None = None
    appends: bool = False
    # The text of its here-document.
    given: str = ""
    # Its output goes to another program, whose exit code hides its own.
    is_piped: bool = False

    @property
    def name(self) -> str:
        return PurePosixPath(self.words[0]).name.removesuffix(".exe") if self.words else ""

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if not word.startswith("-")]


def programs_in(command: str) -> list[Program]:
    text, documents = _without_heredocs(command)
    programs = [Program()]
    tokens = _tokens(text[:_LONGEST_COMMAND])
    for token in tokens:
        program = programs[-1]
        if not token or token.strip(_OPERATOR_CHARACTERS):
            program.words.append(token)
        elif token.startswith("<"):
            next(tokens, None)
            if token == "<<":
                program.given = next(documents, "")
        elif ">" in token:
            target = next(tokens, "")
            stream = program.words.pop() if program.words[-1:] in (["1"], ["2"]) else "1"
            if stream == "1" and "&" not in token and not target.startswith("/dev/"):
                program.writes_to, program.appends = target, token == ">>"
        else:
            program.is_piped = token.strip() == "|"
            programs.append(Program(given=program.given if program.is_piped else ""))
    for program in programs:
        program.words = _without_launchers(program.words)
    return [program for program in programs if program.words]


def _without_heredocs(command: str) -> tuple[str, Iterator[str]]:
    kept, documents = [], []
    lines = iter(command.splitlines())
    for line in lines:
        if line.lstrip().startswith("#"):
            continue
        kept.append(line)
        for _, delimiter in _HEREDOC.findall(line):
            body = []
            for inside in lines:
                if inside.strip() == delimiter:
                    break
                body.append(inside)
            documents.append("\n".join(body))
    return "\n".join(kept).replace("\\\n", " "), iter(documents)


def _tokens(text: str) -> Iterator[str]:
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_OPERATOR_CHARACTERS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        yield from lexer
    except ValueError:  # A quote is never closed. What came before it is still known.
        return


def _without_launchers(words: list[str]) -> list[str]:
    start = 0
    while start < len(words):
        word = words[start]
        if word in _PROJECT_LAUNCHERS and words[start + 1 : start + 2] in (["run"], ["exec"]):
            start += 2
        elif (
            word in _LAUNCHERS
            or _ASSIGNMENT.match(word)
            or (start and (word.startswith("-") or word[:1].isdigit()))
        ):
            start += 1
        else:
            break
    return words[start:]

"""What a tool call or a command does, as far as the loop is concerned."""

from dataclasses import dataclass
from typing import Literal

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
    "unknown",  # a tool or program that only its results can show to be a check
]


@dataclass(frozen=True, slots=True)
class Action:
    verb: Verb
    # A file, or for `test` and `unknown` the command. Empty where it is not known.
    target: str = ""
    # What is written or evaluated.
    source: str = ""
    is_piped: bool = False


CHECKS = ("test", "run", "evaluate")
EDITS = ("write", "change")

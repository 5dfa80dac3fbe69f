"""The command line in this process, which spares the half second that a new one takes to start."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache

import pytest

from reflectrace.cli import main

# Typer takes 30 ms to build the commands, and a run leaves nothing behind in them.
_built_once = cache(main._command)


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def exit_code_of(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["reflectrace", *map(str, arguments)])
        patch.setattr(main, "_command", _built_once)
        with pytest.raises(SystemExit) as stopped:
            main.main()
    return stopped.value.code or 0


def run_command(*arguments):
    """For where the fixture `cli` is out of reach."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        return Ran(exit_code_of(*arguments), out.getvalue(), err.getvalue())

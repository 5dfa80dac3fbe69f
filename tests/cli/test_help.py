import ast
import re
import shlex

import pytest
import typer

from reflectrace.cli.main import app
from tests.support.paths import ROOT

MAIN = typer.main.get_command(app)
# Two spaces or more part an example from the words that explain it.
EXAMPLES = [
    example
    for command in (MAIN, *MAIN.commands.values())
    for example in re.findall(r"(?m)^ *reflectrace (\S.*?)(?:  .*)?$", command.help)
]


@pytest.mark.parametrize("name", MAIN.commands)
def test_help_shows_no_python_types(name, cli):
    shown = cli(name, "--help")
    assert shown.code == 0
    assert f"Usage: reflectrace {name} [OPTIONS]" in shown.out
    assert re.findall(r"<.*>|\{.*\}", shown.out) == []


def test_help_starts_with_the_way_through(cli):
    before_options = cli("--help").out.partition("Options")[0]
    assert re.findall(r"(?m)^ reflectrace (\w*)", before_options) == ["run", "", "why", "trial"]


def test_every_example_parses():
    names = set()
    for name, *arguments in map(shlex.split, EXAMPLES):
        MAIN.commands[name].make_context(name, arguments)
        names.add(name)
    assert names >= {"run", "list", "show", "diff", "why", "trial", "fork", "replay", "import", "export"}


def test_errors_name_only_flags_that_exist():
    flags = {flag for command in MAIN.commands.values() for option in command.params for flag in option.opts}
    named = set()
    for file in (*ROOT.glob("reflectrace/**/*.py"), *ROOT.glob("exporters/**/*.py")):
        source = file.read_text("utf-8")
        if "raise ReflectraceError" in source and "--" in source:
            for raised in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Raise)):
                named.update(re.findall(r"(?<![\w-])--[a-z][\w-]*", ast.unparse(raised)))
    assert "--store" in named
    assert named - flags == set()

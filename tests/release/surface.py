"""All that a program may rely on, as a list of lines, so that two releases can be compared as sets."""

import dataclasses
import inspect
import os
import re
import subprocess
import sys
from collections.abc import Mapping

import typer

import reflectrace as rt
from reflectrace.cli.main import app
from tests.support.commands import run_command

VIEWS = ("episodes", "attempts", "steps", "lineage", "findings", "lessons")
# Under these keys, the names are the user's own.
_USER_KEYED = {"input", "output", "labels", "scores"}
# A fork starts a process for each run, and the released agent's two SDKs take seconds to import.
_LIGHT_AGENT = """
import os, httpx2, reflectrace as rt

@rt.generate
def write():
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Write a line about rain."}]}
    return httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).text

@rt.episode
def solve():
    for passed in (False, True):
        write(), rt.review(passed=passed)

solve()
"""


def python_surface(store):
    for name in rt.__all__:
        yield from _callable(f"rt.{name}", getattr(rt, name))
    episode = store.episode(store.episodes(verdict="stalled")[0].id)
    with rt.episode() as block:
        advice = rt.should_stop()
    results = {
        "open_store()": store,
        "episode()": episode,
        "episodes()": store.episodes(),
        "report()": store.report(by="variant"),
        "compare()": store.compare("v1", "v2"),
        "lessons()": store.lessons(),
        "sql()": store.sql("SELECT 1"),
        "should_stop()": advice,
        "block": block,
        "fork()": rt.fork(episode.id, model="other"),
    }
    for name, result in results.items():
        yield from _members(name, result)


def _callable(name, function):
    yield name
    if inspect.isclass(function) and issubclass(function, Exception):
        yield from (f"{name} is a {base.__name__}" for base in function.__mro__)
        return
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{name}(#{position} {parameter.name})"
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{name}({parameter.name}=)"
        if isinstance(parameter.default, str | int | tuple):
            yield f"{name}({parameter.name}={parameter.default!r})"


def _members(name, value, depth=0):
    if isinstance(value, Mapping):
        value = list(value.values())
    if type(value) in (list, tuple):
        for item in value:
            yield from _members(f"{name}[]", item, depth)
    elif type(value).__module__.startswith("reflectrace") and depth < 4:
        for member in dir(value):
            if member.startswith("_"):
                continue
            held = getattr(value, member)
            yield f"{name}.{member}"
            if inspect.ismethod(held):
                yield from _callable(f"{name}.{member}", held)
            elif dataclasses.is_dataclass(value) and member not in _STEPS_OF_AN_ATTEMPT * (depth > 0):
                yield from _members(f"{name}.{member}", held, depth + 1)


# These hold the same records as `episode.steps`.
_STEPS_OF_AN_ATTEMPT = ("steps", "draft", "critiques", "reflections", "actions")


def command_surface():
    root = typer.main.get_command(app)
    for name, command in {"": root, **root.commands}.items():
        prefix = f"reflectrace {name}".strip()
        yield prefix
        for option in (one for one in command.params if one.param_type_name == "option"):
            listed = re.search(r"<([\w-]+(?:\|[\w-]+)+)>", option.get_help_record(typer.Context(command))[0])
            for spelling in option.opts:
                yield f"{prefix} {spelling}"
                yield from (
                    f"{prefix} {spelling} {choice}" for choice in (listed[1].split("|") if listed else ())
                )


def view_surface(store):
    for view in VIEWS:
        yield from (f"view {view}.{row[0]} {row[1]}" for row in store.sql(f"SELECT * FROM (DESCRIBE {view})"))


def json_surface(store, recording, scratch):
    stalled = store.episodes(verdict="stalled")[0].id
    agent = ["--", sys.executable, "-c", "from tests.release.agent import solve; solve('rain')"]
    light = ["--", sys.executable, "-c", _LIGHT_AGENT]
    subprocess.run(light[1:], env=os.environ | {"REFLECTRACE_STORE": str(scratch / "light")}, check=True)
    fork = ["fork", "last", "--store", scratch / "light", "--at", "2", "--model", "gpt-4o"]
    commands = [
        ["list"],
        ["show", stalled],
        ["diff", stalled],
        ["report", "--by", "variant"],
        ["compare", "v1", "v2"],
        ["lessons"],
        ["check", "--max-stuck", "1"],
        ["tune"],
        ["status"],
        ["prune", "--all", "--dry-run"],
        ["export", "-o", scratch / "exported.jsonl"],
        ["import", recording],
        ["replay", recording, *agent],
        [*fork, *light],
        [*fork, "--runs", "1", *light],
    ]
    for name, *arguments in commands:
        ran = run_command(name, "--json", *arguments)
        assert ran.code == 0, ran.err
        yield from _keys(f"json {name} ", ran.json)


def _keys(path, value):
    if isinstance(value, list):
        for item in value:
            yield from _keys(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in _USER_KEYED or path.startswith("json diff"):
                yield from _keys(f"{path}.{key}", item)


def whole_surface(recording, scratch):
    with rt.open_store() as store:
        parts = [json_surface(store, recording, scratch), view_surface(store), python_surface(store)]
        return sorted({line for part in (*parts, command_surface()) for line in part})

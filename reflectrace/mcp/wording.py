"""Hints and errors are written for the command line. Here they come to name tools and arguments instead.

Give it our own sentences only: a trace's text must reach the client as it was recorded.
"""

import json
import re
from collections.abc import Iterable

_PHRASES = {
    "`reflectrace list --loose`": "`sql` has them in `steps`, with no episode_id",
    "`reflectrace report --by variant`": 'report(by="variant")',
    "`reflectrace list`": "`list_episodes`",
    "`reflectrace show`": "`show_episode`",
    "`reflectrace lessons`": "the view `lessons` in `sql`",
    "reflectrace diff ID_A ID_B": "diff(episode=ID_A, other=ID_B)",
    "reflectrace diff ID": "diff(episode=ID)",
    "--json has all": "`sql` has all",
    "more are in --json": "more can be found with `sql`",
    "`show --json` has them all": "`diff` has each attempt's",
    "--json lists all": "The view `episodes` in `sql` has, by `origin`, all",
    "The same command goes on": "The same call goes on",
    " --fresh starts anew.": "",
    "For one, use `fork --runs`.": "",
    "with --store": "with --store where the server is started",
}
_PATTERNS = {
    r"`reflectrace show (\w+)`": r'show_episode(episode="\1")',
    r"reflectrace why ([0-9a-f]{6,})": r'why(episode="\1")',
    r"`reflectrace (why|compare)`|(?<=more: )reflectrace (why)": r"`\1\2`",
    r"(?:add the (?:one|command) that runs the agent(?: now)?, as in) `-- python agent.py`": (
        "only recorded commands are run here, so record it again"
    ),
    r"--(by|to|verdict) ([a-z_]+)": r'\1="\2"',
    r"--at (\d+:\w+)": r'at="\1"',
}
_FLAG = re.compile(
    r"(?<![\w-])--(since|finding|search|agent|alone|output|at|runs|replace|model|passed-sample"
    r"|max-cost|(?:add|drop)-(?:lesson|instruction|reflection))(?![\w-])"
)


def for_tools(sentence: str) -> str:
    """What stands in quotation marks is someone else's text, and is kept."""
    parts = re.split(r'("[^"]*")', sentence)
    return "".join(part if index % 2 else _reworded(part) for index, part in enumerate(parts))


def _reworded(sentence: str) -> str:
    for phrase, replacement in _PHRASES.items():
        sentence = sentence.replace(phrase, replacement)
    for pattern, replacement in _PATTERNS.items():
        sentence = re.sub(pattern, replacement, sentence)
    return _FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", sentence)


def as_call(command: str) -> str:
    """A command to copy, as the call that does the same. One that no tool does is left for the user to run."""
    match command.split():
        case ["reflectrace", "list", "--cause", cause]:
            return f'list_episodes(cause="{cause}")'
        case ["reflectrace", "diff", episode, other]:
            return f'diff(episode="{episode}", other="{other}")'
    return command


def trial_call(arguments: Iterable[tuple[str, str | None]]) -> str:
    """The values of a name that comes more than once make a list."""
    values: dict[str, list[str]] = {}
    for name, value in arguments:
        if value:
            values.setdefault(name, []).append(value)
    spelled = (
        f"{name}={json.dumps(given if len(given) > 1 else given[0], ensure_ascii=False)}"
        for name, given in values.items()
    )
    return f"trial({', '.join(spelled)})"

"""The `reflectrace trial` command that tests a cause's change, ready to paste into a shell."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence

from reflectrace.analysis.causes.cause import Cause
from reflectrace.model import STUCK
from reflectrace.render.episode.listing import SHORT_ID
from reflectrace.render.text import safe
from reflectrace.store.selection import Selection

# What quotes do not tame in every shell: fish reads a backslash inside them, and Windows' shells much more.
_UNQUOTABLE = re.compile(r"""["%$`^&|<>!\n\t]""" if os.name == "nt" else r"[\\\n\t]")
NEEDS_COMMAND = "To run it, add the agent's command, as in `-- python agent.py`: this store saved none."


def trial_of_episode(causes: Sequence[Cause], episode_id: str, store: str | None = None) -> str | None:
    """For the likeliest cause that has a change."""
    cause = next((cause for cause in causes if cause.change), None)
    return _command([episode_id[:SHORT_ID]], cause, store) if cause else None


def trial_of_cause(cause: Cause, selection: Selection, store: str | None = None) -> str | None:
    """For the stuck episodes that have the cause, among those that the user selected."""
    words = [
        word for name, value in trial_filters(cause, selection) if value for word in (f"--{name}", value)
    ]
    return _command(words, cause, store) if cause.change else None


def trial_filters(cause: Cause, selection: Selection) -> Iterator[tuple[str, str | None]]:
    yield from (("agent", cause.agent), ("variant", selection.variant), ("task", selection.task))
    for name, value in selection.labels.items():
        yield "label", name if value is None else f"{name}={value}"
    yield from (("finding", kind) for kind in selection.findings)
    # Any of several causes will do, so one more would widen the user's choice.
    is_within = not selection.causes or cause.id in selection.causes
    yield from (("cause", name) for name in ([cause.id] if is_within else selection.causes))
    stuck = [verdict for verdict in selection.verdicts if verdict in (*STUCK, "stuck")]
    yield from (("verdict", verdict) for verdict in stuck or ["stuck"])
    yield "since", selection.since.isoformat(timespec="seconds") if selection.since else None
    yield from (("search", words) for words in selection.search)


def _command(choice: Sequence[str], cause: Cause, store: str | None) -> str | None:
    words = ["reflectrace", "trial", *(["--store", store] if store else []), *choice]
    return shell_line([*words, *as_options(cause.change or {})])


def as_options(values: Mapping[str, object]) -> list[str]:
    return [word for name, value in values.items() for word in (f"--{name.replace('_', '-')}", str(value))]


def shell_line(words: Sequence[str]) -> str | None:
    """None where a word could not be shown, or pasted, as it is."""
    if any(safe(word) != word or _UNQUOTABLE.search(word) for word in words):
        return None
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

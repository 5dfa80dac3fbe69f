"""What the dialog needs to know of a replay, a fork or a trial. Their methods are for worker threads only."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeAlias

from rich.text import Text

from reflectrace.analysis.trials import TrialResult
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.render.trial_command import shell_line
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.interface import EpisodeReader

# By the name of each field, what it holds.
Values: TypeAlias = Mapping[str, str]

NO_COMMAND = """\
The store lacks the command that ran this agent, as for the demo's samples, imports, notebooks and moved stores.
For episodes that can run again, record your agent or the keyless example:
  reflectrace run -- python examples/support/support.py"""

_ABOUT_A_KEY = re.compile(r"api[ _-]?key|credential|authenticat", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Field:
    """A box for text, unless it has `choices` or is a number."""

    name: str
    label: str
    value: str = ""
    placeholder: str = ""
    choices: Sequence[str] = ()
    is_number: bool = False


@dataclass(frozen=True, slots=True)
class Ending:
    said: str
    # The dialog stays open after a failure, so that what was typed is not lost.
    failed: bool = False
    # The two episodes to diff.
    diff: tuple[str, str] | None = None
    trial: TrialResult | None = None
    # The task of each episode that the trial took.
    titles: Mapping[str, Text] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """Ready to start, once. Nothing has run yet."""

    # What it will do, for the user to agree to. A line that starts with `!` is a warning.
    terms: Sequence[str]
    # Equal for two runs if agreeing to one is agreeing to the other: they differ only in what the user typed.
    risk: object
    start: Callable[[], Ending]
    # The share that is done, if that is known, and a sentence.
    progress: Callable[[], tuple[float | None, str]]
    # For any thread.
    stop: Callable[[], None]
    ended: threading.Event = field(default_factory=threading.Event)

    def carry_out(self) -> Ending:
        try:
            return self.start()
        finally:
            self.ended.set()


class Form(Protocol):
    title: str
    fields: Sequence[Field]

    def prepare(self, values: Values) -> Run:
        """Raises `ReflectraceError` for what cannot be run."""

    def command(self, values: Values) -> str:
        """The shell command that does the same."""


def instruction_fields(kinds: Sequence[str], text: str = "", to: str | None = None) -> list[Field]:
    """`kinds` are those of the steps whose prompts could take an instruction."""
    if not kinds:
        return []
    return [
        Field("add_instruction", "Add an instruction", text, "Such as: Quote the failing assertion first."),
        Field("to", "To the prompts of", to or kinds[0], choices=kinds),
    ]


def instruction_of(values: Values) -> dict[str, str]:
    """As keywords of `change_for`."""
    if not (text := values.get("add_instruction", "").strip()):
        return {}
    return {"add_instruction": text} | ({} if values["to"] == "generate" else {"to": values["to"]})


def key_advice(error: str) -> list[str]:
    """A line of advice, if the agent's error speaks of its key."""
    advice = "The agent gets its key from the UI's environment: quit, set it, and start again."
    return [advice] if _ABOUT_A_KEY.search(error) else []


def local(reader: EpisodeReader) -> Reader:
    if not isinstance(reader, Reader):
        raise ReflectraceError(
            "Only a local episode can be run again. Copy it with `reflectrace import --from URL ID`,"
            " where URL is this store's."
        )
    return reader


def command_line(store: Path, words: Sequence[str], agent: Sequence[str] | None = None) -> str:
    """With `--store`, unless the shell would find that store anyway."""
    named = ["--store", str(store)] if location.locate(None) != store else []
    if line := shell_line(["reflectrace", *words, *named, *(["--", *agent] if agent else [])]):
        return line
    raise ReflectraceError("The text has a line break or a sign that not every shell can quote.")

"""The commands that run an episode again, and the way back from such a run. For worker threads only."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reflectrace.analysis.rerunnable import can_fork_at, check_forkable, check_replayable, check_whole
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.model import Episode
from reflectrace.render.text import one_line
from reflectrace.rerun.alone import NotAloneError, modules_to_import
from reflectrace.rerun.applicable import check_applicable
from reflectrace.rerun.plan import Change, change_for
from reflectrace.store.duckdb.reader import Reader
from reflectrace_tui.source import Source

_CHANGES = {
    "--output TEXT": "another output: text, or JSON for its fields",
    "--model NAME": "another model from there on",
    "--drop-reflection": "without the reflection at or before it",
    "--drop-lesson LESSON": "without this lesson",
    "--add-lesson TEXT": "with this lesson too",
    "--runs N": "N changed forks against N unchanged",
}
_ALONE = ("--alone", "only this episode's function, without the rest of its script")
_LIVE = "From there on, model requests and tool calls are live, and may cost money."


@dataclass(frozen=True, slots=True)
class ShellCommand:
    line: str
    notes: Sequence[str]
    # Each option that may be added, and what it does.
    options: Sequence[tuple[str, str]] = ()


def replay_command(source: Source, episode_id: str) -> ShellCommand:
    episode = _rerunnable(source, episode_id)
    explanation = (
        "It runs the agent's own code against the whole recording, offline, and fails if it does otherwise."
    )
    return _command(source, episode, ["replay", episode_id], explanation)


def fork_command(source: Source, episode_id: str, step_id: str | None, attempt: int | None) -> ShellCommand:
    """At the step, or else at the start of the attempt, or else of the one at which the loop got stuck."""
    episode = _rerunnable(source, episode_id)
    if step := next((step for step in episode.steps if step.id == step_id), None):
        check_forkable(episode, step)
        within = f" in attempt {step.attempt}" if step.attempt else ""
        at, place = step.id, f"the step {one_line(step.name, 40)}{within}"
    else:
        attempt = attempt or episode.stuck_at or 1
        first = next((step for step in episode.steps if step.attempt == attempt and can_fork_at(step)), None)
        if first is None:
            raise ReflectraceError(f"Attempt {attempt} made no call at which it could be forked.")
        # `fork` reads four digits as the start of a step's id.
        at, place = str(attempt) if attempt < 1000 else first.id, f"attempt {attempt}"
    explanation = f"It replays the episode up to {place}. {_LIVE}"
    words = ["fork", episode_id, "--at", at]
    return _command(source, episode, words, explanation, change_for(episode, at), _changes_at(episode, at))


def _changes_at(episode: Episode, at: str) -> list[tuple[str, str]]:
    """The options that `fork` would accept there, found by trying an example of each."""
    examples: dict[str, list[dict[str, Any]]] = {
        "--output TEXT": [{"output": text} for text in ("text", "{}", "[]", "true", "0")],
        "--model NAME": [{"model": "name"}],
        "--drop-reflection": [{"drop_reflection": True}],
        "--drop-lesson LESSON": [{"drop_lesson": text} for text in {use.text for use in episode.lessons}],
        "--add-lesson TEXT": [{"add_lesson": "text"}],
    }

    def is_accepted(example: dict[str, Any]) -> bool:
        with suppress(ReflectraceError):
            check_applicable(episode, change_for(episode, at, **example))
            return True
        return False

    options = [option for option, tries in examples.items() if any(map(is_accepted, tries))]
    return [(option, _CHANGES[option]) for option in (*options, "--runs N")] if options else []


def lesson_command(source: Source, fork: str) -> ShellCommand:
    """From a lesson's own `fork`, which does not know of the store."""
    _, name, start, *options = fork.split()
    with source.reading() as reader:
        episode_id = reader.resolve(start)
    episode, given = _rerunnable(source, episode_id), dict(zip(options[::2], options[1::2], strict=True))
    change = change_for(episode, given["--at"], drop_lesson=given["--drop-lesson"])
    check_applicable(episode, change)
    explanation = f"It tests the lesson, by running an attempt that had it with and without it. {_LIVE}"
    return _command(source, episode, [name, episode_id, *options], explanation, change)


def with_origin(source: Source, episode_id: str) -> tuple[Episode, str]:
    """A replay or fork, and the id of the episode that it ran again."""
    episode = source.episode(episode_id)
    if not episode.origin:
        raise ReflectraceError("This episode is no replay or fork, so it has no origin.")
    with source.reading() as reader:
        if not reader.known_ids([episode.origin]):
            raise ReflectraceError(f"Its origin, episode {episode.origin[:8]}, is not in this store.")
    return episode, episode.origin


def _rerunnable(source: Source, episode_id: str) -> Episode:
    episode = source.episode(episode_id)
    check_replayable(episode)
    check_whole(episode)
    return episode


def _command(
    source: Source,
    episode: Episode,
    words: list[str],
    explanation: str,
    change: Change | None = None,
    options: Sequence[tuple[str, str]] = (),
) -> ShellCommand:
    with source.reading() as reader:
        if not isinstance(reader, Reader):
            raise ReflectraceError(
                "Only a local episode can be run again. Copy it with"
                f" `reflectrace import --from URL {words[1][:8]}`, where URL is this store's."
            )
        launch = reader.launch(words[1])
    if location.locate(None) != reader.path:
        words = [*words, "--store", str(reader.path)]
    with suppress(NotAloneError):
        modules_to_import(episode, launch, change)
        options = [*options, _ALONE]
    starts = (
        f"It starts {_quoted(launch.command)}, in {launch.folder}. All of that runs, with its side effects."
        if launch
        else "This store does not know what started the agent: add that at the end, as in -- python agent.py"
    )
    return ShellCommand(_quoted(["reflectrace", *words]), [explanation, starts], options)


def _quoted(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

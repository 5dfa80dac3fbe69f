"""The plain episode log: one episode a line, as a list of attempts, with no times, prompts or tokens."""

from collections.abc import Iterator

import orjson

from reflectrace.analysis.episode import analyse
from reflectrace.analysis.tree import Tree
from reflectrace.core.values import Json, known, plain
from reflectrace.model import Attempt, Episode, Step
from reflectrace_exporters.outgoing import OutgoingEpisodes


def episode_log(outgoing: OutgoingEpisodes) -> Iterator[bytes]:
    for episode in outgoing.episodes(loose=False):
        # Without content the attempts are read again, from the digests that are all the steps now hold.
        entry = log_entry(episode if outgoing.content else analyse(episode.id, episode.steps))
        yield orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)


def log_entry(episode: Episode) -> dict[str, Json]:
    tree = Tree(episode.steps)
    call = next((step for step in episode.steps if step.role == "episode"), None)
    fields = {
        "agent": episode.agent,
        "variant": episode.variant,
        "task": episode.task,
        "labels": dict(episode.labels) or None,
        "input": call.input if call else None,
        "max_attempts": episode.max_attempts,
        "attempts": [_attempt(tree, attempt) for attempt in episode.attempts],
    }
    return _with_extras(fields, call)


def _attempt(tree: Tree, attempt: Attempt) -> dict[str, Json]:
    lessons = [text for step in attempt.steps if step.memory_operation == "read" for text in step.lessons]
    fields = {
        "steps": [entry for step in attempt.steps for entry in _entries(tree, attempt, step)] or None,
        "lessons": lessons or None,
        "output": attempt.output,
        "feedback": attempt.feedback,
        "score": attempt.score,
        "scores": attempt.scores,
        # Whatever the log states is taken as a fact, so an inference stays out. It is made again on import.
        "passed": None if attempt.inferred else attempt.passed,
        "correct": attempt.correct,
        "reflection": attempt.reflection,
    }
    return _with_extras(fields, next((step for step in attempt.steps if step.role == "attempt"), None))


def _entries(tree: Tree, attempt: Attempt, step: Step) -> Iterator[dict[str, Json]]:
    if any(step.id == action.id for action in attempt.actions):
        yield {"kind": "action", "text": _call(step)}
        if step.text is not None:
            yield {"kind": "observation", "text": step.text}
    elif step.text is not None and all(up.kind not in ("critique", "reflect") for up in tree.ancestors(step)):
        if step.kind == "plan":
            yield {"kind": "thought", "text": step.text}
        elif step.kind == "other" and step.role is None:
            yield {"kind": step.name, "text": step.text}


def _call(tool: Step) -> str:
    """The call as text. An action that was imported from a log already has that form."""
    if isinstance(tool.input, str) and (tool.name == "action" or tool.input.lstrip().startswith(tool.name)):
        return tool.input
    return f"{tool.name}({'' if tool.input is None else orjson.dumps(tool.input).decode()})"


def _with_extras(fields: dict[str, Json], holder: Step | None) -> dict[str, Json]:
    """Add the keys of an imported log that reflectrace does not know, unchanged."""
    extra = plain(holder.content.get("extra")) if holder else None
    return extra | known(fields) if isinstance(extra, dict) else known(fields)

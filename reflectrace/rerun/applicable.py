"""Whether a fork's change has anything to act on, as far as the recording shows before any money is spent."""

import json
from collections.abc import Sequence

from reflectrace.analysis.rerunnable import can_fork_at
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.values import strings_in
from reflectrace.model import Episode, Step
from reflectrace.providers.api import FOLLOW_UP
from reflectrace.rerun.plan import REQUESTS_OF, Change
from reflectrace.rerun.prompt_edits import Replacer
from reflectrace.rerun.request_kinds import RequestKinds
from reflectrace.rerun.shadow_memory import takes_a_lesson
from reflectrace.text.phrases import quoted


def spellings_of(lesson: str) -> tuple[str, ...]:
    """As it is, and as it stands in a prompt that holds a list of lessons as JSON or as Python prints it."""
    return lesson, json.dumps(lesson)[1:-1], repr(lesson)[1:-1]


def check_applicable(episode: Episode, change: Change | None) -> None:
    if change is None:
        return
    cut_ns = next(step.start_ns for step in episode.steps if step.id == change.at)
    # After another output, or past the end of a recording that was cut short, the agent may repeat any of its steps.
    is_open_ended = change.output is not None or episode.status != "ok"
    later = [step for step in episode.steps if is_open_ended or step.start_ns >= cut_ns]
    if change.model is not None:
        _check_model(episode, later, change.model)
    if change.add_lesson is not None:
        _check_added_lesson(episode, later, change.add_lesson, write_memory=change.write_memory)
    if change.drop_lesson is not None:
        _check_dropped_lesson(episode, later, change.drop_lesson, write_memory=change.write_memory)
    if change.edits_prompts:
        _check_edits(episode, later, change)


def _check_edits(episode: Episode, later: Sequence[Step], change: Change) -> None:
    kinds, name = RequestKinds(Tree(episode.steps)), REQUESTS_OF[change.to]
    all_of_its_kind = [step for step in kinds.requests if kinds.of_recorded(step) == change.to]
    later_ids = {step.id for step in later}
    requests = [step for step in all_of_its_kind if step.id in later_ids]
    if not requests:
        if all_of_its_kind:
            reason = f"has no {name} request from that point on. Fork it earlier."
        elif not kinds.requests:
            reason = "has no captured request. Change the prompt in your code, and fork with no change."
        else:
            reason = (
                f"has no request that is known to be a {name} request. If a model does that work, mark its"
                f" function with @rt.{change.to} or `run --kind {change.to}=NAME`, and record it again."
            )
        raise _nothing_to_act_on("Editing the prompts", episode, reason)
    for old in _not_found(change.replace, requests)[:1]:
        alone = [(old, "")]
        elsewhere = [
            kind
            for kind in REQUESTS_OF
            if not _not_found(alone, [step for step in kinds.requests if kinds.of_recorded(step) == kind])
        ]
        if not _not_found(alone, requests):
            advice = "It stands only inside the new text, or inside another text to replace."
        elif change.to in elsewhere:
            advice = "Fork it earlier."
        elif elsewhere:
            advice = f"It is in a {REQUESTS_OF[elsewhere[0]]} prompt: give --to {elsewhere[0]}."
        else:
            advice = "Case, spaces and line breaks count: `reflectrace show` has the prompts."
        raise _nothing_to_act_on(
            f"Replacing {quoted(old)}", episode, f"has it in no {name} prompt from that point on. {advice}"
        )


def _not_found(pairs: Sequence[tuple[str, str]], requests: Sequence[Step]) -> list[str]:
    replacer = Replacer(pairs)
    for step in requests:
        if replacer.missing and isinstance(body := step.input, dict):
            replacer.in_prompt(body)
    return list(replacer.missing)


def _check_model(episode: Episode, later: Sequence[Step], model: str) -> None:
    if not model.strip():
        raise ReflectraceError("The model's name is empty: give one.")
    if not any(map(_takes_a_model, later)):
        unread = any(step.kind == "llm" and not can_fork_at(step) for step in later)
        if unread:
            advice = "Its requests go through a client that reflectrace cannot change: change the model in your code."
        elif any(map(_takes_a_model, episode.steps)):
            advice = "Fork it earlier."
        else:
            advice = "Change the model in your code, and fork with no change."
        raise _nothing_to_act_on(
            "Another model", episode, f"has no captured request from that point on. {advice}"
        )


def _check_added_lesson(episode: Episode, later: Sequence[Step], lesson: str, *, write_memory: bool) -> None:
    if not lesson.strip():
        raise ReflectraceError("The lesson to add is empty: give its text.")
    if write_memory:
        raise ReflectraceError(
            "A lesson is added to the fork's own copy of the memory, which is not used with the real one:"
            " leave out --write-memory."
        )
    reads = [step for step in later if _is_read(step)]
    if not reads:
        advice = (
            "Fork it earlier."
            if any(map(_is_read, episode.steps))
            else 'Mark the function that gives the lessons with @rt.memory("read"), and record it again.'
        )
        raise _nothing_to_act_on("A new lesson", episode, f"reads no memory from that point on. {advice}")
    if not any(takes_a_lesson(read.content.get("result")) for read in reads):
        raise _nothing_to_act_on(
            "A new lesson", episode, "reads a memory that gives neither text nor one list of lessons."
        )


def _check_dropped_lesson(
    episode: Episode, later: Sequence[Step], lesson: str, *, write_memory: bool
) -> None:
    prompts = [step.content.get("input") for step in later if step.kind == "llm"]
    reads = [step.content.get("result") for step in later if _is_read(step) and not write_memory]
    spellings = spellings_of(lesson)
    if not any(spelling in text for text in strings_in([*prompts, *reads]) for spelling in spellings):
        raise _nothing_to_act_on(
            "Dropping the lesson", episode, "has it in no memory read or captured prompt from that point on."
        )


def _takes_a_model(step: Step) -> bool:
    operation = step.attributes.get(attr.OPERATION)
    return step.kind == "llm" and can_fork_at(step) and operation not in ("embeddings", FOLLOW_UP)


def _is_read(step: Step) -> bool:
    return step.kind == "memory" and step.memory_operation == "read"


def _nothing_to_act_on(change: str, episode: Episode, reason: str) -> ReflectraceError:
    return ReflectraceError(f"{change} would change nothing: episode {episode.id[:8]} {reason}")

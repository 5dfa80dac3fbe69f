"""Which lessons each attempt of an episode was given."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reflectrace.analysis.loop.lineage import EarlierLesson, lesson_id
from reflectrace.analysis.rerunnable import why_not_replayable
from reflectrace.core.values import is_hidden
from reflectrace.model import Episode, Step

# The usual rule for English. We have no tokenizer for the user's model.
CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True, slots=True)
class Recall:
    """One lesson in one attempt, however often it was read there."""

    lesson_id: str
    attempt: int
    in_prompt: bool | None
    passed: bool | None
    # About how many it added to the attempt's prompts.
    tokens: int | None
    # Whether `fork` can run the attempt again without it.
    forkable: bool


def recalls_of(episode: Episode, earlier: Sequence[EarlierLesson] = ()) -> list[Recall]:
    forkable = episode.status != "running" and why_not_replayable(episode) is None
    # A fork knows a lesson by its id only if the episode itself wrote or read it.
    droppable = {use.lesson_id for use in episode.lessons if forkable}
    found: dict[tuple[str, int], Recall] = {}
    for text, index, in_prompt, prompts in _uses(episode, earlier) if episode.lessons or earlier else ():
        key = lesson_id(text), index
        known = in_prompt is not None and not is_hidden(text)
        tokens = -(-len(text) // CHARACTERS_PER_TOKEN) * prompts * bool(in_prompt) if known else None
        if key not in found or not found[key].in_prompt:
            found[key] = Recall(
                *key, in_prompt, episode.attempts[index - 1].result, tokens, key[0] in droppable
            )
    return list(found.values())


def _uses(episode: Episode, earlier: Sequence[EarlierLesson]) -> Iterator[tuple[str, int, bool | None, int]]:
    """A text, the attempt that had it, whether it reached a prompt, and how many."""
    steps = {step.id: step for step in episode.steps}
    informing = [edge for edge in episode.lineage if edge.relation == "informs" and edge.target in steps]
    informed = Counter(edge.source for edge in informing)
    for use in episode.lessons:
        if use.operation == "read" and (index := _attempt_served(episode, steps[use.step])):
            yield use.text, index, use.in_prompt, max(1, informed[use.step])
    # An agent with no memory step recalls a reflection by putting it into a later prompt.
    texts = {lesson.step: lesson.text for lesson in earlier}
    texts |= {use.step: use.text for use in episode.lessons if steps[use.step].kind == "reflect"}
    reached = Counter(
        (texts[edge.source], index)
        for edge in informing
        if edge.source in texts
        and (index := steps[edge.target].attempt)
        and (edge.source not in steps or steps[edge.source].attempt != index)
    )
    yield from ((text, index, True, prompts) for (text, index), prompts in reached.items())


def _attempt_served(episode: Episode, read: Step) -> int | None:
    """The attempt that a memory read was for. A read after an attempt's review is for the next attempt."""
    if read.attempt is None:
        return None
    reviews = episode.attempts[read.attempt - 1].critiques
    late = bool(reviews) and all(read.start_ns >= (review.end_ns or 0) for review in reviews)
    return read.attempt + late if read.attempt + late <= len(episode.attempts) else None

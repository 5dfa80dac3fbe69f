"""What one episode adds to the search for causes. A store keeps this, so that `why` reads no episode again."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reflectrace.analysis.causes.phrases import opening_phrases, phrases_in
from reflectrace.analysis.loop.findings.tools import tool_uses
from reflectrace.analysis.loop.points import error_class, points_in
from reflectrace.analysis.tree import Tree
from reflectrace.core.values import is_hidden
from reflectrace.model import Episode, Step
from reflectrace.text.similarity import squeezed

# Only this much of a point, lesson or error is read, and kept as its quote.
QUOTE_CHARACTERS = 240
# Of each kind. They bound what a very long critique or episode costs to store and to group.
PHRASES_AN_ATTEMPT, PHRASES_AN_EPISODE = 200, 500
_LESSON_CHARACTERS = 2000
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？\n])")


class Signal(NamedTuple):
    """A text in which some phrases show for the first time in their episode."""

    kind: str
    # Which of the attempts that did not pass it is in, from 1. It is 0 in any other.
    round: int
    step: str | None
    quote: str
    # With spaces between them.
    phrases: str


class _Seen(NamedTuple):
    kind: str
    step: Step | None
    text: str
    # Without them, they are read from the text.
    phrases: Sequence[str] | None = None


def signals_of(episode: Episode, tree: Tree) -> list[Signal]:
    failed = [attempt.index for attempt in episode.attempts if attempt.result is not True]
    rounds = {index: number for number, index in enumerate(failed, 1)}

    def round_of(seen: _Seen) -> int:
        # A step before the loop, such as a memory read, bears on the first attempt.
        return rounds.get((seen.step and seen.step.attempt) or 1, 0)

    known: dict[str, set[str]] = {}
    added: Counter[tuple[str, int]] = Counter()
    signals = []
    everything = (
        *_complaints(episode),
        *_failures(episode, tree),
        *_lessons(episode, tree),
        *_findings(episode, tree),
    )
    numbered = zip(map(round_of, everything), everything, strict=True)
    for number, seen in sorted(numbered, key=lambda pair: pair[0] or len(rounds) + 1):
        had = known.setdefault(seen.kind, set())
        if len(had) >= PHRASES_AN_EPISODE or added[seen.kind, number] >= PHRASES_AN_ATTEMPT:
            continue
        quote = _shortened(seen.text)
        if new := [
            phrase for phrase in dict.fromkeys(seen.phrases or phrases_in(quote)) if phrase not in had
        ]:
            had.update(new)
            added[seen.kind, number] += len(new)
            signals.append(
                Signal(seen.kind, number, seen.step.id if seen.step else None, quote, " ".join(new))
            )
    return signals


def _shortened(text: str) -> str:
    flat = squeezed(text[: 4 * QUOTE_CHARACTERS])
    return flat if len(flat) <= QUOTE_CHARACTERS else flat[:QUOTE_CHARACTERS].rsplit(" ", 1)[0]


def _error(step: Step | None, name: str, text: str) -> _Seen:
    # A point ends with the line of code that failed, which is a particular.
    message = text.partition(name)[2].partition(" at `")[0]
    return _Seen("error", step, text[max(0, text.find(name)) :], opening_phrases(name, _shortened(message)))


def _complaints(episode: Episode) -> Iterator[_Seen]:
    for attempt in episode.attempts:
        if attempt.result is True or not attempt.feedback or is_hidden(attempt.feedback):
            continue
        for step in attempt.critiques:
            for point in points_in(review.feedback) if (review := step.review) else ():
                name = error_class(point)
                yield _error(step, name, point) if name and name in point else _Seen("complaint", step, point)


def _failures(episode: Episode, tree: Tree) -> Iterator[_Seen]:
    for use in tool_uses(tree):
        if (said := use.failure) and not is_hidden(said) and not use.is_check:
            phrases = opening_phrases(use.name, _shortened(said))
            yield _Seen("tool_failure", use.step, f"{use.name}: {said}", phrases)
    # An exception passes through every step above the one that raised it, and is that one's.
    passed_on = {step.parent for step in episode.steps if step.status == "error"}
    for step in episode.steps:
        raised = step.status == "error" and step.kind != "tool" and step.id not in passed_on
        if raised and step.review is None and (error := step.error):
            yield _error(step, error_class(error) or error.partition(":")[0][:QUOTE_CHARACTERS], error)


def _lessons(episode: Episode, tree: Tree) -> Iterator[_Seen]:
    read: set[str] = set()
    for use in episode.lessons:
        if use.operation != "delete" and use.lesson_id not in read and not is_hidden(use.text):
            read.add(use.lesson_id)
            sentences = _SENTENCE_END.split(use.text[:_LESSON_CHARACTERS])
            yield from (_Seen("lesson", tree.by_id[use.step], point) for point in sentences)


def _findings(episode: Episode, tree: Tree) -> Iterator[_Seen]:
    for finding in episode.findings:
        first = min(
            (tree.by_id[name] for name in finding.steps), key=lambda step: step.start_ns, default=None
        )
        yield _Seen("finding", first, finding.message, (finding.kind,))

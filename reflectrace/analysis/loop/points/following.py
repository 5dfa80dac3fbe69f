"""Follow each point through the attempts of an episode."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, zip_longest

from reflectrace.analysis.loop.points.complaints import may_be_fixed, names_a_fault
from reflectrace.analysis.loop.points.failures import is_syntax_error
from reflectrace.analysis.loop.points.history import telling_attempts
from reflectrace.analysis.loop.points.matching import Wording, closeness, contradict, wording_of
from reflectrace.analysis.loop.points.records import entries_in, entry_line, record_in
from reflectrace.analysis.loop.points.remark import Remark, quotes_in
from reflectrace.analysis.loop.points.splitting import MOST_POINTS, remarks_in
from reflectrace.core.values import is_hidden, strings_in
from reflectrace.model import Attempt, Point, Step

# A rewording is sought among this many points, the latest raised. The same words are found at any distance.
REWORDING_LOOKBACK = 100
# A passage is sought in this many later drafts.
PASSAGE_LOOKAHEAD = 50
_SHORTEST_PASSAGE = 4
_ELLIPSIS = re.compile(r"\[?(?:\.\.\.|…)\]?")
_IGNORED_IN_PASSAGES = str.maketrans("’‘“”", "''\"\"", "*$`")

_Raised = list[tuple[Remark, Step | None]]


@dataclass(slots=True, eq=False)
class _Thread:
    """One point while it is being followed."""

    first: Wording
    latest: Wording
    remarks: dict[int, Remark] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)


def follow_points(attempts: Sequence[Attempt]) -> tuple[Point, ...]:
    """Every point of the episode, in the order in which they were first raised."""
    raised = _without_fixed_words({attempt.index: _raised_in(attempt) for attempt in attempts})
    threads = _threads(raised)
    telling = telling_attempts(attempts, (thread.remarks for thread in threads))
    # Code that did not compile ran no test, so a test that fails before and after it has not come back.
    unrun = {index for thread in threads if is_syntax_error(thread.first.key) for index in thread.remarks}
    tested = [index for index in telling if index not in unrun]
    outputs = {attempt.index: attempt.output for attempt in attempts}

    @cache
    def draft(index: int) -> str | None:
        output = outputs.get(index)
        return None if output is None or is_hidden(output) else _flat(output)

    return tuple(
        _point(thread, telling if is_syntax_error(thread.first.key) else tested, draft) for thread in threads
    )


def _raised_in(attempt: Attempt) -> _Raised:
    said: list[tuple[str, Step | None]] = [
        (review.feedback, step) for step in attempt.critiques if (review := step.review) and review.feedback
    ]
    raised: _Raised = [
        (remark, step)
        for feedback, step in said or [(attempt.feedback or "", None)]
        for remark in remarks_in(_regrouped(feedback, step) if step else feedback)
        # An approval is mostly a description of what is right.
        if not (step.review if step and step.review and step.review.passed is not None else attempt).passed
        or (not remark.identity and names_a_fault(remark.text))
    ]
    return raised[:MOST_POINTS]


def _regrouped(feedback: str, critique: Step) -> str:
    """A review's feedback has each text of a JSON critique on its own line. This puts those of one entry together."""
    if "\n" not in feedback or (record := record_in(critique.output)) is None:
        return feedback
    lines = dict.fromkeys(feedback.splitlines())
    entries = [entry for entry in entries_in(record) if any(text in lines for text in strings_in(entry))]
    grouped = {text for entry in entries for text in strings_in(entry)}
    return (
        "\n".join([*(line for line in lines if line not in grouped), *map(entry_line, entries)])
        if entries
        else feedback
    )


def _without_fixed_words(raised: dict[int, _Raised]) -> dict[int, _Raised]:
    """Drop what frames every critique in the same words, unless the critiques say nothing else."""
    critiques = [[remark for remark, _ in remarks] for remarks in raised.values() if remarks]
    if len(critiques) < 2:
        return raised
    constant = set(critiques[0]).intersection(*critiques[1:])
    fixed = {remark for remark in constant if may_be_fixed(remark.text, is_aside=remark.is_aside)}
    if all(map(fixed.issuperset, critiques)):
        return raised
    return {index: [pair for pair in remarks if pair[0] not in fixed] for index, remarks in raised.items()}


def _threads(raised: dict[int, _Raised]) -> list[_Thread]:
    threads: list[_Thread] = []
    by_key: dict[str, _Thread] = {}
    # The threads of prose, with the latest raised at the end.
    recent: dict[_Thread, None] = {}
    for index, remarks in raised.items():
        wordings = [wording_of(remark) for remark, _ in remarks]
        reworded = _reworded(wordings, by_key, list(islice(reversed(recent), REWORDING_LOOKBACK)))
        for (remark, step), wording in zip(remarks, wordings, strict=True):
            thread = by_key.get(wording.key) or reworded.get(wording.key)
            if thread is None:
                threads.append(thread := _Thread(wording, wording))
            by_key[wording.key], thread.latest = thread, wording
            thread.remarks.setdefault(index, remark)
            thread.steps += [step.id] if step else []
            if wording.terms:
                recent.pop(thread, None)
                recent[thread] = None
    return threads


def _reworded(
    wordings: list[Wording], by_key: dict[str, _Thread], recent: list[_Thread]
) -> dict[str, _Thread]:
    """Pair new wordings with earlier points, the closest first. Two points of one critique never share one."""
    taken = {by_key[wording.key] for wording in wordings if wording.key in by_key}
    pairs = [
        (score, wording.key, thread)
        for wording in wordings
        if wording.terms and wording.key not in by_key
        for thread in recent
        if thread not in taken and (score := _closeness_to(thread, wording))
    ]
    found: dict[str, _Thread] = {}
    for _, key, thread in sorted(pairs, key=lambda pair: -pair[0]):
        if key not in found and thread not in taken:
            found[key] = thread
            taken.add(thread)
    return found


def _closeness_to(thread: _Thread, wording: Wording) -> float:
    score = closeness(thread.first, wording)
    if score or thread.latest is thread.first:
        return score
    # A chain of small rewordings must not lead from one thing to another.
    score = closeness(thread.latest, wording)
    return score if score and (wording.passage or not contradict(thread.first, wording)) else 0


def _point(thread: _Thread, telling: list[int], draft: Callable[[int], str | None]) -> Point:
    raised = tuple(thread.remarks)
    dropped, back = [], []
    for index, following in zip_longest(raised, raised[1:]):
        place = bisect_right(telling, index)
        if place < len(telling) and (following is None or telling[place] < following):
            dropped.append(telling[place])
            back += [following] if following else []
    first = thread.remarks[raised[0]]
    quotes = [] if first.identity else sorted(quotes_in(first.text), key=len, reverse=True)
    passage = next((quote for quote in quotes if _holds(draft(raised[0]), quote)), None)
    held = _later_drafts(passage, raised[0], draft) if passage else {}
    changed_in = next((index for index, holds in held.items() if not holds), None)
    return Point(
        text=first.text,
        attempts=raised,
        steps=tuple(dict.fromkeys(thread.steps)),
        dropped_in=tuple(dropped),
        back_in=tuple(back),
        passage=passage,
        passage_kept_in=tuple(index for index, holds in held.items() if holds),
        passage_changed_in=changed_in,
    )


def _later_drafts(passage: str, quoted_in: int, draft: Callable[[int], str | None]) -> dict[int, bool]:
    """Whether each later draft holds the passage, up to the first that does not."""
    held = {}
    for index in range(quoted_in + 1, quoted_in + 1 + PASSAGE_LOOKAHEAD):
        if (text := draft(index)) is not None:
            held[index] = _holds(text, passage)
            if not held[index]:
                break
    return held


def _holds(draft: str | None, quote: str) -> bool:
    """A critic leaves out the middle of a long passage, and puts its own full stop inside the quotation marks."""
    pieces = [
        piece for piece in (_flat(piece).strip(" .,;:。，") for piece in _ELLIPSIS.split(quote)) if piece
    ]
    return (
        draft is not None
        and sum(map(len, pieces)) >= _SHORTEST_PASSAGE
        and all(piece in draft for piece in pieces)
    )


def _flat(text: str) -> str:
    return " ".join(text.translate(_IGNORED_IN_PASSAGES).casefold().split())

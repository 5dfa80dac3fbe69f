"""Follow each point through the attempts of an episode."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import zip_longest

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
_IGNORED_IN_PASSAGES = {"’": "'", "‘": "'", "“": '"', "”": '"', "*": "", "$": "", "`": ""}

# The remarks of one attempt, each with the id of its critique, and whether that passed the draft.
_Raised = list[tuple[Remark, str | None, bool]]


@dataclass(slots=True, eq=False)
class _Thread:
    """One point while it is being followed."""

    remark: Remark
    attempts: dict[int, None] = field(default_factory=dict)
    steps: dict[str, None] = field(default_factory=dict)

    @property
    def is_syntax_error(self) -> bool:
        return is_syntax_error(self.remark.identity or "")


# The first and the latest wording of each point that a rewording is sought among, the latest raised at the end.
_Recent = dict[_Thread, tuple[Wording, Wording]]


def follow_points(attempts: Sequence[Attempt]) -> tuple[Point, ...]:
    """Every point of the episode, in the order in which they were first raised."""
    threads = _threads(attempts)
    if not threads:
        return ()
    telling = telling_attempts(attempts, (thread.attempts for thread in threads))
    # Code that did not compile ran no test, so a test that fails before and after it has not come back.
    unrun = {index for thread in threads if thread.is_syntax_error for index in thread.attempts}
    tested = [index for index in telling if index not in unrun]
    outputs = {attempt.index: attempt.output for attempt in attempts}

    # The points come in the order of their attempts, so a draft that has left this cache is not needed again.
    @lru_cache(maxsize=2 * PASSAGE_LOOKAHEAD + 1)
    def draft(index: int) -> str | None:
        output = outputs.get(index)
        return None if output is None or is_hidden(output) else _flat(output)

    return tuple(_point(thread, telling if thread.is_syntax_error else tested, draft) for thread in threads)


def _raised_in(attempt: Attempt) -> _Raised:
    said: list[tuple[str | None, bool | None, str | None]] = [
        (
            _regrouped(review.feedback, step),
            attempt.passed if review.passed is None else review.passed,
            step.id,
        )
        for step in attempt.critiques
        if (review := step.review) and review.feedback
    ]
    return [
        (remark, step, bool(passed))
        for feedback, passed, step in said or [(attempt.feedback, attempt.passed, None)]
        for remark in remarks_in(feedback)
        # An approval is mostly a description of what is right.
        if not passed or (not remark.identity and names_a_fault(remark.text))
    ][:MOST_POINTS]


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


def _fixed_words(attempts: Iterable[Attempt]) -> set[Remark]:
    """What frames every critique in the same words, unless the critiques say nothing else."""
    critiques = ({remark for remark, _, _ in raised} for raised in map(_raised_in, attempts) if raised)
    first = next(critiques, set())
    fixed = {remark for remark in first if may_be_fixed(remark.text, is_aside=remark.is_aside)}
    sizes = [len(first)]
    while fixed and (critique := next(critiques, None)):
        fixed &= critique
        sizes.append(len(critique))
    return fixed if len(sizes) > 1 and max(sizes) > len(fixed) else set()


def _threads(attempts: Sequence[Attempt]) -> list[_Thread]:
    fixed = _fixed_words(attempts)
    threads: list[_Thread] = []
    # By the hash of each wording's key, since the keys would be a second copy of every critique.
    known: dict[int, _Thread] = {}
    recent: _Recent = {}
    for attempt in attempts:
        raised = [
            (wording_of(remark), remark, step, passed)
            for remark, step, passed in _raised_in(attempt)
            if remark not in fixed
        ]
        known |= _reworded([wording for wording, *_ in raised], known, recent)
        for wording, remark, step, passed in raised:
            if (thread := known.get(hash(wording.key))) is None:
                # An approval may repeat an earlier complaint in any words, but a new one must be plain.
                if passed and not names_a_fault(remark.text, is_approval=True):
                    continue
                threads.append(thread := known.setdefault(hash(wording.key), _Thread(remark)))
            thread.attempts[attempt.index] = None
            if step:
                thread.steps[step] = None
            if wording.terms:
                first = recent.pop(thread)[0] if thread in recent else wording_of(thread.remark)
                recent[thread] = first, wording
        for thread in list(recent)[:-REWORDING_LOOKBACK]:
            del recent[thread]
    return threads


def _reworded(wordings: list[Wording], known: dict[int, _Thread], recent: _Recent) -> dict[int, _Thread]:
    """Pair new wordings with earlier points, the closest first. Two points of one critique never share one."""
    taken = {known.get(hash(wording.key)) for wording in wordings}
    pairs = [
        (score, hash(wording.key), thread)
        for wording in wordings
        if (terms := wording.terms) and hash(wording.key) not in known
        for thread, (first, latest) in reversed(recent.items())
        # Most pairs have no term in common.
        if not (terms.isdisjoint(first.terms) and (latest is first or terms.isdisjoint(latest.terms)))
        and thread not in taken
        and (score := _closeness_to(first, latest, wording))
    ]
    found: dict[int, _Thread] = {}
    for _, key, thread in sorted(pairs, key=lambda pair: -pair[0]):
        if key not in found and thread not in taken:
            found[key] = thread
            taken.add(thread)
    return found


def _closeness_to(first: Wording, latest: Wording, wording: Wording) -> float:
    score = closeness(first, wording)
    if score or latest is first:
        return score
    # A chain of small rewordings must not lead from one thing to another.
    score = closeness(latest, wording)
    return score if score and (wording.passage or not contradict(first, wording)) else 0


def _point(thread: _Thread, telling: list[int], draft: Callable[[int], str | None]) -> Point:
    raised, first = tuple(thread.attempts), thread.remark
    dropped, back = [], []
    for index, following in zip_longest(raised, raised[1:]):
        place = bisect_right(telling, index)
        if place < len(telling) and (following is None or telling[place] < following):
            dropped.append(telling[place])
            back += [following] if following else []
    point = (first.text, raised, tuple(thread.steps), tuple(dropped), tuple(back))
    for quote in () if first.identity else sorted(quotes_in(first.text), key=len, reverse=True):
        pieces = _pieces(quote)
        if sum(map(len, pieces)) >= _SHORTEST_PASSAGE and _holds(draft(raised[0]), pieces):
            return Point(*point, quote, *_later_drafts(pieces, raised[0], draft))
    return Point(*point)


def _later_drafts(
    pieces: list[str], quoted_in: int, draft: Callable[[int], str | None]
) -> tuple[tuple[int, ...], int | None]:
    """The later drafts that hold the passage, and the first that does not."""
    kept: list[int] = []
    for index in range(quoted_in + 1, quoted_in + 1 + PASSAGE_LOOKAHEAD):
        if _holds(text := draft(index), pieces):
            kept.append(index)
        elif text is not None:
            return tuple(kept), index
    return tuple(kept), None


def _pieces(quote: str) -> list[str]:
    """A critic leaves out the middle of a long passage, and puts its own full stop inside the quotation marks."""
    return [_flat(piece).strip(" .,;:。，") for piece in _ELLIPSIS.split(quote)]


def _holds(draft: str | None, pieces: list[str]) -> bool:
    return draft is not None and all(piece in draft for piece in pieces)


def _flat(text: str) -> str:
    # `str.translate` takes ten times as long.
    for sign, replacement in _IGNORED_IN_PASSAGES.items():
        text = text.replace(sign, replacement)
    return " ".join(text.casefold().split())

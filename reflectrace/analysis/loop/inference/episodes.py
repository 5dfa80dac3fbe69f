"""Tell which requests of a process work on the same task, one request at a time and in bounded memory."""

import re
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass, field
from itertools import combinations, count, islice

from reflectrace.analysis.loop.inference.calls import TELLING_WORDS, Call, overlap, shingles
from reflectrace.analysis.loop.prompts import normalized
from reflectrace.core.values import digest
from reflectrace.providers.messages import Message

# A task that has had no request while this many others have is over.
MOST_OPEN_TASKS = 5000
# A request is compared with this many of a task's latest replies, and with this many likely tasks.
_RECENT_CALLS = 5
_MOST_CANDIDATES = 8
# Three words that more tasks than this share are a part of the prompt's template, and tell none of them apart.
_MOST_SHARING = 16
_MOST_KEYS = 64
_LONGEST_SEARCHED = 20_000
# A request that has this many fewer pairs of words from one task's question than from another's is not about it.
_FEWER_PAIRS = 2
_NAME_WIDTH = 100
_TASK_LINE = re.compile(r"^\W*(?:question|task|problem|topic|query|request|input)\W*: *(\S.*)", re.I | re.M)


@dataclass(eq=False)
class Task:
    """The requests that belong together."""

    opening: Call
    recent: deque[Call] = field(default_factory=lambda: deque(maxlen=_RECENT_CALLS))
    # The keys under which the index has it.
    keys: set[str] = field(default_factory=set)
    # The number of its latest reply, among those of all tasks.
    answered_at: int = 0

    @property
    def question(self) -> str:
        """As it was asked."""
        return next((said.text for said in reversed(self.opening.messages) if said.role == "user"), "")

    @property
    def name(self) -> str | None:
        """Readable, and different for different questions, even inside one long template."""
        whole = " ".join(self.question.split())
        if len(whole) <= _NAME_WIDTH:
            return whole or None
        # The last such line, since worked examples come before the task.
        labelled = _TASK_LINE.findall(self.question)
        text, half = " ".join(labelled[-1].split()) if labelled else whole, _NAME_WIDTH // 2 - 6
        short = text if len(text) <= 2 * half else f"{text[:half]}…{text[-half:]}"
        return f"{short} #{digest(whole, 4)}"


class TaskFinder:
    """Call `assign` as each request starts, and `answered` when its reply is there."""

    def __init__(self) -> None:
        self._open: OrderedDict[Task, None] = OrderedDict()
        self._index: dict[str, list[Task]] = {}
        self._replies = count(1)

    def assign(self, call: Call, current: Task | None) -> Task:
        """`current` is the task of the request before this one in the same thread or asyncio task."""
        current = current if current in self._open else None
        keys = {key for text in call.texts[:3] + call.texts[3:][-4:] for key in shingles(text, TELLING_WORDS)}
        keys |= {text.strip() for text in call.texts[-4:] if text.count(" ") <= TELLING_WORDS}
        likely = [task for task in self._likely(keys) if task is not current]
        # Where the provider keeps the history, the request names the reply that it follows.
        followed = self._index.get(f"id:{call.follows}") if call.follows else None
        task = (
            followed[-1] if followed else _best_fit([current, *likely] if current else likely, call, current)
        )
        if task is None:
            task = Task(call)
            words = call.question.split()
            self._add_keys(task, " ".join(words[: _MOST_KEYS // 2]), " ".join(words[-_MOST_KEYS // 2 :]))
        task.recent.append(call)
        self._open[task] = None
        self._open.move_to_end(task)
        return task

    def answered(self, task: Task, call: Call, reply: Message | None, reply_id: str | None = None) -> None:
        call.reply, task.answered_at = reply, next(self._replies)
        if task in self._open:
            self._add_keys(task, *(call.excerpts or call.pieces), f"id:{reply_id}" if reply_id else "")

    def source_of(self, texts: list[str], current: Task | None) -> Task | None:
        """The task that one of these texts is a reply in, such as the draft that a check is given."""
        texts = [normalized(text[:_LONGEST_SEARCHED]) for text in texts]

        def has_replied(task: Task) -> bool:
            return any(
                text in call.pieces or any(excerpt in text for excerpt in call.excerpts)
                for call in task.recent
                if call.reply
                for text in texts
            )

        if current is not None and has_replied(current):
            return current
        keys = {key for text in texts for key in shingles(text, TELLING_WORDS)}
        return next(filter(has_replied, self._likely(keys)), None)

    def _likely(self, keys: set[str]) -> list[Task]:
        votes = Counter(task for key in sorted(keys) for task in self._index.get(key, ()))
        # Workers that got the same reply go on in the order in which they got it.
        return sorted(votes, key=lambda task: (-votes[task], task.answered_at))[:_MOST_CANDIDATES]

    def overdue(self) -> list[Task]:
        """The tasks that are now given up as over, so that memory stays bounded."""
        over = list(islice(self._open, max(0, len(self._open) - MOST_OPEN_TASKS)))
        for task in over:
            self.close(task)
        return over

    def close(self, task: Task) -> None:
        self._open.pop(task, None)
        for key in task.keys:
            if task in (sharing := self._index.get(key, [])):
                sharing.remove(task)
            if not sharing:
                self._index.pop(key, None)

    def _add_keys(self, task: Task, *texts: str) -> None:
        for key in {key for text in texts for key in _runs_of_words(text)} - task.keys:
            sharing = self._index.setdefault(key, [])
            sharing.append(task)
            task.keys.add(key)
            if len(sharing) > _MOST_SHARING:
                sharing.pop(0).keys.discard(key)


def _runs_of_words(text: str) -> set[str]:
    """They need not overlap, since a request is looked up by all of its own."""
    words = text.split()
    last = max(0, len(words) - TELLING_WORDS)
    starts = (*range(0, last, TELLING_WORDS), last) if words else ()
    return {" ".join(words[at : at + TELLING_WORDS]) for at in starts}


def _best_fit(candidates: list[Task], call: Call, current: Task | None) -> Task | None:
    ranks = {task: rank for task in candidates if (rank := _fit(task, call, task is current))}
    if len(ranks) > 1:
        # Their questions have the template in common, so what one has more of is its subject.
        pairs = {pair for text in call.texts for pair in shingles(text, 2)}
        shared = {task: len(shingles(task.opening.question, 2) & pairs) for task in ranks}
        ranks = {
            task: rank for task, rank in ranks.items() if shared[task] > max(shared.values()) - _FEWER_PAIRS
        }
    return max(ranks, key=ranks.__getitem__, default=None)


def _fit(task: Task, call: Call, is_current: bool) -> tuple[bool, ...] | None:
    """How well a request fits a task, to be compared with other tasks. None if it is no part of it."""
    opening, latest = task.opening, task.recent[-1]
    if call.texts == latest.texts and latest.reply is None:
        # The client tries again after an error. In another thread, it is a second run of the same task.
        return (True, True, True, True) if is_current else None
    if call.texts == opening.texts:
        # The task once more is a new run of it, unless this agent answers a rejection in that way, or has
        # drawn the very lesson that it began with.
        goes_on = (
            is_current and len(task.recent) > 1 and (call.quotes_at_length(latest) or _drops_feedback(task))
        )
        return (True, True, True, True) if goes_on else None
    has_task = call.has_task_of(opening)
    quoted = [earlier for earlier in task.recent if earlier.reply and call.passes_on(earlier, opening)]
    if not has_task and _is_another_task(task, call, quoted):
        return None
    same_form = (call.system, call.options) == (opening.system, opening.options)
    # A word or two prove nothing by themselves.
    if not (has_task or (is_current and not same_form)):
        quoted = [
            earlier for earlier in quoted if call.quotes_at_length(earlier) or _stands_alone(earlier, call)
        ]
    if quoted:
        return has_task, any(map(call.quotes_at_length, quoted)), is_current, latest in quoted
    added = len(call.words - opening.words)
    if latest.reply and has_task and (added >= TELLING_WORDS or not same_form):
        return True, False, is_current, False
    # Another stage of the work, which was given the task and not the reply.
    return (
        (False, False, False, False)
        if is_current and not same_form and _shares_a_line(opening, call)
        else None
    )


def _drops_feedback(task: Task) -> bool:
    """Whether a critic has just rejected a draft, and no earlier rejection went into a request."""
    rejections = [call for call in task.recent if call is not task.opening and call.review().passed is False]
    return task.recent[-1] in rejections and not any(
        earlier in rejections and later.quotes_at_length(earlier)
        for earlier, later in combinations(task.recent, 2)
    )


def _stands_alone(earlier: Call, call: Call) -> bool:
    """Whether a short reply is a whole message of the prompt, or ends a new line of its last."""
    # An old line, such as "Say yes or no", ends with the reply by chance.
    old = {line for message in earlier.messages[-1:] for line in message.text.splitlines()}
    lines = (normalized(line) for line in call.messages[-1].text.splitlines() if line not in old)
    return earlier.pieces[0] in call.texts or any(line.endswith(tuple(earlier.pieces)) for line in lines)


def _is_another_task(task: Task, call: Call, quoted: list[Call]) -> bool:
    """The opening prompt with another question in it. It may well quote a lesson from the task before."""
    opening = task.opening
    if len(call.messages) != len(opening.messages) or call.options != opening.options:
        return False
    # Lessons may follow the instructions.
    if not call.system.startswith(_first_instruction(opening).rstrip()):
        return False
    in_question = [
        earlier
        for earlier in quoted
        if any(piece in call.question for piece in earlier.excerpts or earlier.pieces)
    ]
    if not in_question:
        return True
    # A critique quotes the first draft, and a revision has both a draft and its critique.
    is_lesson = len(in_question) == 1 and in_question[0] is not opening
    starts_alike = call.question.split()[:TELLING_WORDS] == opening.question.split()[:TELLING_WORDS]
    seen_before = any(
        overlap(shingles(earlier.question, 2), shingles(call.question, 2)) > 0.9 for earlier in task.recent
    )
    return (
        is_lesson and starts_alike and not seen_before and not _is_like_first_draft(in_question[0], opening)
    )


def _first_instruction(call: Call) -> str:
    lines = (
        line
        for said in call.messages
        if said.role in ("system", "developer")
        for line in said.text.splitlines()
    )
    return next((normalized(line) for line in lines if line.strip()), "")


def _is_like_first_draft(call: Call, opening: Call) -> bool:
    return overlap(shingles(normalized(call.answer), 2), shingles(normalized(opening.answer), 2)) > 0.3


def _shares_a_line(opening: Call, call: Call) -> bool:
    asked = [message.text for message in opening.messages if message.role == "user"][-1:]
    lines = (normalized(line) for text in asked for line in text.splitlines())
    return any(line.count(" ") > TELLING_WORDS + 1 and line in call.question for line in lines)

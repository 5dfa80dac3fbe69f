"""A model request and its reply, reduced to what shows which texts went where."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

from reflectrace.analysis.loop.prompts import normalized
from reflectrace.analysis.loop.resent import ResentLists
from reflectrace.core.values import Json, first, plain, strings_in, structured
from reflectrace.model import Kind, Review, Step
from reflectrace.providers.messages import Message, read_messages
from reflectrace.providers.registry import PROMPT_KEYS, SYSTEM_KEYS, prompt_messages
from reflectrace.reviews.critiques import review_in
from reflectrace.text.thinking import without_thinking

# A reply of fewer words, such as "42" or "APPROVED", may be in a prompt by chance.
TELLING_WORDS = 3
# A long reply is looked for by this many words from each end, so it is still found if it was cut or wrapped.
_EXCERPT_WORDS = 12
_MOST_PIECES = 16
_FENCED = re.compile(r"```\w*\n(.*?)(?:```|\Z)", re.DOTALL)
_TAGGED = re.compile(r"<(\w+)>(.*?)</\1>", re.DOTALL)
_LABEL = re.compile(r"^\W*(?:\w+ ?){1,3}[:.] ")
# What a request asks for besides its messages: the shape of the answer, and the tools.
_FORM_KEYS = ("response_format", "text", "tools", "toolConfig", "format", "output_config")

# Histories are resent, so each message is normalized once.
_normalized = lru_cache(maxsize=2048)(normalized)


# A set of words takes twenty times the memory of its text, too much to keep for each of thousands of open tasks.
@lru_cache(maxsize=32)
def _words_in(texts: tuple[str, ...]) -> frozenset[str]:
    return frozenset(word for text in texts for word in text.split())


def shingles(text: str, size: int) -> set[str]:
    """Each run of `size` words in a normalized text. A shorter text is its own."""
    words = text.split()
    return (
        {" ".join(words[at : at + size]) for at in range(max(1, len(words) - size + 1))} if words else set()
    )


def overlap(left: set[str], right: set[str]) -> float:
    """The share of the two sets that both have."""
    return 2 * len(left & right) / (len(left) + len(right)) if left or right else 1.0


def template_of(texts: Sequence[str]) -> str:
    """The words that all of these normalized texts have, in order: a program's own, without what it filled in."""
    shared = set(texts[0].split()).intersection(*(text.split() for text in texts[1:]))
    return f" {' '.join(word for word in texts[0].split() if word in shared)} "


def _texts_in(messages: list[Message]) -> list[str]:
    return [
        _normalized(" ".join([message.full_text, *(call.id or "" for call in message.tool_calls)]))
        for message in messages
    ]


class Histories:
    """Shared by the calls of one episode, so that a message is read once however often it is resent."""

    def __init__(self) -> None:
        self.messages = ResentLists[Json, list[Message]](
            [], lambda before, items: before + prompt_messages({"messages": items})
        )
        self.texts = ResentLists[Message, list[str]]([], lambda before, new: before + _texts_in(new))


class Call:
    """All texts are normalized: words in lower case, with a space at each end."""

    def __init__(self, body: Json, reply: Message | None = None, histories: Histories | None = None) -> None:
        self._body, self._histories = body, histories
        self.reply = reply
        self.options = str([first(body, key) for key in _FORM_KEYS])
        # The id of the reply before it, in a history that the provider keeps.
        self.follows = first(body, "previous_response_id", "previous_interaction_id")

    @cached_property
    def messages(self) -> list[Message]:
        prompt = first(self._body, *PROMPT_KEYS)
        if self._histories is None or not isinstance(prompt, list):
            return prompt_messages(self._body)
        system = prompt_messages({key: self._body.get(key) for key in SYSTEM_KEYS})
        return system + self._histories.messages.read(prompt)

    @cached_property
    def texts(self) -> list[str]:
        """One for each message, with the ids of its tool calls, which tie a result to the reply that asked for it."""
        return self._histories.texts.read(self.messages) if self._histories else _texts_in(self.messages)

    @cached_property
    def system(self) -> str:
        return "".join(
            [
                self.texts[at]
                for at, message in enumerate(self.messages)
                if message.role in ("system", "developer")
            ]
        )

    @cached_property
    def question(self) -> str:
        """What the user said last."""
        latest_first = zip(reversed(self.messages), reversed(self.texts), strict=True)
        return next((text for message, text in latest_first if message.role == "user"), "")

    @property
    def words(self) -> frozenset[str]:
        return _words_in(tuple(self.texts))

    @cached_property
    def answer(self) -> str:
        """The reply as it would be a draft: not normalized, and without its thinking."""
        text = self.reply.full_text if self.reply else ""
        return without_thinking(text)

    @cached_property
    def pieces(self) -> list[str]:
        """The reply and those parts of it that a program may pass on alone, the longest first."""
        found = {text for part in _parts(self.reply, self.answer) if (text := normalized(part)).strip()}
        return sorted(found, key=lambda text: (-len(text), text))[:_MOST_PIECES]

    @cached_property
    def excerpts(self) -> list[str]:
        """What to look for in later prompts."""
        found = []
        for piece in self.pieces:
            words = piece.split()
            if len(words) >= TELLING_WORDS:
                found += [f" {' '.join(end)} " for end in (words[:_EXCERPT_WORDS], words[-_EXCERPT_WORDS:])]
        ids = [normalized(call.id) for call in self.reply.tool_calls if call.id] if self.reply else []
        return list(dict.fromkeys([*found, *ids]))

    @cached_property
    def needles(self) -> list[str]:
        """The excerpts, and the pieces that are too short to have any."""
        return [*self.excerpts, *(piece for piece in self.pieces if piece.count(" ") <= TELLING_WORDS)]

    def quotes(self, earlier: "Call") -> bool:
        """Whether the prompt holds the earlier reply, or a part of it that the earlier prompt did not hold already."""
        whole = next(iter(earlier.pieces), "\0")
        # A draft that repeats the one before is in both prompts.
        if whole == self.question or (whole.count(" ") > TELLING_WORDS and self._holds(whole)):
            return True
        if whole in self.texts and self.texts == earlier.texts:
            return True
        return any(self._holds_more(text, earlier) for text in earlier.needles)

    def passes_on(self, earlier: "Call", opening: "Call") -> bool:
        """As `quotes`, but also for a part that the earlier prompt had too, unless the task began with that."""
        return self.quotes(earlier) or any(
            not opening._holds(text) and self._holds(text) for text in earlier.excerpts
        )

    def quotes_at_length(self, earlier: "Call") -> bool:
        return any(map(self._holds, earlier.excerpts))

    def _holds(self, excerpt: str) -> bool:
        """From the end, where a reply that was just passed on is."""
        return any(excerpt in text for text in reversed(self.texts))

    def _holds_more(self, excerpt: str, earlier: "Call") -> bool:
        if self.texts[: len(earlier.texts)] == earlier.texts:
            return any(excerpt in text for text in self.texts[len(earlier.texts) :])
        count = sum(text.count(excerpt) for text in self.texts)
        return count > 0 and count > sum(text.count(excerpt) for text in earlier.texts)

    def has_task_of(self, opening: "Call") -> bool:
        """Whether every word of the first request's question is in this prompt, and mostly in the same order."""
        pairs = shingles(opening.question, 2)
        if pairs and opening.question in self.texts:
            return True
        if not pairs or not self.words.issuperset(opening.question.split()):
            return False
        return sum(self._holds(f" {pair} ") for pair in sorted(pairs)[:64]) >= 0.8 * min(64, len(pairs))

    def review(self, pass_at: float | None = None) -> Review:
        return review_in(self.reply.as_chat(), None, pass_at) if self.reply else Review()


def last_turn(body: Json) -> tuple[Message | None, list[Message]]:
    """A prompt's last reply and what follows it. The history before it is not read, which keeps the work linear."""
    prompt = first(body, *PROMPT_KEYS)
    added: list[Message] = []
    for item in reversed(prompt) if isinstance(prompt, list) else ():
        for message in reversed(read_messages(plain(item))):
            if message.role == "assistant":
                return message, added[::-1]
            added.append(message)
    return None, added[::-1]


def _parts(reply: Message | None, answer: str) -> Iterator[str]:
    yield answer
    yield _LABEL.sub("", answer)
    yield from _FENCED.findall(answer)
    yield from (inside for _, inside in _TAGGED.findall(answer[:20_000]))
    arguments = [call.arguments for call in reply.tool_calls] if reply else []
    for text in (answer, *_FENCED.findall(answer), *arguments):
        if (value := structured(text)) is not text:
            yield from strings_in(value)
    if len(lines := answer.strip().splitlines()) > 1:
        yield from ("\n".join(lines[1:]), _LABEL.sub("", lines[-1]))


@dataclass(frozen=True, slots=True)
class Part:
    """The part that a request plays in the loop or, with `after`, a step that the requests only imply."""

    kind: Kind
    step: Step
    content: dict[str, Json]
    review: Review | None = None
    # The implied step comes right after `step`, and has this name.
    after: str | None = None
    attributes: dict[str, Any] | None = None


def resemble(drafts: Sequence[str], share: float = 0.25) -> bool:
    """Whether most of the texts read as revisions of the one before: they keep that share of its pairs of words."""
    pairs = [shingles(normalized(draft[:20_000]), 2) for draft in drafts]
    alike = [overlap(before, after) >= share for before, after in pairwise(pairs)]
    return bool(alike) and 2 * sum(alike) >= len(alike)

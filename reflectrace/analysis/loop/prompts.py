"""Find out whether a text really was in a prompt, also when reformatted, JSON-escaped or shortened."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from reflectrace.analysis.loop.resent import CONVERSATIONS, ResentLists
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, is_hidden, strings_in
from reflectrace.model import Step
from reflectrace.providers.registry import CONVERSATION_KEYS
from reflectrace.text.similarity import words

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])|&(?:quot|amp|lt|gt|#x?[0-9a-f]+);")
_WITHOUT_PUNCTUATION = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))

# Six words in a row rarely meet by chance, and survive a cut to 50 characters or so.
EXCERPT_WORDS = 6
# "No" or "Wrong" turns up in any prompt by chance, so it is not looked for.
MIN_CHARACTERS = 6
# A long text is sampled at this many places, which bounds the work for each prompt.
MAX_EXCERPTS = 48
# Normalized texts are forgotten past this many characters. They would otherwise be a second copy of a long episode.
_MOST_CACHED = 32 * 2**20


def _unescaped(match: re.Match[str]) -> str:
    code = match[1] or match[2]
    return chr(int(code, 16)) if code else " "


def normalized(text: str) -> str:
    """Its words in lower case, with a space at each end so that a search finds only whole words."""
    bare = _ESCAPE.sub(_unescaped, text) if "\\" in text or "&" in text else text
    # The pattern for words is ten times as slow, so it only gets the pieces that are not ASCII.
    spaced = bare.casefold().encode(errors="surrogatepass").translate(_WITHOUT_PUNCTUATION)
    pieces = spaced.decode(errors="surrogatepass").split()
    if not spaced.isascii():
        pieces = [word for piece in pieces for word in ((piece,) if piece.isascii() else words(piece))]
    return f" {' '.join(pieces)} "


@dataclass(frozen=True, slots=True, eq=False)
class _Passage:
    """Texts of a prompt. Those before them are shared with the prompts that this one resends."""

    texts: tuple[str, ...]
    before: "_Passage | None"


def _extended(before: _Passage | None, items: list[Json]) -> _Passage | None:
    texts = tuple(strings_in(items))
    return _Passage(texts, before) if texts else before


class PromptSearch:
    """Searches prompts by their words alone. Use one for each episode: it caches, as prompts repeat each other."""

    def __init__(self) -> None:
        self._normalized: dict[str, str] = {}
        self._cached = 0
        self._histories = ResentLists[Json, _Passage | None](None, _extended)
        self._prompts: dict[str, list[_Passage]] = {}
        self._sampled: dict[str, list[str]] = {}
        # What the latest search for these needles found, where the next one can stop.
        self._latest: dict[tuple[str, ...], dict[_Passage, bool]] = {}

    def normalized(self, text: str) -> str:
        if (known := self._normalized.get(text)) is None:
            self._cached += len(text)
            if self._cached > _MOST_CACHED:
                self._normalized, self._cached = {}, len(text)
            known = self._normalized[text] = normalized(text)
        return known

    def prompt_texts(self, request: Step) -> list[_Passage]:
        """The last passage of each part of a request's prompt. Empty if no text was recorded."""
        if (known := self._prompts.get(request.id)) is None:
            body = request.content.get("input")
            recorded = isinstance(body, dict) and request.attributes.get(attr.OPERATION) != "embeddings"
            parts = [body[key] for key in CONVERSATION_KEYS if key in body] if recorded and body else []
            passages = (self._histories.read(part if isinstance(part, list) else [part]) for part in parts)
            known = self._prompts[request.id] = [passage for passage in passages if passage]
        return known

    def texts_of(self, requests: Iterable[Step]) -> Iterator[str]:
        """The normalized texts of these requests' prompts."""
        seen: set[_Passage] = set()
        for last in (last for request in requests for last in self.prompt_texts(request)):
            passage: _Passage | None = last
            while passage is not None and passage not in seen:
                seen.add(passage)
                yield from map(self.normalized, passage.texts)
                passage = passage.before

    def searchable(self, text: str) -> bool:
        return not is_hidden(text) and len(self.normalized(text).strip()) >= MIN_CHARACTERS

    def contains_whole(self, request: Step, text: str) -> bool:
        return bool(self.containing_whole([request], text))

    def containing_whole(self, requests: list[Step], text: str) -> list[Step]:
        return self._with_any(requests, (self.normalized(text),)) if requests else []

    def containing(
        self, requests: list[Step], text: str, known: Callable[[], Iterable[str]] = tuple
    ) -> list[Step]:
        """The requests whose prompts contain the text, or an excerpt of it that is not also in a `known` text.

        Feedback often quotes the task and the draft. A prompt has those anyway, so finding them proves nothing.
        """
        if (found := self.containing_whole(requests, text)) or not requests:
            return found
        if text not in self._sampled:
            self._sampled[text] = self._excerpts(text)
        background = "|".join(set(known()))
        return self._with_any(requests, tuple(part for part in self._sampled[text] if part not in background))

    def _with_any(self, requests: list[Step], needles: tuple[str, ...]) -> list[Step]:
        """A prompt is searched from its end, where a text that was just passed on is."""
        by_passage = self._latest.pop(needles, {})
        missed: set[str] = set()

        def holds(passage: _Passage | None) -> bool:
            walked, found = [], False
            while passage is not None and not found:
                if passage in by_passage:
                    found = by_passage[passage]
                    break
                walked.append(passage)
                new = [text for text in passage.texts if text not in missed]
                texts = map(self.normalized, reversed(new))
                if not (found := any(needle in text for text in texts for needle in needles)):
                    missed.update(new)
                passage = passage.before
            by_passage.update(dict.fromkeys(walked, found))
            return found

        holding = [request for request in requests if any(map(holds, self.prompt_texts(request)))]
        starts = [last.before for request in requests[-CONVERSATIONS:] for last in self.prompt_texts(request)]
        self._latest[needles] = {
            start: by_passage[start] for start in starts if start and start in by_passage
        }
        return holding

    def _excerpts(self, text: str) -> list[str]:
        all_words = self.normalized(text).split()
        last = len(all_words) - EXCERPT_WORDS
        starts = [*range(0, last, max(1, last // MAX_EXCERPTS)), last] if last >= 0 else []
        excerpts = [all_words[start : start + EXCERPT_WORDS] for start in starts]
        # A short line or sentence may have been passed on alone, such as a verdict line cut off a review.
        parts = (self.normalized(part).split() for part in re.split(r"\n|(?<=[.!?:])\s", text)[:MAX_EXCERPTS])
        excerpts += [part for part in parts if 3 <= len(part) < EXCERPT_WORDS]
        return [f" {' '.join(excerpt)} " for excerpt in excerpts]

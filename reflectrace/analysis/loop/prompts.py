"""Find out whether a text really was in a prompt, also when reformatted, JSON-escaped or shortened."""

import re
from collections.abc import Iterable

from reflectrace.core import attributes as attr
from reflectrace.core.values import is_hidden, strings_in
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


class PromptSearch:
    """Searches prompts by their words alone. Use one for each episode: it caches, as prompts repeat each other."""

    def __init__(self) -> None:
        self._normalized: dict[str, str] = {}
        self._prompt_texts: dict[str, frozenset[str]] = {}
        self._sampled: dict[str, list[str]] = {}
        self._searches: dict[str, tuple[set[str], set[str]]] = {}

    def normalized(self, text: str) -> str:
        if (known := self._normalized.get(text)) is None:
            known = self._normalized[text] = normalized(text)
        return known

    def prompt_texts(self, request: Step) -> frozenset[str]:
        """The normalized texts of a request's prompt. Empty if none were recorded."""
        if (known := self._prompt_texts.get(request.id)) is None:
            body = request.content.get("input")
            recorded = isinstance(body, dict) and request.attributes.get(attr.OPERATION) != "embeddings"
            parts = [body[key] for key in CONVERSATION_KEYS if key in body] if recorded and body else []
            known = self._prompt_texts[request.id] = frozenset(map(self.normalized, strings_in(parts)))
        return known

    def searchable(self, text: str) -> bool:
        return not is_hidden(text) and len(self.normalized(text).strip()) >= MIN_CHARACTERS

    def contains_whole(self, request: Step, text: str) -> bool:
        return self._contains(request, self.normalized(text))

    def containing(self, requests: Iterable[Step], text: str, known: Iterable[str] = ()) -> list[Step]:
        """The requests whose prompts contain the text, or an excerpt of it that is not also in a `known` text.

        Feedback often quotes the task and the draft. A prompt has those anyway, so finding them proves nothing.
        """
        requests = list(requests)
        if found := [request for request in requests if self.contains_whole(request, text)]:
            return found
        background = "|".join(known)
        if text not in self._sampled:
            self._sampled[text] = self._excerpts(text)
        excerpts = [excerpt for excerpt in self._sampled[text] if excerpt not in background]
        return [
            request for request in requests if any(self._contains(request, excerpt) for excerpt in excerpts)
        ]

    def _contains(self, request: Step, needle: str) -> bool:
        # Each request resends the history, so remember which texts were already searched for this needle.
        searched, hits = self._searches.setdefault(needle, (set(), set()))
        prompt_texts = self.prompt_texts(request)
        new = prompt_texts - searched
        hits.update(prompt_text for prompt_text in new if needle in prompt_text)
        searched |= new
        return not hits.isdisjoint(prompt_texts)

    def _excerpts(self, text: str) -> list[str]:
        all_words = self.normalized(text).split()
        last = len(all_words) - EXCERPT_WORDS
        starts = [*range(0, last, max(1, last // MAX_EXCERPTS)), last] if last >= 0 else []
        excerpts = [all_words[start : start + EXCERPT_WORDS] for start in starts]
        # A short line or sentence may have been passed on alone, such as a verdict line cut off a review.
        parts = (self.normalized(part).split() for part in re.split(r"\n|(?<=[.!?:])\s", text)[:MAX_EXCERPTS])
        excerpts += [part for part in parts if 3 <= len(part) < EXCERPT_WORDS]
        return [f" {' '.join(excerpt)} " for excerpt in excerpts]

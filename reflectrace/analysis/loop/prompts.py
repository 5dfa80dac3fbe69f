"""Find out whether a text really was in a prompt, also when reformatted, JSON-escaped or shortened."""

import re
from collections.abc import Iterable

from reflectrace.core import attributes as attr
from reflectrace.core.values import is_hidden, strings_in
from reflectrace.model import Step
from reflectrace.text.similarity import words

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])|&(?:quot|amp|lt|gt|#x?[0-9a-f]+);")
_PROMPT_KEYS = ("system", "instructions", "messages", "input", "prompt")

# Six words in a row rarely meet by chance, and survive a cut to 50 characters or so.
RUN_WORDS = 6
# "No" or "Wrong" turns up in any prompt by chance, so it is not looked for.
LEAST_CHARACTERS = 6
# A long text is sampled at this many places, which bounds the work for each prompt.
MOST_RUNS = 48


def _unescaped(match: re.Match[str]) -> str:
    code = match[1] or match[2]
    return chr(int(code, 16)) if code else " "


class PromptSearch:
    """Compares texts by their words alone. One instance serves an episode, whose prompts repeat each other."""

    def __init__(self) -> None:
        self._flat: dict[str, str] = {}
        self._pieces: dict[str, frozenset[str]] = {}
        self._sampled: dict[str, list[str]] = {}
        self._places: dict[str, tuple[set[str], set[str]]] = {}

    def flat(self, text: str) -> str:
        if (known := self._flat.get(text)) is None:
            bare = _ESCAPE.sub(_unescaped, text) if "\\" in text or "&" in text else text
            known = self._flat[text] = f" {' '.join(words(bare.casefold().replace(chr(39), ' ')))} "
        return known

    def pieces(self, request: Step) -> frozenset[str]:
        """The texts of a request's prompt. None were recorded when this is empty."""
        if (known := self._pieces.get(request.id)) is None:
            body = request.content.get("input")
            recorded = isinstance(body, dict) and request.attributes.get(attr.OPERATION) != "embeddings"
            parts = [body[key] for key in _PROMPT_KEYS if key in body] if recorded and body else []
            known = self._pieces[request.id] = frozenset(map(self.flat, strings_in(parts)))
        return known

    def searchable(self, text: str) -> bool:
        return not is_hidden(text) and len(self.flat(text).strip()) >= LEAST_CHARACTERS

    def holds_whole(self, request: Step, text: str) -> bool:
        return self._holds(request, self.flat(text))

    def holding(self, requests: Iterable[Step], text: str, known: Iterable[str] = ()) -> list[Step]:
        """The requests whose prompts hold the text, or a part of it that is not in the `known` pieces too.

        Feedback quotes the task and the draft, which a prompt has anyway: such a part proves nothing.
        """
        requests = list(requests)
        if found := [request for request in requests if self.holds_whole(request, text)]:
            return found
        background = "|".join(known)
        if text not in self._sampled:
            self._sampled[text] = self._runs(text)
        runs = [run for run in self._sampled[text] if run not in background]
        return [request for request in requests if any(self._holds(request, run) for run in runs)]

    def _holds(self, request: Step, needle: str) -> bool:
        # Histories are resent, so each piece is searched once for each needle.
        searched, hits = self._places.setdefault(needle, (set(), set()))
        pieces = self.pieces(request)
        new = pieces - searched
        hits.update(piece for piece in new if needle in piece)
        searched |= new
        return not hits.isdisjoint(pieces)

    def _runs(self, text: str) -> list[str]:
        every = self.flat(text).split()
        last = len(every) - RUN_WORDS
        starts = [*range(0, last, max(1, last // MOST_RUNS)), last] if last >= 0 else []
        runs = [every[start : start + RUN_WORDS] for start in starts]
        # A short line or sentence may have been passed on alone, such as a verdict line cut off a review.
        parts = (self.flat(part).split() for part in re.split(r"\n|(?<=[.!?:])\s", text)[:MOST_RUNS])
        runs += [part for part in parts if 3 <= len(part) < RUN_WORDS]
        return [f" {' '.join(run)} " for run in runs]

"""Which recording a task belongs to, when edited code words its first prompt in another way.

An automatic episode is known by that prompt. Its template may change, but what the script fills in stays.
"""

from collections.abc import Collection, Mapping

from rapidfuzz import fuzz

from reflectrace.analysis.loop.prompts import normalized

_COMPARED_CHARACTERS = 4000
# Of 100. A lone recording does not show which of its words are the template, so most of them have to stay.
_LEAST_LIKENESS = 70


def recording_reworded_as(prompt: str, recorded: Mapping[str, str], taken: Collection[str]) -> str | None:
    """`recorded` has the first prompts of one script's episodes by id. Of equally good ones, the first is chosen."""
    asked = normalized(prompt)
    texts = {episode: normalized(text) for episode, text in recorded.items()}
    words = {episode: set(text.split()) for episode, text in texts.items()}
    template = set.intersection(*words.values()) if words else set()

    def likeness(episode: str) -> float:
        return fuzz.ratio(asked[-_COMPARED_CHARACTERS:], texts[episode][-_COMPARED_CHARACTERS:])

    def fits(episode: str) -> bool:
        if own := words[episode] - template:
            return own <= set(asked.split())
        return fuzz.token_set_ratio(asked, texts[episode]) >= _LEAST_LIKENESS

    best = max(filter(fits, texts), key=lambda one: (likeness(one), one not in taken), default=None)
    return None if best in taken else best

"""Search a text for any of many phrases, several times as fast as one pattern that lists them all."""

import re
from collections.abc import Callable
from functools import cache


def lowered(text: str) -> str:
    """For patterns in lower case, which take a third of the time of those that ignore case."""
    # `lower` makes two characters of this one, which would split its word.
    return text.replace("İ", "i").lower()


def any_of(*sources: str) -> Callable[[str], bool]:
    r"""Whether one of the patterns is in a text. Case counts.

    `re` tries a pattern at every character, unless it can tell which characters a match may start with. It cannot
    for `^` or `\b`. So the first kind is tried once, and the second only where a word starts.

    A source that opens with one of them must have no `|` outside brackets, and a word must follow the `\b`.
    """

    @cache
    def searches() -> list[Callable[[str], object]]:
        at_start = "|".join(source[1:] for source in sources if source.startswith("^"))
        at_word = "|".join(source[2:] for source in sources if source.startswith(r"\b"))
        anywhere = "|".join(source for source in sources if not source.startswith(("^", r"\b")))
        return [
            *([re.compile(f" (?:{at_start})").match] if at_start else []),
            *([re.compile(rf"[^a-z]\b(?:{at_word})").search] if at_word else []),
            *([re.compile(anywhere).search] if anywhere else []),
        ]

    def is_in(text: str) -> bool:
        # The space gives the first word a character before it, as all others have.
        text = f" {text}"
        for search in searches():  # noqa: SIM110 (`any` would take longer than most searches)
            if search(text):
                return True
        return False

    return is_in

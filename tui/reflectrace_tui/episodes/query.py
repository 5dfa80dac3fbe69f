"""What is typed in the filter box."""

import re
from collections import defaultdict

from textual.suggester import Suggester

from reflectrace.model import FINDING_KINDS, VERDICTS
from reflectrace.store.selection import Selection, build_selection

TERMS = {
    'word  "two words"': "In a prompt, an output, the task or the id",
    "verdict:stuck": "Any verdict, or several with commas",
    "finding:tool_loop": "Any finding, or several with commas",
    "agent:coder": "Also variant: and task:",
    "label:tenant=acme": "Or label:tenant, for any value",
    "since:2h": "An age or a date. Also before:",
}
_NAMES = ("verdict", "finding", "cause", "agent", "variant", "task", "label", "since", "before")
# A quote need not be closed, since the list follows the typing. Any other `name:` is part of a word.
_TERM = re.compile(rf'(?:({"|".join(_NAMES)}):)?(?:"([^"]*)"?|(\S*))', re.IGNORECASE)
_OPEN_QUOTE = re.compile(rf'(?:(?:{"|".join(_NAMES)}):)?"[^"]*$', re.IGNORECASE)
_COMPLETIONS = (
    *(f"{name}:" for name in _NAMES),
    *(f"verdict:{verdict}" for verdict in ("stuck", *VERDICTS)),
    *(f"finding:{kind}" for kind in FINDING_KINDS),
)


def parse_filter(text: str) -> Selection:
    """Raises a `ReflectraceError` for an unknown verdict or finding, or a bad time."""
    given: defaultdict[str, list[str]] = defaultdict(list)
    for name, quoted, bare in _TERM.findall(text):
        if quoted or bare:
            given[name.lower()].append(quoted or bare)
    last = {name: values[-1] for name, values in given.items()}
    return build_selection(
        agent=last.get("agent"),
        variant=last.get("variant"),
        task=last.get("task"),
        labels=given["label"],
        verdicts=given["verdict"],
        findings=given["finding"],
        causes=given["cause"],
        since=last.get("since"),
        before=last.get("before"),
        search=given[""],
    )


def narrowed(text: str, term: str) -> str:
    """With one more term. It replaces those of its name, since a second verdict or finding would widen the choice."""
    name = next(_TERM.finditer(term))[1]
    others = (match[0] for match in _TERM.finditer(text) if not name or (match[1] or "").lower() != name)
    # An open quote would swallow the new term.
    closed = (f'{other}"' if _OPEN_QUOTE.match(other) else other for other in others)
    return " ".join(dict.fromkeys(filter(None, (*closed, term))))


class TermSuggester(Suggester):
    def __init__(self) -> None:
        super().__init__(case_sensitive=True)

    async def get_suggestion(self, value: str) -> str | None:
        started = value.rpartition(" ")[2]
        longer = (term for term in _COMPLETIONS if started and term.startswith(started) and term != started)
        return next((value + term[len(started) :] for term in longer), None)

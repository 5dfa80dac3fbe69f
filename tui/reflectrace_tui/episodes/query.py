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
    "cause:error:keyerror": "A cause, as the Why tab names it",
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
    """Raises a `ReflectraceError` for an unknown verdict, finding or cause, or a bad time."""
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


def term(name: str, value: str | None) -> str:
    """Empty where there is no value, or none that can be typed, as with both spaces and quotes."""
    if value and re.fullmatch(r'[^\s"]\S*', value):
        return f"{name}:{value}"
    return f'{name}:"{value}"' if value and '"' not in value else ""


def narrowed(text: str, added: str) -> str:
    """With one more term. It replaces those of its name, since a second verdict or finding would widen the choice."""
    name = next(_TERM.finditer(added))[1]
    others = (match[0] for match in _TERM.finditer(text) if not name or (match[1] or "").lower() != name)
    # An open quote would swallow the new term.
    closed = (f'{other}"' if _OPEN_QUOTE.match(other) else other for other in others)
    return " ".join(dict.fromkeys(filter(None, (*closed, added))))


class TermSuggester(Suggester):
    def __init__(self) -> None:
        super().__init__(case_sensitive=True)

    async def get_suggestion(self, value: str) -> str | None:
        started = value.rpartition(" ")[2]
        longer = (
            known for known in _COMPLETIONS if started and known.startswith(started) and known != started
        )
        return next((value + known[len(started) :] for known in longer), None)

"""The keys of the screen from which help was asked for, and what its marks mean."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from reflectrace.model import Verdict
from reflectrace.render import marks
from reflectrace.render.columns import fitted
from reflectrace_tui.episodes.query import TERMS
from reflectrace_tui.keys import Command, key
from reflectrace_tui.screen import CURSOR_KEYS
from reflectrace_tui.tab import TAB_KEYS
from reflectrace_tui.widgets.lines import TextView
from reflectrace_tui.widgets.picker import Dialog

_KEY_CELLS = 18
_MOST_KEYS = 4
_PLACES = ("This screen", "Tabs", "Under the cursor", "This pane", "Everywhere")
_SCREEN, _TABS, _CURSOR, _PANE, _EVERYWHERE = _PLACES
_VERDICTS: dict[Verdict, str] = {
    "first_try": "Passed at once",
    "converged": "Passed after reflection",
    "improving": "Not passed, still gaining",
    "stalled": "Stuck: repeats itself",
    "oscillating": "Stuck: returns to an earlier state",
    "regressing": "Stuck: ended below its best",
    "churning": "Stuck: keeps changing, with no gain",
    "unknown": "Too little evidence",
}


def _place(command: Command) -> str:
    if not isinstance(command.owner, Screen):
        return _EVERYWHERE if isinstance(command.owner, App) else _PANE
    if command.binding.tooltip in {binding.tooltip for binding in TAB_KEYS}:
        return _TABS
    return _CURSOR if command.binding.tooltip in {binding.tooltip for binding in CURSOR_KEYS} else _SCREEN


class HelpScreen(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [key("question_mark,f1", "close", "Close")]

    def __init__(self, commands: Sequence[Command]) -> None:
        super().__init__()
        self._commands = commands
        self._text = TextView(classes="pane")
        self._text.border_title = "Help"
        self._text.border_subtitle = "↑ ↓ scroll · esc closes"

    def compose(self) -> ComposeResult:
        yield self._text

    def on_mount(self) -> None:
        self._text.show(list(self._lines())[1:])

    def _lines(self) -> Iterator[Text]:
        groups: dict[str, list[tuple[Text, str]]] = {place: [] for place in _PLACES}
        for command in self._commands:
            keys = command.keys
            if len(keys) > _MOST_KEYS:
                keys = [keys[0], "…", keys[-1]]
            groups[_place(command)].append((Text(" ".join(keys), "bold blue"), command.binding.tooltip))
        groups["Verdicts"] = [(marks.verdict_mark(name), meaning) for name, meaning in _VERDICTS.items()]
        groups["Attempts"] = [(marks.result_marks([True, False, None]), "Passed, failed, not judged")]
        groups["Filter"] = [(Text(term, "cyan"), meaning) for term, meaning in TERMS.items()]
        for title, rows in groups.items():
            if rows:
                yield from (Text(), Text(f" {title}", "bold"))
                yield from (Text.assemble("  ", fitted(name, _KEY_CELLS), " ", said) for name, said in rows)

"""The keys of the screen from which help was asked for, and what its marks mean."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from reflectrace.analysis.causes.many import FINDING_SUMMARIES
from reflectrace.model import Verdict
from reflectrace.render import marks
from reflectrace.render.columns import fitted
from reflectrace_tui.episodes.columns import INFERRED_SIGN
from reflectrace_tui.episodes.query import TERMS
from reflectrace_tui.keys import Command, key
from reflectrace_tui.screen import CURSOR_KEYS
from reflectrace_tui.why.table import EVIDENCE
from reflectrace_tui.widgets.bars import paragraph
from reflectrace_tui.widgets.columns import in_columns
from reflectrace_tui.widgets.lines import FlowView
from reflectrace_tui.widgets.picker import Dialog

_MOST_KEYS = 4
_LEAST_NAME_CELLS = 14
_PLACES = ("This screen", "Under the cursor", "This pane", "Everywhere")
_SCREEN, _CURSOR, _PANE, _EVERYWHERE = _PLACES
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
_MARKS = [
    (marks.result_marks([True, False, None]), "An attempt passed, failed, or was not judged"),
    (Text("! … wrong", "red"), "The critic passed an answer that proved wrong"),
    (Text(INFERRED_SIGN, "dim"), "The verdict rests on steps or passes that were inferred"),
    (Text("damaged", "red"), "A part of the record is lost, so there is no verdict"),
    (Text("↳", "cyan"), "A replay or a fork: an episode that was run again"),
    (
        Text(" ").join(Text(sign, marks.STATUS_STYLES[name]) for name, sign in marks.STATUS_SIGNS.items()),
        "Running, raised an error, or its process died",
    ),
    (Text("≥"), "At least: some requests did not report their usage"),
]


def _place(command: Command) -> str:
    if not isinstance(command.owner, Screen):
        return _EVERYWHERE if isinstance(command.owner, App) else _PANE
    return _CURSOR if command.binding.tooltip in {binding.tooltip for binding in CURSOR_KEYS} else _SCREEN


def _group(title: str, rows: Sequence[tuple[Text, str]], width: int) -> Iterator[Text]:
    yield Text(title, "bold")
    cells = max(_LEAST_NAME_CELLS, *(name.cell_len for name, _ in rows))
    for name, meaning in rows:
        for number, line in enumerate(paragraph(Text(meaning), width - cells - 3)):
            yield Text.assemble(" ", fitted(Text() if number else name, cells), "  ", line)


class HelpScreen(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("question_mark,f1", "close", "Close"),
        key("space", "read_on", "Read on"),
    ]

    def __init__(self, commands: Sequence[Command]) -> None:
        super().__init__()
        self._commands = commands
        self._text = FlowView(self._lay_out)
        self._text.border_title = "Help: keys, verdicts, findings and marks"
        self._text.border_subtitle = "space reads on · esc closes"

    def compose(self) -> ComposeResult:
        yield self._text

    def action_read_on(self) -> None:
        self._text.action_turn(1)

    def _lay_out(self, width: int) -> list[Text]:
        keys: dict[str, list[tuple[Text, str]]] = {place: [] for place in _PLACES}
        for command in self._commands:
            names = command.keys
            if len(names) > _MOST_KEYS:
                names = [names[0], "…", names[-1]]
            keys[_place(command)].append((Text(" ".join(names), "bold blue"), command.binding.tooltip))
        meanings = {
            "Verdicts": [(marks.verdict_mark(name), meaning) for name, meaning in _VERDICTS.items()],
            "Findings": [(Text(kind, "yellow"), meaning) for kind, meaning in FINDING_SUMMARIES.items()],
            "Marks": _MARKS,
            "Evidence for a cause": [(Text(word, style), said) for word, style, said in EVIDENCE.values()],
        }
        keys["Filter"] = [(Text(term, "cyan"), meaning) for term, meaning in TERMS.items()]
        groups = [(title, rows) for title, rows in (keys | meanings).items() if rows]
        return in_columns(
            groups, lambda group, cells: _group(*group, cells), width, len(groups) - len(meanings)
        )

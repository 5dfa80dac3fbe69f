"""A command that has been copied, with what it does."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from reflectrace.render.text import literal
from reflectrace_tui.keys import key
from reflectrace_tui.reruns import ShellCommand
from reflectrace_tui.widgets.bars import paragraph
from reflectrace_tui.widgets.lines import FlowView
from reflectrace_tui.widgets.picker import Dialog


class CommandDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "close", "Close"),
        key("o", "page", "Open the command in $PAGER"),
    ]

    def __init__(self, command: ShellCommand, page: Callable[[str], None]) -> None:
        super().__init__()
        self._command, self._page = command, page

    def compose(self) -> ComposeResult:
        view = FlowView(lambda width: list(self._lines(width)))
        view.border_title, view.border_subtitle = "Copied", "o opens it in $PAGER · esc closes"
        yield view

    def _lines(self, width: int) -> Iterator[Text]:
        command = self._command
        for said, style in [(command.line, "bold cyan"), *((note, "") for note in command.notes)]:
            yield Text()
            yield from paragraph(literal(said, style), width)
        if command.options:
            yield from (Text(), Text("Add what to change:", "bold"))
            yield from (Text.assemble((f"  {name:<22}", "cyan"), does) for name, does in command.options)
        yield Text()

    def action_page(self) -> None:
        self._page(self._command.line)

"""A one-line box to type a filter or a search in."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.message import Message
from textual.suggester import Suggester
from textual.widgets import Input

from reflectrace.render.text import safe
from reflectrace_tui.keys import key


class SearchBox(Input):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "submit", "Keep what is typed", bar="done"),
        key("down", "submit", "Leave the box"),
        key("escape", "cancel", "Clear what is typed", bar="clear"),
        Binding("tab", "cursor_right", show=False, tooltip="Complete the term"),
    ]

    class Cancelled(Message):
        """The box was emptied, and should be left."""

    def __init__(self, placeholder: str, suggester: Suggester | None = None) -> None:
        super().__init__(placeholder=placeholder, suggester=suggester, compact=True, select_on_focus=False)
        self.cursor_blink = False

    def check_consume_key(self, key: str, character: str | None) -> bool:
        """Textual knows no character for `slash`, and would leave it to the binding that opens the box."""
        return key == "slash" or super().check_consume_key(key, character)

    def validate_value(self, value: str) -> str:
        """Text that was copied from a trace may be pasted here."""
        return safe(value)

    def action_cancel(self) -> None:
        self.clear()
        self.post_message(self.Cancelled())

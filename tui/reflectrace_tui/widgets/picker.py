"""Choose one of a few things."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import ModalScreen

from reflectrace_tui.keys import TAB_KEYS, key
from reflectrace_tui.widgets.lines import CursorView


class Choices(CursorView):
    ONE_CLICK = True

    rows: Sequence[Text] = ()

    def show(self, rows: Sequence[Text], cursor: int = 0) -> None:
        self.rows = rows
        self.set_count(len(rows))
        self.place(cursor)

    def draw(self, index: int, width: int) -> Text:
        return Text.assemble(self.pointer(index), self.rows[index])


class Dialog(ModalScreen[None], inherit_bindings=False):
    # A dialog does not pass keys on to the app, so it has the tabs' keys itself.
    BINDINGS: ClassVar[list[BindingType]] = [key("escape,q,ctrl+c", "close", "Close"), *TAB_KEYS]

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_close()


class Picker(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [key("enter", "choose", "Choose")]

    def __init__(
        self, title: str, rows: Sequence[Text], chosen: Callable[[int], None], current: int = 0
    ) -> None:
        super().__init__()
        self._rows, self._chosen, self._current = rows, chosen, current
        self._choices = Choices(classes="pane")
        self._choices.border_title = title
        self._choices.border_subtitle = "enter chooses · esc closes"

    def compose(self) -> ComposeResult:
        yield self._choices

    def on_mount(self) -> None:
        self._choices.show(self._rows, self._current)

    def on_cursor_view_chosen(self) -> None:
        self.action_choose()

    def action_choose(self) -> None:
        if self.is_active:
            self.dismiss()
            self._chosen(self._choices.cursor)

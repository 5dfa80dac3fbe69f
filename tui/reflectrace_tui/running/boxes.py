"""The widgets in which a form's fields are filled in. Each has its text in `value`."""

from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.message import Message
from textual.widgets import Input, TextArea
from textual.widgets.text_area import Edit, EditResult

from reflectrace.render.text import literal, safe
from reflectrace_tui.keys import key
from reflectrace_tui.running.form import Field
from reflectrace_tui.widgets.bars import Bar, clickable


class TextBox(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [key("ctrl+a", "select_all", "Select all the text")]

    def __init__(self, field: Field) -> None:
        super().__init__(safe(field.value), placeholder=field.placeholder, highlight_cursor_line=False)
        self.cursor_blink = False
        self.border_title = literal(field.label)

    @property
    def value(self) -> str:
        return self.text

    def on_mount(self) -> None:
        self.move_cursor(self.document.end)

    def edit(self, edit: Edit) -> EditResult:
        """Text that was copied from a trace may be pasted here. Terminals paste a line's end as a carriage return."""
        edit.text = safe(edit.text.replace("\r\n", "\n").replace("\r", "\n"))
        return super().edit(edit)


class NumberBox(Input):
    def __init__(self, field: Field) -> None:
        super().__init__(field.value, field.placeholder, restrict=r"[0-9.]*", max_length=7, compact=True)
        self.cursor_blink = False


class ChoiceBox(Bar, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("right,l,space", "turn(1)", "Next choice"),
        key("left,h", "turn(-1)", "Previous choice"),
    ]

    class Changed(Message):
        pass

    def __init__(self, field: Field) -> None:
        super().__init__(self._line)
        self._field, self.value = field, field.value
        self.can_focus = len(field.choices) > 1

    def _line(self, width: int) -> list[Text]:
        line = Text.assemble((self._field.label, "dim"))
        for index, choice in enumerate(self._field.choices):
            shown = literal(f"● {choice}", "bold") if choice == self.value else literal(f"○ {choice}")
            line += Text.assemble("  ", clickable(shown, f"focused.choose({index})"))
        return [line]

    def action_turn(self, step: int) -> None:
        self.action_choose(self._field.choices.index(self.value) + step)

    def action_choose(self, index: int) -> None:
        self.value = self._field.choices[index % len(self._field.choices)]
        self.redraw()
        self.post_message(self.Changed())


def box_for(field: Field) -> TextBox | NumberBox | ChoiceBox:
    return (ChoiceBox if field.choices else NumberBox if field.is_number else TextBox)(field)

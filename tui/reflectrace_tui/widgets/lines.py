"""Scrolling panes that draw only the rows in view, however many there are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from reflectrace_tui.keys import key

# Rows that are kept in view beyond the cursor.
_MARGIN = 2


def as_strip(widget: Widget, line: Text, width: int, style: Style) -> Strip:
    if line.cell_len > width:
        line = line.copy()
        line.truncate(width, overflow="ellipsis")
    # `render` leaves out the style of a text that has no spans.
    segments = Text.assemble(line).render(widget.app.console)
    return Strip(segments).adjust_cell_length(width).apply_style(style)


class LineView(ScrollView, can_focus=True, inherit_bindings=False):
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        key("down,j", "move(1)", "Down"),
        key("up,k", "move(-1)", "Up"),
        key("pagedown,ctrl+d", "turn(1)", "A page down"),
        key("pageup,ctrl+u", "turn(-1)", "A page up"),
        key("home,g", "end(-1)", "To the top"),
        key("end,G", "end(1)", "To the bottom"),
    ]
    # Rows at the top that do not scroll. They are drawn with negative indexes.
    FIXED = 0

    count = 0

    @property
    def width(self) -> int:
        return self.scrollable_content_region.width

    @property
    def page_height(self) -> int:
        return max(1, self.size.height - self.FIXED)

    @property
    def top(self) -> int:
        return self.scroll_offset.y

    def draw(self, index: int, width: int) -> Text:
        raise NotImplementedError

    def row_style(self, index: int) -> Style:
        return self.rich_style

    def set_count(self, count: int) -> None:
        self.count = count
        self.virtual_size = Size(0, count + self.FIXED)
        self.scroll_top_to(self.top)
        self.refresh()

    def scroll_top_to(self, row: int) -> None:
        self.scroll_target_y = self.scroll_y = max(0, min(row, self.count - self.page_height))

    def index_at(self, y: int) -> int:
        return y - self.FIXED + (self.top if y >= self.FIXED else 0)

    def render_line(self, y: int) -> Strip:
        index = self.index_at(y)
        if index >= self.count:
            return Strip.blank(self.width, self.rich_style)
        return as_strip(self, self.draw(index, self.width), self.width, self.row_style(index))

    def action_move(self, rows: int) -> None:
        self.scroll_top_to(self.top + rows)

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * max(1, self.page_height - 1))

    def action_end(self, direction: int) -> None:
        self.action_move(direction * self.count)


class TextView(LineView):
    """Lines that are wrapped already."""

    lines: Sequence[Text] = ()

    def show(self, lines: Sequence[Text], top: int = 0) -> None:
        self.lines = lines
        self.set_count(len(lines))
        self.scroll_top_to(top)

    def draw(self, index: int, width: int) -> Text:
        return self.lines[index]


class FlowView(TextView):
    """A few pages at most, which are laid out again for each width."""

    def __init__(self, lay_out: Callable[[int], list[Text]]) -> None:
        super().__init__(classes="pane")
        self._lay_out = lay_out

    def flow(self, *, keep_place: bool = True) -> None:
        if self.width > 0:
            self.show(self._lay_out(self.width), self.top if keep_place else 0)

    def on_resize(self) -> None:
        self.flow()


class CursorView(LineView):
    """Rows of which one is highlighted. A click moves the cursor, and a second one chooses the row."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"cursor"}

    # Whether the first click chooses too.
    ONE_CLICK = False
    HIGHLIGHT_NEEDS_FOCUS = False

    @dataclass
    class Moved(Message):
        """The user moved the cursor."""

        view: "CursorView"

    @dataclass
    class Chosen(Message):
        """The user clicked the highlighted row."""

        view: "CursorView"

    cursor = 0

    def row_style(self, index: int) -> Style:
        highlighted = index == self.cursor and (self.has_focus or not self.HIGHLIGHT_NEEDS_FOCUS)
        return self.get_component_rich_style("cursor") if highlighted else self.rich_style

    def pointer(self, index: int) -> Text:
        return Text("▌" if index == self.cursor else " ", "blue")

    def place(self, index: int) -> None:
        """Puts the cursor on the row, and the row in view."""
        self.cursor = max(0, min(index, self.count - 1))
        margin = min(_MARGIN, (self.page_height - 1) // 2)
        lowest = self.cursor + margin + 1 - self.page_height
        self.scroll_top_to(min(max(self.top, lowest), self.cursor - margin))
        self.refresh()

    def is_selectable(self, index: int) -> bool:
        return True

    def moved(self) -> None:
        self.post_message(self.Moved(self))

    def on_resize(self) -> None:
        self.place(self.cursor)

    def action_move(self, rows: int) -> None:
        self.place(self.cursor + rows)
        self.moved()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        index = -1 if offset is None else self.index_at(offset.y)
        if not 0 <= index < self.count or not self.is_selectable(index):
            return
        # Not scrolled, so that the second click of a double one lands on the same row.
        again, self.cursor = index == self.cursor, index
        self.refresh()
        self.post_message(self.Chosen(self) if again or self.ONE_CLICK else self.Moved(self))

"""The rows of episodes."""

from collections.abc import Callable
from datetime import datetime

from rich.text import Text
from textual import events
from textual.message import Message

from reflectrace.model import EpisodeSummary
from reflectrace.render import marks
from reflectrace.store.interface import Order
from reflectrace_tui.episodes.columns import Widths, fit_columns, heading
from reflectrace_tui.episodes.window import Window
from reflectrace_tui.widgets.lines import CursorView

# Each order, what it is called, and the column that stands for it.
ORDERS: dict[Order, tuple[str, str]] = {
    "newest": ("newest first", "age"),
    "worst": ("worst first", "verdict"),
    "cost": ("highest cost first", "cost"),
    "tokens": ("most tokens first", "tokens"),
    "attempts": ("most attempts first", "attempts"),
    "task": ("by task", "task"),
    "agent": ("by agent", "agent"),
    "oldest": ("oldest first", "age"),
}


class EpisodeTable(CursorView):
    FIXED = 1

    class Scrolled(Message):
        """Other rows are in view."""

    class Sorted(Message):
        def __init__(self, order: Order) -> None:
            super().__init__()
            self.order = order

    def __init__(self, clock: Callable[[], datetime]) -> None:
        super().__init__(classes="pane")
        self.window = Window()
        self.order: Order = "newest"
        self.marked: list[str] = []
        self._clock = clock
        self._widths: Widths = {}
        self._ages: list[str] = []

    @property
    def highlighted(self) -> EpisodeSummary | None:
        return self.window.at(self.cursor)

    def start_over(self, window: Window) -> None:
        """The cursor keeps its number, so that keys typed ahead of the rows count."""
        self.window, self._widths = window, window.widths
        self.set_count(window.count)
        self.place(self.cursor)

    def show(self, window: Window, shift: int = 0) -> None:
        """The cursor stays on its episode, which is now `shift` rows further down."""
        anchor, top, in_view = self.highlighted, self.top, 0 <= self.cursor - self.top < self.page_height
        found = window.index_of(anchor.id if anchor else None)
        shift = shift if found is None else found - self.cursor
        # Columns only ever grow, so that they stand still while the list scrolls.
        grown = {name: max(width, self._widths.get(name, 0)) for name, width in window.widths.items()}
        self.window, self._widths = window, {**self._widths, **grown}
        self.set_count(window.count)
        self.cursor = max(0, min(self.cursor + shift, window.count - 1))
        # At the very top, the rows move down to let new episodes be seen.
        if top:
            self.scroll_top_to(top + shift)
        if in_view and not 0 <= self.cursor - self.top < self.page_height:
            self.place(self.cursor)
        elif self.highlighted is None:
            # The mouse has scrolled so far that the cursor's row is no longer held.
            self.cursor = max(self.top, min(self.cursor, self.top + self.page_height - 1))

    def keep_ages(self) -> None:
        episodes = map(self.window.at, range(self.top, self.top + self.page_height))
        ages = [marks.age(episode.started_at, self._clock()) for episode in episodes if episode]
        if ages != self._ages:
            self._ages = ages
            self.refresh()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.post_message(self.Scrolled())

    def draw(self, index: int, width: int) -> Text:
        columns = fit_columns(self._widths, width - 3)
        if index < 0:
            lead, cells = Text("  "), [self._heading(name, columns.terse) for name in columns.widths]
        elif episode := self.window.at(index):
            lead = Text.assemble(self.pointer(index), ("◆" if episode.id in self.marked else " ", "yellow"))
            cells = [columns.cell(name, episode, self._clock()) for name in columns.widths]
        else:
            return Text.assemble(self.pointer(index), (" …", "dim"))
        return Text.assemble(lead, columns.joined(cells))

    def _heading(self, name: str, terse: bool) -> Text:
        sorts = ORDERS[self.order][1] == name
        text = Text(heading(name, terse) + ("▾" if sorts else ""), "bold" if sorts else "bold dim")
        text.apply_meta({"column": name})
        return text

    def on_click(self, event: events.Click) -> None:
        orders = [order for order, (_, column) in ORDERS.items() if column == event.style.meta.get("column")]
        if orders:
            self.post_message(self.Sorted(orders[-1] if self.order == orders[0] else orders[0]))

"""The lines of a diff, and the way from one change to the next."""

from collections.abc import Callable
from typing import ClassVar

from rich.style import Style
from rich.text import Span, Text

from reflectrace.render.diff.comparison import RenderedDiff
from reflectrace.render.diff.page import ADDED_WORDS, REMOVED_WORDS, STRUCK_WORDS
from reflectrace.text.phrases import counted
from reflectrace_tui.widgets.lines import TextView

# Lines that are kept in view above a change.
_LEAD = 3
_TINTS = {
    REMOVED_WORDS: ("bold red", "removed"),
    STRUCK_WORDS: ("red strike", "removed"),
    ADDED_WORDS: ("bold green", "added"),
}


class DiffView(TextView):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"added", "removed"}

    def __init__(self, resized: Callable[[], None]) -> None:
        super().__init__(classes="pane")
        self.changes: list[int] = []
        # Which of the changes was last gone to.
        self.change: int | None = None
        self._resized = resized

    @property
    def text_width(self) -> int:
        """Beside the column that points at the current change."""
        return self.width - 1

    def show_diff(self, diff: RenderedDiff, *, keep_place: bool = False) -> None:
        top = self.top * len(diff.lines) // max(1, self.count) if keep_place else 0
        self.changes, self.change = diff.changes, None
        self.show(diff.lines, top)
        self._count_changes()

    def show_note(self, note: str) -> None:
        self.show_diff(RenderedDiff([Text(note, "dim")], []))
        self.border_subtitle = ""

    def go_to_change(self, direction: int) -> None:
        """From the current change while it is in view, and otherwise from what is in view. Wraps at the ends."""
        if self.change is not None and 0 <= self.changes[self.change] - self.top < self.page_height:
            self.change += direction
        else:
            self.change = sum(line < self.top for line in self.changes) - (direction < 0)
        self.change %= len(self.changes)
        if not 0 <= self.changes[self.change] - self.top < self.page_height - _LEAD:
            self.scroll_top_to(self.changes[self.change] - _LEAD)
        self._count_changes()
        self.refresh()

    def _count_changes(self) -> None:
        count = len(self.changes)
        if self.change is None:
            self.border_subtitle = counted(count, "change") if count else "no changes"
        else:
            self.border_subtitle = f"change {self.change + 1:,} of {count:,}"

    def draw(self, index: int, width: int) -> Text:
        line = self.lines[index]
        tinted = Text(line.plain, line.style, spans=list(map(self._tinted, line.spans)))
        current = self.change is not None and self.changes[self.change] == index
        return Text.assemble(("▌" if current else " ", "blue"), tinted)

    def _tinted(self, span: Span) -> Span:
        """A background is easier to read than the underline that a plain terminal gets."""
        if not isinstance(span.style, str) or span.style not in _TINTS or self.app.native_ansi_color:
            return span
        words, part = _TINTS[span.style]
        tint = Style(bgcolor=self.get_component_rich_style(part).bgcolor)
        return span._replace(style=Style.parse(words) + tint)

    def on_resize(self) -> None:
        self._resized()

"""The lines of a diff, and the way from one change to the next."""

from collections.abc import Callable
from typing import ClassVar

from rich.style import Style
from rich.text import Span, Text

from reflectrace.render.diff.comparison import LINES_FROM_EDIT, RenderedDiff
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
    """The first line names the two sides, and stays in view."""

    FIXED = 1
    COMPONENT_CLASSES: ClassVar[set[str]] = {"added", "removed"}

    def __init__(self, resized: Callable[[], None]) -> None:
        super().__init__(classes="pane")
        self.changes: list[int] = []
        # Which of the changes was last gone to.
        self.change: int | None = None
        self._resized = resized
        self._diff = RenderedDiff([Text()], [])
        # Where it was scrolled to when it opened. Until the user moves on, a resize opens it again.
        self._opened_at: int | None = 0

    @property
    def text_width(self) -> int:
        """Beside the column that points at the current change."""
        return self.width - 1

    @property
    def _is_as_opened(self) -> bool:
        """A pane that has grown may no longer scroll as far."""
        farthest = max(0, self.count - self.page_height)
        return self._opened_at is not None and self.top == min(self._opened_at, farthest)

    def show_diff(self, diff: RenderedDiff, *, keep_place: bool = False, refolded: bool = False) -> None:
        """One that was only folded or unfolded keeps its place even at the top, where the critique unfolds."""
        lines, moved = diff.lines[self.FIXED :], keep_place and (refolded or not self._is_as_opened)
        self._diff, self.changes, self.change = diff, [line - self.FIXED for line in diff.changes], None
        self.show(lines, self.top * len(lines) // max(1, self.count))
        self._opened_at = None
        if not moved:
            self._open()
        self._count_changes()

    def _open(self) -> None:
        """At the top, unless the first edit would then be out of view."""
        edit = (self._diff.first_edit or 0) - self.FIXED
        self.scroll_top_to(edit + min(LINES_FROM_EDIT, self.page_height) - self.page_height)
        self._opened_at = self.top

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
        line = self._diff.lines[index + self.FIXED]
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
        if self._is_as_opened:
            self._open()
        self._resized()

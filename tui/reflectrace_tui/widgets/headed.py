"""A list in which some rows are headings."""

from reflectrace_tui.widgets.lines import CursorView


class HeadedView(CursorView):
    """The cursor passes over the rows that are not `is_selectable`."""

    def place(self, index: int) -> None:
        stops = [position for position in range(self.count) if self.is_selectable(position)] or [0]
        if index > self.cursor:
            super().place(next((position for position in stops if position >= index), stops[-1]))
        else:
            super().place(next((position for position in reversed(stops) if position <= index), stops[0]))

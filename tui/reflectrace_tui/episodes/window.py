"""The few hundred rows of the list that are held at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reflectrace.model import EpisodeSummary
from reflectrace.store.interface import Order, Totals
from reflectrace.store.selection import Selection
from reflectrace_tui.episodes.columns import Widths, needed_widths
from reflectrace_tui.source import Source

# Several screens on either side of the one in view, so that scrolling seldom waits.
WINDOW_ROWS = 400


@dataclass(frozen=True, slots=True)
class Window:
    totals: Totals | None = None
    start: int = 0
    rows: Sequence[EpisodeSummary] = ()
    widths: Widths = field(default_factory=dict)

    @property
    def count(self) -> int:
        return self.totals.episodes if self.totals else 0

    def at(self, index: int) -> EpisodeSummary | None:
        return self.rows[index - self.start] if 0 <= index - self.start < len(self.rows) else None

    def index_of(self, episode_id: str | None) -> int | None:
        ids = [episode.id for episode in self.rows]
        return self.start + ids.index(episode_id) if episode_id in ids else None

    def covers(self, first: int, end: int) -> bool:
        return self.start <= max(0, first) and min(end, self.count) <= self.start + WINDOW_ROWS


@dataclass(frozen=True, slots=True)
class Listing:
    """One filter in one order. Its methods are for worker threads."""

    source: Source
    selection: Selection
    order: Order

    def around(self, index: int, totals: Totals | None = None) -> Window:
        with self.source.reading() as reader:
            totals = totals or reader.totals(self.selection)
            start = max(0, min(index - WINDOW_ROWS // 2, totals.episodes - WINDOW_ROWS))
            rows = reader.summaries(self.selection, self.order, WINDOW_ROWS, start)
        return Window(totals, start, rows, needed_widths(rows))

    def reload_around(self, middle: int, anchor: str | None, was_at: int) -> tuple[Window, int]:
        """The window around the same rows after the store has changed, and by how many places they moved."""
        window = self.around(middle)
        found = window.index_of(anchor)
        if found is None and anchor:
            with self.source.reading() as reader:
                found = reader.position(self.selection, self.order, anchor)
            if found is not None and found != was_at:
                window = self.around(middle + found - was_at, window.totals)
        return window, 0 if found is None else found - was_at

"""The bar that plays an episode, and that is dragged to scrub through it."""

from rich.text import Text
from textual import events
from textual.message import Message
from textual.timer import Timer

from reflectrace.render import marks
from reflectrace_tui.episode.timeline import Timeline
from reflectrace_tui.widgets.bars import Bar, clickable, dotted, spread

# In rows a second. Recorded times would flash past a test run, and sit for a minute on a model's reply.
SPEEDS = (0.5, 1, 2, 4, 8, 16)
_STATE_CELLS = len("▶ playing 0.5x ")
# A bar this wide has room for the totals of the whole episode too.
_TOTALS_WIDTH = 110
# Where the figures would leave less than this to the track, they get a line of their own.
_LEAST_TRACK = 12


class Player(Bar):
    class Seek(Message):
        """The bar was played or dragged to this row."""

        def __init__(self, index: int) -> None:
            super().__init__()
            self.index = index

    def __init__(self) -> None:
        super().__init__(self._draw_track)
        self.speed: float = 1
        self.following = False
        self._timeline: Timeline | None = None
        self._index = 0
        self._timer: Timer | None = None
        self._dragging = False
        self._cells = 0

    @property
    def playing(self) -> bool:
        return self._timer is not None

    @property
    def _last(self) -> int:
        return len(self._timeline.rows) - 1 if self._timeline else 0

    def show(self, timeline: Timeline, index: int) -> None:
        self._timeline, self._index = timeline, index
        self.following &= timeline.episode.status == "running"
        self.redraw()

    def pause(self) -> None:
        if self._timer:
            self._timer.stop()
        self._timer, self.following = None, False
        self.redraw()

    def toggle(self) -> None:
        if self.playing or self.following:
            self.pause()
        else:
            self.post_message(self.Seek(self._index + 1 if self._index < self._last else 0))
            self._play()

    def follow(self) -> None:
        self.pause()
        self.following = True
        self.post_message(self.Seek(self._last))

    def change_speed(self, by: int) -> None:
        self.speed = SPEEDS[max(0, min(SPEEDS.index(self.speed) + by, len(SPEEDS) - 1))]
        if self.playing:
            self._play()
        self.redraw()

    def _play(self) -> None:
        self.pause()
        self._timer = self.set_interval(1 / self.speed, self._advance)
        self.redraw()

    def _advance(self) -> None:
        if self._index < self._last:
            self.post_message(self.Seek(self._index + 1))
        else:
            # Following ends at once unless the episode is still running.
            self.follow()

    def _draw_track(self, width: int) -> list[Text]:
        if self._timeline is None:
            return [Text()]
        figures = _progress(self._timeline, self._index, totals=width >= _TOTALS_WIDTH)
        # As wide as they will be at the end, so that the track keeps its length.
        widest = _progress(self._timeline, self._last, totals=width >= _TOTALS_WIDTH).cell_len + 3
        stacked = width - _STATE_CELLS - widest < _LEAST_TRACK
        self._cells = cells = max(2, width - _STATE_CELLS - widest * (not stacked))
        scale = (cells - 1) / max(1, self._last)
        here = round(self._index * scale)
        track = [("━", "blue") if index < here else ("─", "dim") for index in range(cells)]
        for index in self._timeline.headings:
            place = round(index * scale)
            track[place] = ("┿", "blue") if place < here else ("┼", "dim")
        track[here] = ("●", "bold blue")
        state = f"▶ playing {self.speed:g}x" if self.playing else f"‖ paused {self.speed:g}x"
        state = "● following" if self.following else state
        label = Text(state.ljust(_STATE_CELLS), "cyan" if self.playing or self.following else "dim")
        line = Text.assemble(clickable(label, "play"), *track)
        return [line, figures] if stacked else [spread(line, figures, width)]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if 0 <= event.x - self.gutter.left - _STATE_CELLS < self._cells:
            self._dragging = True
            self.capture_mouse()
            self._seek(event)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._dragging:
            self._seek(event)

    def on_mouse_up(self) -> None:
        self._dragging = False
        self.release_mouse()

    def _seek(self, event: events.MouseEvent) -> None:
        share = (event.x - self.gutter.left - _STATE_CELLS) / (self._cells - 1)
        self.pause()
        self.post_message(self.Seek(round(max(0, min(1, share)) * self._last)))


def _progress(timeline: Timeline, index: int, *, totals: bool) -> Text:
    """With `totals`, each figure is followed by that of the whole episode."""
    whole, spent = timeline.episode.usage, timeline.spent(index)
    parts = [Text(f"step {timeline.step_number(index):,} of {len(timeline.steps):,}")]
    if whole.tokens is not None:
        of = f" of {marks.tokens(whole)}" if totals else ""
        parts.append(Text.assemble(marks.tokens(spent) if spent else "0", (of, "dim"), " tokens"))
    if whole.cost_usd is not None:
        of = f" of {marks.cost(whole)}" if totals else ""
        parts.append(Text.assemble(marks.cost(spent) if spent else "$0", (of, "dim")))
    return dotted(*parts)

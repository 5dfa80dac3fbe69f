"""A screen that keeps up with the store, and shows what went wrong in reading it."""

from time import monotonic
from typing import TYPE_CHECKING, cast

from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen

from reflectrace.render.text import literal, one_line, safe
from reflectrace_tui.jobs import Job
from reflectrace_tui.source import Version
from reflectrace_tui.widgets.bars import Bar, KeyBar, paragraph

if TYPE_CHECKING:
    from reflectrace_tui.app import ReflectraceApp

_PROBLEM_LINES = 3
_NO_VERSION = (-1, -1)
# After a failed load or a summary of the whole store, wait this many times as long as it took before reloading. That
# leaves the machine to the agents, and a server to its other users.
_BACK_OFF_FACTOR = 3


class LiveScreen(Screen[None], inherit_bindings=False):
    def __init__(self) -> None:
        super().__init__()
        self.problem = ""
        # The version of the store that the screen shows, or is loading.
        self._seen: Version | None = _NO_VERSION
        self._no_reload_until = 0.0
        self.loading_job = Job(self, "read the store", self._not_loaded)
        self.top_bar = Bar(self.headline, id="top")
        self._problem_bar = Bar(self._draw_problem, id="problem")

    @property
    def ui(self) -> "ReflectraceApp":
        return cast("ReflectraceApp", self.app)

    def compose(self) -> ComposeResult:
        yield self.top_bar
        yield self._problem_bar
        yield from self.compose_body()
        yield KeyBar()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def headline(self, width: int) -> list[Text]:
        """The lines at the top."""
        raise NotImplementedError

    def reload(self) -> None:
        """Read the store again, as the `loading_job`."""
        raise NotImplementedError

    def on_screen_resume(self) -> None:
        self.refresh_if_stale()

    def refresh_if_stale(self) -> None:
        """Called after each poll. A load under way is not restarted, or with a busy agent it would never end."""
        idle = not self.loading_job.busy and monotonic() >= self._no_reload_until
        if self.ui.polled and self.ui.version != self._seen and idle:
            self._seen = self.ui.version
            self.reload()
        self._problem_bar.redraw()

    def back_off(self) -> None:
        """Delay the next automatic reload. Call it when a load has ended."""
        now = monotonic()
        self._no_reload_until = now + _BACK_OFF_FACTOR * (now - self.loading_job.asked_at)

    def _not_loaded(self, problem: str) -> None:
        self.back_off()
        self._seen = _NO_VERSION
        self.fail(problem)

    def fail(self, problem: str) -> None:
        """Shown until it is called again with no problem."""
        self.problem = problem
        self._problem_bar.redraw()

    def say(self, message: str, *, failed: bool = False) -> None:
        self.app.clear_notifications()
        self.notify(safe(message), severity="error" if failed else "information", markup=False)

    def _draw_problem(self, width: int) -> list[Text]:
        problem = self.ui.store_problem or self.problem
        return paragraph(literal(f"✗ {one_line(problem, 600)}"), width, _PROBLEM_LINES) if problem else []

    def action_pane(self, direction: int) -> None:
        (self.focus_next if direction > 0 else self.focus_previous)(".pane")

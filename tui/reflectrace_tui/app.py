"""The application: its tabs, the polling of the store, and the keys that work on every screen."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial, reduce
from pathlib import Path
from typing import Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from reflectrace.core import faults
from reflectrace.core.errors import ReflectraceError
from reflectrace.render.text import safe
from reflectrace.store.selection import Selection
from reflectrace_tui import themes
from reflectrace_tui.diff.screen import DiffScreen
from reflectrace_tui.episode.screen import EpisodeScreen
from reflectrace_tui.episode.timeline import attempt_key
from reflectrace_tui.episodes.query import narrowed, parse_filter
from reflectrace_tui.episodes.screen import EpisodesScreen
from reflectrace_tui.help import HelpScreen
from reflectrace_tui.jobs import Job
from reflectrace_tui.keys import TAB_KEYS, TABS, commands, key
from reflectrace_tui.lessons.screen import LessonsScreen
from reflectrace_tui.report.screen import ReportScreen
from reflectrace_tui.screen import TraceScreen
from reflectrace_tui.source import Source, Version
from reflectrace_tui.why.screen import WhyScreen

# With the fold and the query after it, a new step is on screen within a second.
POLL_S = 0.3
_WARNING_S = 15


class ReflectraceApp(App[None], inherit_bindings=False):
    TITLE = "reflectrace"
    CSS_PATH = "app.tcss"
    # The top-level tabs. Each has its own stack of screens.
    MODES: ClassVar[dict[str, str | Callable[[], Screen[Any]]]] = dict(
        zip(TABS, (EpisodesScreen, ReportScreen, LessonsScreen, WhyScreen), strict=True)
    )
    DEFAULT_MODE = TABS[0]
    BINDINGS: ClassVar[list[BindingType]] = [
        *TAB_KEYS,
        key("question_mark,f1", "help", "Explain the keys, verdicts, findings and marks", bar="help"),
        Binding("ctrl+p", "command_palette", show=False, priority=True, tooltip="Open the command palette"),
        key("t", "switch_theme", "Switch between dark and light"),
        key("q,ctrl+q,ctrl+c", "quit", "Quit", bar="quit"),
    ]

    def __init__(
        self,
        store: Path | str,
        episode_id: str | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        # Without this, Textual answers NO_COLOR with shades of grey, and not with the terminal's own two colours.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.source = Source(store)
        self.clock = clock
        # What the filter box says, for every tab. While that has a problem, the last good selection holds.
        self.filter_text = self.filter_problem = ""
        self.selection = Selection()
        # The tab that sent the user to the list, and the filter that it had.
        self.return_to: tuple[str, str] | None = None
        # The result of the last poll. The version is None while there is no store.
        self.version: Version | None = None
        self.polled = False
        self.had_store = False
        self.store_problem = ""
        self._first_episode = episode_id
        self._polling = Job(self, "read the store", self._poll_failed)
        self.HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (72, "-wide")]
        self.VERTICAL_BREAKPOINTS = [(0, "-short"), (32, "-tall")]
        self.animation_level = "none"
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.ansi_theme_dark, self.ansi_theme_light = themes.DARK_COLOURS, themes.LIGHT_COLOURS
        self.theme = themes.COLOURLESS if self.no_color else themes.starting_theme(self.available_themes)

    def on_load(self) -> None:
        # From Python 3.12, Textual's `run` starts tasks eagerly. The first tab then mounts before it is on the screen
        # stack, and its input box crashes the app. Ordinary tasks also match Python 3.11 and `run_test`.
        asyncio.get_running_loop().set_task_factory(None)

    def on_mount(self) -> None:
        faults.logger.addFilter(self._show_warning)
        self.poll()
        self.set_interval(POLL_S, self.poll)
        if self._first_episode:
            self.open_episode(self._first_episode)

    def on_unmount(self) -> None:
        self.source.close()
        faults.logger.removeFilter(self._show_warning)

    def _show_warning(self, record: logging.LogRecord) -> bool:
        """In place of standard error, where it would be drawn over the screen."""
        # The shortfall has a bar of its own, which stays for as long as it lasts.
        if (message := record.getMessage()) != self.source.shortfall:
            self.notify(safe(message), severity="warning", timeout=_WARNING_S, markup=False)
        return False

    def set_filter(self, text: str) -> None:
        self.filter_text, self.return_to = text, None
        try:
            self.selection, self.filter_problem = parse_filter(text), ""
        except ReflectraceError as error:
            self.filter_problem = str(error)

    def list_episodes(self, *terms: str) -> None:
        """Those of the current filter that also match the terms."""
        here = self.current_mode, self.filter_text
        self.set_filter(reduce(narrowed, filter(None, terms), self.filter_text))
        self.return_to = here
        self.switch_mode(TABS[0])

    def open_episode(self, episode_id: str, attempt: int | None = None, step_id: str | None = None) -> None:
        self.push_screen(EpisodeScreen(episode_id, step_id or (attempt_key(attempt) if attempt else None)))

    def open_diff(self, *episode_ids: str, attempt: int | None = None) -> None:
        """Of two episodes, or within one: around the attempt, or else where its verdict was decided."""
        self.push_screen(DiffScreen(episode_ids, attempt))

    def poll(self) -> None:
        if not self._polling.busy:
            self._polling.run(self.source.poll, self._polled)

    def _polled(self, version: Version | None, problem: str = "") -> None:
        self.version, self.store_problem, self.polled = version, problem or self.source.shortfall, True
        self.had_store |= version is not None
        if self.screen_stack and isinstance(self.screen, TraceScreen):
            self.screen.refresh_if_stale()

    def _poll_failed(self, problem: str) -> None:
        self._polled(self.version, problem)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        listed = sorted(commands(screen), key=lambda command: command.owner is not screen)
        for command in listed:
            if command.binding.action != "command_palette":
                run = partial(self.run_action, command.binding.action, command.owner)
                yield SystemCommand(command.binding.tooltip, "  ".join(command.keys), run)
        if not self.no_color:
            yield SystemCommand("Choose a theme", "", self.action_change_theme)

    def action_tab(self, name: str) -> None:
        """Closes what was opened from the current tab, so that a digit always leads to the tab itself.

        A tab that narrowed the filter to list some episodes gets back the filter that it had.
        """
        if self.return_to and self.return_to[0] == name:
            self.set_filter(self.return_to[1])
        while len(self.screen_stack) > 1:
            self.pop_screen()
        self.switch_mode(name)

    def action_help(self) -> None:
        self.push_screen(HelpScreen(list(commands(self.screen))))

    def action_switch_theme(self) -> None:
        if not self.no_color:
            self.theme = (themes.LIGHT if self.current_theme.dark else themes.DARK).name

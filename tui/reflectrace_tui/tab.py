"""A top-level screen: the line of tabs, and under it the filter box that all of them share."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.timer import Timer
from textual.widgets import Input, Label

from reflectrace.render.text import literal
from reflectrace.store.selection import Selection
from reflectrace_tui.compare.screen import CompareScreen
from reflectrace_tui.compare.variants import Variant, ask_for_two, variants_in
from reflectrace_tui.episodes.notes import explained, no_episodes, none_in_window
from reflectrace_tui.episodes.query import TermSuggester
from reflectrace_tui.jobs import Job
from reflectrace_tui.keys import TABS, key
from reflectrace_tui.screen import TraceScreen
from reflectrace_tui.widgets.bars import Bar, clickable, paragraph, spread
from reflectrace_tui.widgets.search import SearchBox

FILTER_KEY = key("slash", "filter", "Filter and search", bar="filter", opens_box=True)

# A pause in typing this long applies the filter. A search reads every text, which is too much for each letter.
_TYPING_S = 0.2
# On a narrower screen, the program's name is dropped to make room for the figures.
_NAMED_WIDTH = 100


class TabScreen(TraceScreen):
    BINDINGS: ClassVar[list[BindingType]] = [key("v", "compare", "Compare two variants")]

    def __init__(self) -> None:
        super().__init__()
        self._box = SearchBox("words, verdict:stuck, agent:NAME, since:2h …", TermSuggester())
        self._hint = Bar(self._draw_hint, id="hint")
        self._empty = Bar(self._draw_empty, id="empty")
        self._typing: Timer | None = None
        self._finding_variants = Job(self, "find the variants", partial(self.say, failed=True))

    def compose_body(self) -> ComposeResult:
        with Horizontal(classes="search"):
            yield Label("/")
            yield self._box
        yield self._hint
        yield from self.compose_tab()
        yield self._empty

    def compose_tab(self) -> ComposeResult:
        raise NotImplementedError

    def figures(self, width: int) -> Text:
        """The text to the right of the tabs."""
        raise NotImplementedError

    def filter_changed(self) -> None:
        """Load what `app.selection` chooses, unless that is on screen."""
        raise NotImplementedError

    def why_empty(self, width: int) -> list[Text]:
        """In place of the panes, where there is a store but nothing to show."""
        raise NotImplementedError

    def headline(self, width: int) -> list[Text]:
        line = Text.assemble(("↻ reflectrace " if width >= _NAMED_WIDTH else "↻", "bold magenta"))
        for number, name in enumerate(TABS, 1):
            style = "bold underline" if name == self.app.current_mode else "dim"
            tab = Text.assemble((f"{number} ", "blue"), (name, style))
            line += Text.assemble(" ", clickable(tab, f"app.tab({name!r})"), " ")
        if window := self._window:
            line.append(f" last {window} ", "yellow")
        return [spread(line, self.figures(width - line.cell_len - 1), width)]

    @property
    def _window(self) -> str | None:
        """How far back the store looks, unless the filter says."""
        return None if self.ui.selection.since else self.ui.source.window

    def on_screen_resume(self) -> None:
        self._show_filter()

    def refresh_if_stale(self) -> None:
        super().refresh_if_stale()
        self.redraw_frame()

    def redraw_frame(self) -> None:
        for bar in (self.top_bar, self._hint, self._empty):
            bar.redraw()

    def _draw_hint(self, width: int) -> list[Text]:
        problem = "" if self._typing else self.ui.filter_problem
        return paragraph(literal(problem, "yellow"), width, 3) if problem else []

    def _draw_empty(self, width: int) -> list[Text]:
        ui = self.ui
        if not self.has_class("-empty") or ui.store_problem or self.problem:
            return []
        if ui.polled and not ui.version:
            return list(no_episodes(ui.source.name, deleted=ui.had_store, width=width))
        return self.why_empty(width)

    def no_match(self, width: int, note: str = "") -> list[Text]:
        name, window = self.ui.source.name, self._window
        if self.ui.selection == Selection():
            if window:
                return none_in_window(name, window, width)
            return list(no_episodes(name, deleted=False, width=width))
        if window:
            note += f"Only the last {window} were searched: since:30d goes further back. "
        return explained("No episode matches", f"{note}Escape clears the filter.", width)

    def set_filter(self, text: str) -> None:
        self.ui.set_filter(text)
        self._show_filter()

    def _show_filter(self) -> None:
        if self._box.value != self.ui.filter_text:
            with self._box.prevent(Input.Changed):
                self._box.value = self.ui.filter_text
            self._box.action_end()
        self._apply_filter()

    def on_input_changed(self) -> None:
        self.ui.set_filter(self._box.value)
        if self._typing:
            self._typing.stop()
        self._typing = self.set_timer(_TYPING_S, self._apply_filter)
        if not self._box.value:
            self._apply_filter()

    def _apply_filter(self) -> None:
        if self._typing:
            self._typing.stop()
        self._typing = None
        self._hint.redraw()
        if self.ui.polled:
            self.filter_changed()

    def on_input_submitted(self) -> None:
        self.set_focus(self.query_one(str(self.AUTO_FOCUS)))
        self._apply_filter()

    def on_search_box_cancelled(self) -> None:
        self.on_input_submitted()

    def leave(self) -> None:
        if self.ui.filter_text:
            self.set_filter("")
        else:
            self.app.switch_mode(TABS[0])

    def action_filter(self) -> None:
        self.set_focus(self._box)

    def action_compare(self) -> None:
        app, selection = self.ui, self.ui.selection

        def compare(a: str, b: str) -> None:
            app.push_screen(CompareScreen(selection, a, b))

        def found(variants: list[Variant]) -> None:
            if self.is_active:
                ask_for_two(app, variants, selection.variant, compare)

        if app.version:
            self._finding_variants.run(partial(variants_in, app.source, selection), found)

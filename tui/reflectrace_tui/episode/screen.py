"""Step through an episode, play it, and follow its lineage into other episodes and back."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Label

from reflectrace.model import Episode
from reflectrace.render.episode.points import has_grid
from reflectrace.render.episode.tree import STEP_ID
from reflectrace.render.text import literal
from reflectrace.text.phrases import counted
from reflectrace_tui.episode.detail import Detail, memory_lines
from reflectrace_tui.episode.links import LinkList, Links
from reflectrace_tui.episode.player import Player
from reflectrace_tui.episode.timeline import Timeline
from reflectrace_tui.episode.tree import StepTree
from reflectrace_tui.jobs import Job
from reflectrace_tui.keys import key
from reflectrace_tui.screen import Subject, TraceScreen
from reflectrace_tui.source import Source
from reflectrace_tui.widgets.bars import Bar, dotted
from reflectrace_tui.widgets.headline import episode_headline, origin_line
from reflectrace_tui.widgets.lines import CursorView
from reflectrace_tui.widgets.search import SearchBox

# Below this the tree stands above the detail: side by side, neither would have room for its text.
_SIDE_BY_SIDE_WIDTH = 110

_Loaded = tuple[Timeline, Links]


def _load(source: Source, episode_id: str, known: Episode | None = None) -> _Loaded | None:
    """None where the `known` episode has not changed."""
    episode = source.episode(episode_id, known)
    if episode is known:
        return None
    timeline = Timeline(episode)
    return timeline, Links(timeline, source)


class EpisodeScreen(TraceScreen):
    AUTO_FOCUS = "StepTree"
    CSS_PATH = "screen.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape,backspace", "back", "Go back", bar="back"),
        key("d", "diff", "Diff this attempt with the one before", bar="diff"),
        key("w", "why", "Go to the step that proves the likeliest cause", bar="why"),
        key("p", "points", "Show every point of the critiques, or the step again", bar="points"),
        key("enter", "link", "Follow a link: to a finding's step, or along the lineage", bar="links"),
        key("F", "fork", "Fork: change something here and go on live", bar="fork"),
        key("space", "play", "Play or pause", bar="play"),
        key("n", "fault(1)", "Next finding, error or match", bar="next finding"),
        key("N", "fault(-1)", "Previous finding, error or match"),
        key("right_square_bracket", "attempt(1)", "Next attempt", bar="next attempt"),
        key("left_square_bracket", "attempt(-1)", "Previous attempt"),
        key("right,l", "step(1)", "Step forward"),
        key("left,h", "step(-1)", "Step back"),
        key("plus,equals_sign", "speed(1)", "Play faster"),
        key("minus", "speed(-1)", "Play slower"),
        key("f", "follow", "Follow a running episode"),
        key("slash", "search", "Search the steps", bar="search", opens_box=True),
        key("x", "fold", "Fold or unfold this attempt"),
        key("X", "fold(True)", "Fold or unfold every attempt"),
        key("e", "expand", "Show or fold the messages that were sent before"),
        key("m", "memory", "Show the memory in full, or the step again"),
        key("b", "bars", "Show or hide the bars of the steps' times"),
        key("z", "zoom", "Give the detail the whole screen, or the tree back"),
        key("tab", "pane(1)", "Next pane", bar="pane"),
        key("shift+tab", "pane(-1)", "Previous pane"),
    ]

    def __init__(self, episode_id: str, first_key: str | None = None) -> None:
        super().__init__()
        self.HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (_SIDE_BY_SIDE_WIDTH, "-wide")]
        self.tree_view, self.detail, self.links, self.player = StepTree(), Detail(), LinkList(), Player()
        self._memory = Bar(self._draw_memory, id="memory")
        self._box = SearchBox("search the steps of this episode")
        self._searching = Job(self, "search", self.fail)
        self._jumping = Job(self, "follow the link", partial(self.say, failed=True))
        self._matches: list[int] = []
        self._episode_id = episode_id
        self._first_key = self.detail.jumped_to = first_key
        # The episode and row from which each jump was made.
        self._history: list[tuple[str, str]] = []

    @property
    def timeline(self) -> Timeline | None:
        return self.tree_view.timeline

    def compose_body(self) -> ComposeResult:
        with Horizontal(id="panes"):
            with Vertical(id="left"):
                yield self.tree_view
                yield self._memory
            with Vertical(id="right"):
                yield self.detail
                yield self.links
        with Horizontal(classes="search"):
            yield Label("/")
            yield self._box
        yield self.player

    def headline(self, width: int) -> list[Text]:
        name = "Episode" + (f" · {counted(len(self._history), 'jump')} in" if self._history else "")
        episode = self.timeline.episode if self.timeline else None
        return [episode_headline(episode, name, width), *(origin_line(episode, width) if episode else ())]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        timeline = self.timeline
        if action == "why":
            return bool(timeline and timeline.proof)
        return action != "points" or bool(timeline and has_grid(timeline.episode))

    def subject(self) -> Subject | None:
        if self.timeline is None:
            return None
        row = self.timeline.rows[self.tree_view.index]
        attempt = row.attempt.index if row.attempt else None
        return Subject(self._episode_id, self.detail.values(), row.step.id if row.step else None, attempt)

    def reload(self) -> None:
        known = self.timeline.episode if self.timeline else None

        def done(loaded: _Loaded | None) -> None:
            self.fail("")
            # A jump may have led to another episode meanwhile.
            if loaded and loaded[0].episode.id == self._episode_id:
                self._show(*loaded, None if self.timeline else self._first_key)

        loading = None if known else partial(self.detail.show, [Text("Loading…", "dim")])
        self.loading_job.run(partial(_load, self.ui.source, self._episode_id, known), done, loading)

    def _show(self, timeline: Timeline, links: Links, key: str | None) -> None:
        before = self.timeline
        if key is None and before:
            key = before.rows[self.tree_view.index].key
        self.player.following |= key is None and timeline.episode.status == "running"
        self._episode_id, self.links.source = timeline.episode.id, links
        last = len(timeline.rows) - 1
        self.tree_view.show(timeline, last if self.player.following else timeline.index_of(key or ""))
        self.refresh_bindings()
        self.set_class(bool(timeline.episode.lessons), "-memory")
        if words := self.detail.search_text:
            self._searching.run(partial(timeline.matching, words), self._set_matches)
        self._redraw()

    def _go(self, index: int) -> None:
        self.tree_view.go(index)
        self._redraw()

    def _redraw(self) -> None:
        if timeline := self.timeline:
            index = self.tree_view.index
            self.detail.display_row(timeline, index)
            if self.links.display_row(timeline.rows[index]) and self.focused is self.links:
                self._focus_main_pane()
            count, step = self.links.count, timeline.rows[index].step
            links = f"⏎ {counted(count, 'link')}" if count else ""
            self.detail.border_subtitle = dotted(links, literal(step.id[:STEP_ID]) if step else "")
            self.player.show(timeline, index)
            self._memory.redraw()
            self.top_bar.redraw()

    def _focus_main_pane(self) -> None:
        self.set_focus(self.detail if self.has_class("-zoomed") else self.tree_view)

    def _draw_memory(self, width: int) -> list[Text]:
        if self.timeline is None:
            return []
        title, lines = memory_lines(self.timeline, self.tree_view.index, self._memory.size.height or 1)
        self._memory.set_titles(Text(title), "m")
        return lines

    def on_cursor_view_moved(self, event: CursorView.Moved) -> None:
        if event.view is self.tree_view:
            self.player.pause()
            self._redraw()

    def on_cursor_view_chosen(self, event: CursorView.Chosen) -> None:
        if event.view is self.links:
            self.action_jump(self.links.cursor)
        elif self.timeline and not self.timeline.rows[self.tree_view.index].step:
            self.action_fold()

    def on_player_seek(self, event: Player.Seek) -> None:
        self._go(event.index)

    def on_screen_suspend(self) -> None:
        if self.player.playing:
            self.player.pause()

    def _move_to_next(self, stops: Sequence[int], direction: int, *, wrap: bool = False) -> None:
        here, ordered = self.tree_view.index, stops[::direction]
        ahead = (index for index in ordered if (index - here) * direction > 0)
        self.player.pause()
        self._go(next(ahead, ordered[0] if wrap and ordered else here))

    def action_step(self, direction: int) -> None:
        if self.timeline:
            self._move_to_next(self.timeline.steps, direction)

    def action_attempt(self, direction: int) -> None:
        if self.timeline:
            self._move_to_next([0, *self.timeline.headings], direction)

    def action_fault(self, direction: int) -> None:
        stops = self._matches if self.detail.search_text or not self.timeline else self.timeline.faults
        if stops:
            self._move_to_next(stops, direction, wrap=True)
        else:
            self.say(
                "No step matches." if self.detail.search_text else "This episode has no findings or errors."
            )

    def action_link(self) -> None:
        if self.focused is self.links or self.links.count == 1:
            self.action_jump(self.links.cursor)
        elif self.links.count:
            self.set_focus(self.links)
        else:
            self.say("Nothing is linked to this row.")

    def action_jump(self, number: int) -> None:
        if number < len(self.links.links):
            link = self.links.links[number]
            self._jump(link.episode_id, link.step_id)

    def action_why(self) -> None:
        if self.timeline and self.timeline.proof:
            self._jump(self._episode_id, self.timeline.proof)

    def _jump(self, episode_id: str, step_id: str) -> None:
        if self.timeline:
            if self.detail.mode == "points":
                self.action_points()
            here = self._episode_id, self.timeline.rows[self.tree_view.index].key
            self.detail.mode, self.detail.jumped_to = "row", step_id
            self._open_row(episode_id, step_id, [*self._history, here])

    def _open_row(self, episode_id: str, key: str, history: list[tuple[str, str]]) -> None:
        def show_loaded(loaded: _Loaded | None) -> None:
            if loaded:
                self._history = history
                self._show(*loaded, key)

        self.player.pause()
        if self.timeline and episode_id == self._episode_id:
            self._history = history
            self._go(self.timeline.index_of(key))
        else:
            self._jumping.run(partial(_load, self.ui.source, episode_id), show_loaded)

    def action_back(self) -> None:
        if self.detail.mode == "points":
            self.action_points()
        elif self.has_class("-zoomed"):
            self.action_zoom()
        elif self.focused is not self.tree_view:
            self.set_focus(self.tree_view)
        elif self.detail.search_text:
            self._box.action_cancel()
        elif self._history:
            # Pop before loading, so that a deleted episode does not block going further back.
            self._open_row(*self._history.pop(), self._history)
        else:
            self.app.pop_screen()

    def action_diff(self) -> None:
        if self.timeline and self.timeline.episode.attempt_count > 1:
            attempt = self.timeline.rows[self.tree_view.index].attempt
            self.ui.open_diff(self._episode_id, attempt=attempt.index if attempt else None)
        elif self.timeline:
            self.say("This episode has no second attempt to compare.")
        elif not self.problem:
            self.ui.open_diff(self._episode_id)

    def action_play(self) -> None:
        self.player.toggle()

    def action_speed(self, by: int) -> None:
        self.player.change_speed(by)

    def action_follow(self) -> None:
        if self.player.following:
            self.player.pause()
        elif self.timeline and self.timeline.episode.status == "running":
            self.player.follow()
        else:
            self.say("This episode is not running.")

    def action_fold(self, everything: bool = False) -> None:
        self.tree_view.toggle_fold(everything=everything)

    def action_expand(self) -> None:
        self.detail.unfolded = not self.detail.unfolded
        self.detail.lay_out_again()

    def action_memory(self) -> None:
        self.detail.toggle_mode("memory")

    def action_points(self) -> None:
        self.detail.toggle_mode("points")
        self.set_class(self.detail.mode == "points", "-zoomed")
        self._focus_main_pane()

    def action_bars(self) -> None:
        if self.timeline and self.timeline.scale_ns:
            self.tree_view.toggle_bars()
        else:
            self.say("No times were recorded for these steps.")

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")
        self._focus_main_pane()

    def action_search(self) -> None:
        self.add_class("-searching")
        self.set_focus(self._box)

    def on_input_submitted(self) -> None:
        def found(matches: list[int]) -> None:
            self._set_matches(matches)
            self.action_fault(1)

        self.detail.search_text = words = self._box.value.strip()
        self.set_class(bool(words), "-searching")
        self._focus_main_pane()
        if words and self.timeline:
            self._searching.run(partial(self.timeline.matching, words), found)
        else:
            self._set_matches([])

    def on_search_box_cancelled(self) -> None:
        self.on_input_submitted()

    def _set_matches(self, matches: list[int]) -> None:
        self._matches = matches
        found = f"found in {counted(len(matches), 'step')}"
        self.tree_view.border_subtitle = found if self.detail.search_text else ""
        self.detail.lay_out_again()

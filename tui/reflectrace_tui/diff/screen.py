"""Compare two attempts of an episode, or two episodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from reflectrace.analysis.diff import Comparison, diff_attempts, diff_episodes
from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode
from reflectrace.render.diff.comparison import RenderedDiff, ScreenView, render_comparison
from reflectrace.render.diff.header import side_name
from reflectrace.render.episode.blocks import Block
from reflectrace.render.episode.outline import evidence
from reflectrace.render.episode.step import value_blocks
from reflectrace.render.text import literal, one_line
from reflectrace_tui.diff.grid import Grid, attempt_labels, default_pair
from reflectrace_tui.diff.view import DiffView
from reflectrace_tui.jobs import Job
from reflectrace_tui.keys import key
from reflectrace_tui.screen import Subject, TraceScreen
from reflectrace_tui.widgets.bars import Bar, clickable, paragraph, spread
from reflectrace_tui.widgets.headline import episode_headline
from reflectrace_tui.widgets.picker import Picker

VIEWS: dict[ScreenView | None, str] = {
    None: "summary",
    "trajectory": "trajectory",
    "output": "output",
    "prompt": "prompt",
    "points": "points",
}
# The grid has one attempt for so many rows of the screen, which leaves most of them to the diff.
_ROWS_PER_ATTEMPT = 5
# With more output than this, compute the grid after the diff: together they would hold the GIL for too long.
_LARGE_CHARACTERS = 200_000


@dataclass(frozen=True, slots=True)
class _Layout:
    pair: tuple[int, int] | None
    view: ScreenView | None
    fold: bool
    width: int
    height: int


class DiffScreen(TraceScreen):
    AUTO_FOCUS = "DiffView"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape,backspace", "back", "Go back", bar="back"),
        key("n", "change(1)", "Next change", bar="next change"),
        key("N", "change(-1)", "Previous change"),
        key("right,l,right_square_bracket", "shift(1)", "Next pair of attempts", bar="next pair"),
        key("left,h,left_square_bracket", "shift(-1)", "Previous pair of attempts"),
        key("v,tab", "next_view(1)", "Next view: summary, trajectory, output, prompt, points", bar="view"),
        key("V,shift+tab", "next_view(-1)", "Previous view"),
        key("enter", "open", "Open the episode at the right side", bar="open"),
        key("e", "expand", "Show or fold what is unchanged, and the whole critique", bar="expand"),
        key("p", "points", "Show which points went, stayed and came, or the summary again", bar="points"),
        key("F", "fork", "Fork: change something at the right side and go on live", bar="fork"),
        key("a", "choose(0)", "Choose the attempt on the left", bar="pick left"),
        key("b", "choose(1)", "Choose the attempt on the right", bar="pick right"),
        key("x", "swap", "Swap the sides"),
        key("z", "zoom", "Hide or show the grid of attempts"),
    ]

    def __init__(self, episode_ids: Sequence[str], attempt: int | None = None) -> None:
        super().__init__()
        self.diff = DiffView(self._resized)
        self.pair: tuple[int, int] | None = None
        self.view: ScreenView | None = None
        self._ids, self._first_attempt = list(episode_ids), attempt
        self._episodes: list[Episode] = []
        self._fold = True
        self._grid: Grid | None = None
        self._grid_due: Episode | None = None
        # Until the user says, the grid is shown only on a tall screen.
        self._wants_grid: bool | None = None
        self._grid_bar = Bar(self._draw_grid, id="grid")
        self._compare_job = Job(self, "compare them", self._not_compared, threads=2)
        self._grid_job = Job(self, "compare the attempts", self.fail)
        # What is on screen, and what was last asked for.
        self._comparison: Comparison | None = None
        self._shown: _Layout | None = None
        self._asked: _Layout | None = None

    def compose_body(self) -> ComposeResult:
        self._grid_bar.display = False
        yield self._grid_bar
        yield self.diff

    def headline(self, width: int) -> list[Text]:
        if len(self._episodes) == 2:
            sides = zip(("Diff", "with"), self._episodes, strict=True)
            return [episode_headline(episode, name, width) for name, episode in sides]
        episode = self._episodes[0] if self._episodes else None
        lines = [episode_headline(episode, "Diff", width)]
        if episode:
            reason = literal(one_line(evidence(episode).plain, 1000))
            if self._grid and not self._grid_bar.display:
                grid = Text.assemble(("z", "bold blue"), f" all {episode.attempt_count:,} attempts")
                return [*lines, spread(reason, clickable(Text(" ") + grid, "zoom"), width)]
            lines += paragraph(reason, width, 2 if self.has_class("-tall") else 1)
        return lines

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return len(self._ids) == 1 or action not in ("shift", "choose", "zoom")

    def subject(self) -> Subject | None:
        if not self._episodes:
            return None
        values = partial(_values, self._comparison, self.view, self.diff.text_width)
        return Subject(self._ids[-1], values, attempt=self.pair[1] if self.pair else None)

    def refresh_if_stale(self) -> None:
        # A running episode is not read again until its last diff is on screen.
        if not self._compare_job.busy:
            super().refresh_if_stale()

    def reload(self) -> None:
        source, ids, known = self.ui.source, self._ids, {episode.id: episode for episode in self._episodes}
        self.loading_job.run(
            lambda: [source.episode(episode_id, known.get(episode_id)) for episode_id in ids],
            self._loaded,
            None if known else partial(self.diff.show_note, "Loading…"),
        )

    def _loaded(self, episodes: list[Episode]) -> None:
        self.fail("")
        if set(map(id, episodes)) == set(map(id, self._episodes)):
            return
        self._episodes, self._asked = sorted(episodes, key=lambda episode: self._ids.index(episode.id)), None
        if len(episodes) == 1 and episodes[0].attempt_count > 1:
            self.pair = self.pair or default_pair(episodes[0], self._first_attempt)
            self._grid_due = episodes[0]
            if sum(len(attempt.output or "") for attempt in episodes[0].attempts) < _LARGE_CHARACTERS:
                self._make_grid()
        self._compare()

    def _make_grid(self) -> None:
        episode, self._grid_due = self._grid_due, None
        if episode:
            self._grid_job.run(partial(Grid.of, episode), self._show_grid)

    def _show_grid(self, grid: Grid) -> None:
        self._grid = grid
        self._place_grid()

    def _place_grid(self) -> None:
        wanted = self.has_class("-tall") if self._wants_grid is None else self._wants_grid
        self._grid_bar.display = bool(self._grid) and wanted
        self._grid_bar.redraw()
        self.top_bar.redraw()

    def _resized(self) -> None:
        self._place_grid()
        self._compare()

    def _draw_grid(self, width: int) -> list[Text]:
        most = (self.app.size.height + 1) // _ROWS_PER_ATTEMPT
        if self._grid is None or self.pair is None:
            return []
        lines, count = self._grid.lines(self.pair, width, most), self._grid.episode.attempt_count
        part = f"the nearest {len(lines) - 1} of {count:,}" if len(lines) <= count else ""
        self._grid_bar.set_titles(Text("how alike the attempts are"), part)
        return lines

    def _compare(self) -> None:
        layout = _Layout(self.pair, self.view, self._fold, self.diff.text_width, self.diff.size.height)
        if not self._episodes or layout.width < 1 or layout == self._asked:
            return
        self._asked, episodes, colour = layout, self._episodes, not self.app.no_color
        previous, before = self._comparison, self._shown
        same_place = before is not None and (before.pair, before.view) == (layout.pair, layout.view)
        refolded = before is not None and before.fold != layout.fold

        def work() -> tuple[Comparison, RenderedDiff]:
            comparison = _comparison(episodes, layout.pair, previous)
            return comparison, render_comparison(
                comparison,
                width=layout.width,
                view=layout.view,
                fold=layout.fold,
                colour=colour,
                height=layout.height,
            )

        def done(result: tuple[Comparison, RenderedDiff]) -> None:
            self._comparison, self._shown = result[0], layout
            self.diff.show_diff(result[1], keep_place=same_place, refolded=refolded)
            self._make_grid()

        self._compare_job.run(work, done, None if same_place else partial(self.diff.show_note, "Comparing…"))
        self.diff.border_title = "  ".join(
            f"[@click=screen.view({view!r})]{f'[b u]{name}[/]' if view == self.view else f'[dim]{name}[/]'}[/]"
            for view, name in VIEWS.items()
        )
        self.top_bar.redraw()
        self._grid_bar.redraw()

    def _not_compared(self, problem: str) -> None:
        self._comparison = self._shown = None
        self._make_grid()
        self.diff.show_diff(RenderedDiff(paragraph(literal(problem, "red"), self.diff.text_width), []))

    def action_back(self) -> None:
        self.app.pop_screen()

    def action_change(self, direction: int) -> None:
        if self.diff.changes:
            self.diff.go_to_change(direction)
        else:
            self.say("Nothing changed in this view.")

    def action_pair(self, left: int, right: int) -> None:
        if all(1 <= side <= self._episodes[0].attempt_count for side in (left, right)):
            self.pair = left, right
            self._compare()

    def action_shift(self, by: int) -> None:
        if self.pair:
            self.action_pair(self.pair[0] + by, self.pair[1] + by)

    def action_choose(self, side: int) -> None:
        if (pair := self.pair) is None:
            return

        def chosen(index: int) -> None:
            other = pair[side] if index + 1 == pair[1 - side] else pair[1 - side]
            self.action_pair(*((other, index + 1) if side else (index + 1, other)))

        rows = attempt_labels(self._episodes[0].attempts)
        self.app.push_screen(Picker(("On the left", "On the right")[side], rows, chosen, pair[side] - 1))

    def action_swap(self) -> None:
        self.pair = (self.pair[1], self.pair[0]) if self.pair else None
        self._ids, self._episodes = self._ids[::-1], self._episodes[::-1]
        self._asked = self._shown = None
        self._compare()

    def action_view(self, view: ScreenView | None) -> None:
        self.view = view
        self._compare()

    def action_next_view(self, by: int) -> None:
        views = list(VIEWS)
        self.action_view(views[(views.index(self.view) + by) % len(views)])

    def action_points(self) -> None:
        self.action_view(None if self.view == "points" else "points")

    def action_expand(self) -> None:
        self._fold = not self._fold
        self._compare()

    def action_zoom(self) -> None:
        self._wants_grid = not self._grid_bar.display
        self._place_grid()

    def action_open(self) -> None:
        self.ui.open_episode(self._ids[-1], self.pair[1] if self.pair else None)


def _comparison(
    episodes: list[Episode], pair: tuple[int, int] | None, previous: Comparison | None
) -> Comparison:
    """Reuses the `previous` comparison if only the view or the width has changed."""
    same = previous and previous.left.episode is episodes[0] and previous.right.episode is episodes[-1]
    if previous and same and (previous.left.index, previous.right.index) == (pair or (None, None)):
        return previous
    if len(episodes) == 2:
        return diff_episodes(*episodes)
    if pair is None:
        raise ReflectraceError("This episode has no second attempt to compare.")
    return diff_attempts(episodes[0], *pair)


def _values(comparison: Comparison | None, view: ScreenView | None, width: int) -> Iterator[Block]:
    if comparison is None:
        return
    # Without colour, the changed words are marked in the text itself.
    lines = render_comparison(comparison, width=width, view=view, fold=False, colour=False).lines
    yield Block("the diff", "\n".join(line.plain for line in lines), main=True)
    yield from value_blocks(f"output of {side_name(comparison.left)}", comparison.left.output)
    yield from value_blocks(f"output of {side_name(comparison.right)}", comparison.right.output)
    for note in comparison.between:
        yield Block(f"{note.kind} after attempt {note.attempt}", note.text)

"""The comparison of two variants, and from a task that flipped to the diff of its two episodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from reflectrace.analysis.reporting.comparison import VariantComparison
from reflectrace.analysis.reporting.tallies import Flip
from reflectrace.render.columns import fitted
from reflectrace.render.document.markdown import markdown
from reflectrace.render.document.terminal import part_lines
from reflectrace.render.episode.blocks import Block
from reflectrace.render.report.compare import comparison_sections, passes_cell
from reflectrace.render.selection import scope_of
from reflectrace.render.text import one_line
from reflectrace.store import reports
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import counted
from reflectrace_tui.keys import key
from reflectrace_tui.screen import Subject, TraceScreen
from reflectrace_tui.source import Source, task_titles
from reflectrace_tui.widgets.bars import clickable, spread
from reflectrace_tui.widgets.lines import CursorView, FlowView

_RESULT_CELLS = 4


def _load(source: Source, selection: Selection, a: str, b: str) -> tuple[VariantComparison, list[Text]]:
    """With a title for each task that flipped."""
    with source.reading() as reader:
        found = reports.compare(reader, selection, a, b)
        titles = task_titles(reader, [flip.b_episode for flip in found.flipped])
    return found, [titles.get(flip.b_episode, Text(one_line(flip.task))) for flip in found.flipped]


class FlipList(CursorView):
    FIXED = 1

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self._flips: Sequence[Flip] = ()
        self._titles: Sequence[Text] = ()

    @property
    def highlighted(self) -> Flip | None:
        return self._flips[self.cursor] if self._flips else None

    def show(self, found: VariantComparison, titles: Sequence[Text]) -> None:
        """The cursor stays on its task."""
        was, self._flips, self._titles = self.highlighted, found.flipped, titles
        self.border_title = f"B gained {counted(found.gained, 'task')} and lost {found.lost:,}"
        self.set_count(len(self._flips))
        self.place(
            next((index for index, flip in enumerate(self._flips) if was and flip.task == was.task), 0)
        )

    def draw(self, index: int, width: int) -> Text:
        if index < 0:
            a, b, task = (Text(name, "bold dim") for name in ("A", "B", "task"))
        else:
            flip, task = self._flips[index], self._titles[index]
            a, b = (
                Text(one.text, one.style) for one in map(passes_cell, (flip.a_pass_rate, flip.b_pass_rate))
            )
        results = (fitted(result, _RESULT_CELLS, right=True) for result in (a, b))
        return Text.assemble(self.pointer(index), *results, "  ", task)


class CompareScreen(TraceScreen):
    AUTO_FOCUS = "FlowView"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape,backspace", "app.pop_screen", "Go back", bar="back"),
        key("enter,d", "diff", "Diff the two episodes of the task", bar="diff the task"),
        key("x", "swap", "Swap A and B", bar="swap"),
        key("tab,shift+tab", "pane(1)", "The other pane", bar="pane"),
    ]

    def __init__(self, selection: Selection, a: str, b: str) -> None:
        super().__init__()
        self.add_class("-no-flips")
        self.summary, self.flips = FlowView(self._lay_out), FlipList()
        self._selection, self._variants = replace(selection, variant=None), (a, b)
        self._found: VariantComparison | None = None

    def compose_body(self) -> ComposeResult:
        with Container(id="compared"):
            yield self.summary
            yield self.flips

    def headline(self, width: int) -> list[Text]:
        shown = (self._found.a, self._found.b) if self._found else self._variants
        a, b = (one_line(name, max(8, (width - 30) // 2)) for name in shown)
        left = Text.assemble(clickable(Text("‹ ", "dim"), "app.pop_screen"), ("Compare  ", "bold magenta"))
        left += Text.assemble(("A ", "dim"), (a, "bold"), ("  against  B ", "dim"), (b, "bold"))
        return [
            spread(left, Text("loading…" if self.loading_job.busy and not self._found else "", "dim"), width)
        ]

    def subject(self) -> Subject | None:
        if (found := self._found) is None:
            return None
        flip, scope = self.flips.highlighted, scope_of(self._selection)
        return Subject(
            flip.b_episode if flip else None,
            lambda: [Block("the comparison", markdown(comparison_sections(found, scope)))],
        )

    def reload(self) -> None:
        source, selection, variants = self.ui.source, self._selection, self._variants

        def done(loaded: tuple[VariantComparison, list[Text]]) -> None:
            is_first, self._found = self._found is None, loaded[0]
            self.back_off()
            self.fail("")
            self.flips.show(*loaded)
            self.set_class(not self.flips.count, "-no-flips")
            self.summary.flow()
            self.top_bar.redraw()
            self.refresh_bindings()
            if is_first and self.flips.count:
                self.set_focus(self.flips)

        self.loading_job.run(lambda: _load(source, selection, *variants), done, self.top_bar.redraw)

    def _lay_out(self, width: int) -> list[Text]:
        """The conclusion and the figures first, since a small screen has room for little else."""
        if self._found is None:
            return []
        opening, measures, *closing = comparison_sections(
            replace(self._found, flipped=()), scope_of(self._selection)
        )
        facts, *summary = opening.parts
        groups = [
            [*summary[:1], *measures.parts],
            [*summary[1:], facts],
            *(section.parts for section in closing),
        ]
        return [line for parts in groups for line in (Text(), *part_lines(parts, width, slim=True))][1:]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("diff", "pane") or bool(self.flips.count)

    def on_cursor_view_chosen(self) -> None:
        self.action_diff()

    def action_diff(self) -> None:
        if flip := self.flips.highlighted:
            self.ui.open_diff(flip.a_episode, flip.b_episode)

    def action_swap(self) -> None:
        self._variants = self._variants[::-1]
        self.reload()

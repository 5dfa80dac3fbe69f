"""The comparison of two variants, and from a task to the diff of its two episodes."""

from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from reflectrace.analysis.reporting.comparison import VariantComparison
from reflectrace.render.document.markdown import markdown
from reflectrace.render.document.terminal import part_lines
from reflectrace.render.episode.blocks import Block
from reflectrace.render.report.compare import comparison_sections
from reflectrace.render.selection import scope_of
from reflectrace.render.text import one_line
from reflectrace.store import reports
from reflectrace.store.selection import Selection
from reflectrace_tui.compare.tasks import SharedTask, TaskList, shared_tasks
from reflectrace_tui.keys import key
from reflectrace_tui.screen import Subject, TraceScreen
from reflectrace_tui.source import Source
from reflectrace_tui.widgets.bars import clickable, spread
from reflectrace_tui.widgets.lines import FlowView


def _load(source: Source, selection: Selection, a: str, b: str) -> tuple[VariantComparison, list[SharedTask]]:
    with source.reading() as reader:
        found = reports.compare(reader, selection, a, b)
        return found, shared_tasks(reader, selection, found)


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
        self.add_class("-no-tasks")
        self.summary, self.tasks = FlowView(self._lay_out), TaskList()
        self._selection, self._variants = replace(selection, variant=None), (a, b)
        self._found: VariantComparison | None = None

    def compose_body(self) -> ComposeResult:
        with Container(id="compared"):
            yield self.summary
            yield self.tasks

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
        task, scope = self.tasks.highlighted, scope_of(self._selection)
        return Subject(
            task.b.id if task else None,
            lambda: [Block("the comparison", markdown(comparison_sections(found, scope)))],
        )

    def reload(self) -> None:
        source, selection, variants = self.ui.source, self._selection, self._variants

        def done(loaded: tuple[VariantComparison, list[SharedTask]]) -> None:
            is_first, self._found = self._found is None, loaded[0]
            self.back_off()
            self.fail("")
            self.tasks.show(*loaded)
            self.set_class(not self.tasks.count, "-no-tasks")
            self.summary.flow()
            self.top_bar.redraw()
            self.refresh_bindings()
            if is_first and self.tasks.count:
                self.set_focus(self.tasks)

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
        return action not in ("diff", "pane") or bool(self.tasks.count)

    def on_cursor_view_chosen(self) -> None:
        self.action_diff()

    def action_diff(self) -> None:
        if task := self.tasks.highlighted:
            self.ui.open_diff(task.a.id, task.b.id)

    def action_swap(self) -> None:
        self._variants = self._variants[::-1]
        self.reload()

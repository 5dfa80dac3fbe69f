"""The report's headline and plots, beside the verdicts and findings that filter the list."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from reflectrace.analysis.reporting.figures import Report
from reflectrace.render.document.markdown import markdown
from reflectrace.render.episode.blocks import Block
from reflectrace.render.report.sections import report_sections
from reflectrace.store import reports
from reflectrace.store.interface import EpisodeReader
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import counted
from reflectrace_tui.episodes.notes import READING
from reflectrace_tui.keys import key
from reflectrace_tui.report.choices import ChoiceList
from reflectrace_tui.report.view import ReportView
from reflectrace_tui.screen import Subject
from reflectrace_tui.source import task_titles
from reflectrace_tui.summary_tab import SummaryTab
from reflectrace_tui.tab import FILTER_KEY
from reflectrace_tui.widgets.picker import Picker

_GROUPINGS = ((), ("agent",), ("variant",), ("agent", "variant"), ("model",), ("day",))


class ReportScreen(SummaryTab):
    AUTO_FOCUS = "ChoiceList"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "choose", "List these episodes, or diff this one", bar="open"),
        key("space", "read_on", "Read on in the report", bar="read on"),
        FILTER_KEY,
        key("v", "compare", "Compare two variants", bar="compare"),
        key("b", "choose_grouping", "Group by agent, variant, model or day", bar="group by"),
        key("z", "zoom", "Give the report the whole screen, or the verdicts back", bar="zoom"),
        key("tab,shift+tab", "pane(1)", "The other pane", bar="pane"),
        key("escape", "back", "Clear the filter, or else go to the episodes"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.choices, self.document = ChoiceList(), ReportView(self.fail)
        self._grouping: tuple[str, ...] = ()
        self._report: Report | None = None
        # The filter and the grouping of the report on screen. While they stay, a reload keeps the place in it.
        self._place_of: tuple[Selection | None, tuple[str, ...]] | None = None

    def compose_tab(self) -> ComposeResult:
        with Horizontal(id="panes"):
            yield self.document
            yield self.choices

    def totals(self) -> list[Text]:
        if not self._report or not self._report.episodes:
            return []
        count = Text(counted(self._report.episodes, "episode"))
        return [count, Text("replays and forks left out", "dim")]

    def subject(self) -> Subject | None:
        report, choice, scope = self._report, self.choices.highlighted, self.ui.filter_text
        if report is None or choice is None:
            return None
        return Subject(
            choice.episode_id or None, lambda: [Block("the report", markdown(report_sections(report, scope)))]
        )

    def reload(self) -> None:
        grouping = self._grouping

        def query(reader: EpisodeReader, selection: Selection) -> tuple[Report, dict[str, Text]]:
            report = reports.report(reader, selection, grouping)
            return report, task_titles(reader, [case.id for case in report.costliest_stuck])

        def done(found: tuple[Report, dict[str, Text]] | None) -> None:
            report, titles = found or (None, {})
            same = self._place_of == (self.shown, grouping)
            self._report, self._place_of = report, (self.shown, grouping)
            self.set_class(not report or not report.episodes, "-empty")
            self.choices.show(report, titles)
            self.document.scroll_top_to(self.document.top if same else 0)
            self.document.show_report(report)

        self.load_summary(query, done)

    def why_empty(self, width: int) -> list[Text]:
        if self._report is None:
            return READING
        return self.no_match(width, "A report leaves out replays and forks. ")

    def on_cursor_view_chosen(self) -> None:
        self.action_choose()

    def action_choose(self) -> None:
        if self.has_class("-zoomed") or (choice := self.choices.highlighted) is None:
            return
        if choice.term:
            self.ui.list_episodes(choice.term)
        else:
            self.ui.open_diff(choice.episode_id)

    def action_read_on(self) -> None:
        """From the end, it starts again."""
        top = self.document.top
        self.document.action_turn(1)
        if self.document.top == top:
            self.document.scroll_top_to(0)

    def action_choose_grouping(self) -> None:
        def chosen(index: int) -> None:
            self._grouping = _GROUPINGS[index]
            self.reload()

        rows = [Text(" and ".join(keys) or "nothing") for keys in _GROUPINGS]
        self.app.push_screen(Picker("Group by", rows, chosen, _GROUPINGS.index(self._grouping)))

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")
        self.set_focus(self.document if self.has_class("-zoomed") else self.choices)

    def action_back(self) -> None:
        if self.has_class("-zoomed"):
            self.action_zoom()
        else:
            self.leave()

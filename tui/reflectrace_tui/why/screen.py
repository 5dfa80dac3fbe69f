"""Go through the causes, and from one to its episodes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from reflectrace.analysis.causes.cause import Cause, CauseReport
from reflectrace.render.document.parts import Command, Paragraph, faint
from reflectrace.render.document.terminal import part_lines
from reflectrace.render.episode.blocks import Block
from reflectrace.render.report.causes import cause_parts
from reflectrace.render.text import one_line
from reflectrace.render.trial_command import trial_filters, trial_of_cause
from reflectrace.store import reports
from reflectrace.store.interface import EpisodeReader
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import counted
from reflectrace_tui.episodes.notes import READING, explained
from reflectrace_tui.episodes.query import term
from reflectrace_tui.keys import key
from reflectrace_tui.running.trial import TrialOffer, stuck_among
from reflectrace_tui.screen import Subject
from reflectrace_tui.summary_tab import SummaryTab
from reflectrace_tui.tab import FILTER_KEY
from reflectrace_tui.why.table import CauseTable, Row
from reflectrace_tui.widgets.lines import FlowView

# For each agent, besides its symptoms.
MOST_CAUSES = 10
_REMOTE = (
    "ClickHouse keeps no causes, and finding them would fetch every episode each time that one arrives."
    " `reflectrace why --store URL` does it once. `reflectrace import --from URL` copies the episodes to a"
    " local store, where this tab works."
)


def _causes(reader: EpisodeReader, selection: Selection) -> CauseReport | None:
    return reports.causes(reader, selection, MOST_CAUSES) if reader.keeps_signals else None


def _stuck_with(cause: Cause, selection: Selection) -> Selection:
    """The episodes that the command under this cause in `reflectrace why` would take."""
    causes = [value for name, value in trial_filters(cause, selection) if name == "cause" and value]
    return stuck_among(replace(selection, agent=cause.agent, causes=causes))


class WhyScreen(SummaryTab):
    AUTO_FOCUS = "CauseTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter,right,l", "episodes", "List the stuck episodes that have this cause", bar="episodes"),
        key("T", "trial", "Trial: try a change on this cause's stuck episodes", bar="trial"),
        key("e", "example", "Open the step that is quoted first", bar="example"),
        FILTER_KEY,
        key("tab,shift+tab", "pane(1)", "The other pane", bar="pane"),
        key("escape", "back", "Go back to the causes, or clear the filter, or go to the episodes"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.table, self.detail = CauseTable(), FlowView(self._lay_out)
        self._report: CauseReport | None = None

    def compose_tab(self) -> ComposeResult:
        yield self.table
        yield self.detail

    def totals(self) -> list[Text]:
        if not self._report or not (agents := self._report.agents):
            return []
        stuck = sum(agent.stuck for agent in agents)
        return [
            Text(counted(sum(agent.episodes for agent in agents), "episode")),
            Text(f"{stuck:,} stuck", "red" if stuck else ""),
            Text("replays and forks left out", "dim"),
        ]

    def subject(self) -> Subject | None:
        if (row := self.table.highlighted) is None or (cause := row.cause) is None or self.shown is None:
            return None
        values = [
            Block("the cause", "\n".join(part.text for part in self._parts(row)), main=True),
            Block("the cause's id", cause.id or ""),
            Block("the trial command", trial_of_cause(cause, self.shown, self.ui.source.name) or ""),
            *(Block(f"the quote from {one.episode[:8]}", one.quote) for one in cause.examples),
        ]
        trial = TrialOffer("stuck with this cause", _stuck_with(cause, self.shown), cause.change or {})
        return Subject(cause.examples[0].episode, lambda: values, cause.examples[0].step, trial=trial)

    def reload(self) -> None:
        def done(report: CauseReport | None) -> None:
            before, self._report = self.table.highlighted, report
            self.table.show(report)
            self.set_class(not self.table.count, "-empty")
            now = self.table.highlighted
            self._show_cause(keep_place=bool(before and now and before.key == now.key))

        self.load_summary(_causes, done)

    def _show_cause(self, *, keep_place: bool) -> None:
        row = self.table.highlighted
        self.table.border_subtitle = self.table.position
        self.detail.border_title = Text(one_line(f"cause:{row.cause.id}") if row and row.cause else "")
        self.detail.flow(keep_place=keep_place)

    def _parts(self, row: Row) -> Iterator[Paragraph]:
        """What to try comes before the further quotes, so that a small screen shows it."""
        cause = row.cause
        if cause:
            parts = cause_parts(cause, "", 1)
            yield from (replace(part, indented=False) for part in parts if not isinstance(part, Command))
            if cause.change:
                instruction = cause.change.get("add_instruction")
                change = (
                    f'with the instruction "{one_line(instruction, 400)}"'
                    if instruction
                    else "without the lesson"
                )
                yield Paragraph(f"T runs a trial {change}", "cyan")
        if row.agent.note:
            yield Paragraph(row.agent.note, "yellow")
        if cause and (more := [part for part in cause_parts(cause, "", 3) if part.style == "dim"][1:]):
            yield from (Paragraph(""), Paragraph("Also in"), *(replace(one, indented=False) for one in more))
        if cause and self._report:
            yield from (Paragraph(""), *map(faint, self._report.notes))

    def _lay_out(self, width: int) -> list[Text]:
        row = self.table.highlighted
        return list(part_lines(self._parts(row), width)) if row else []

    def why_empty(self, width: int) -> list[Text]:
        if self.shown is None:
            return READING
        if self._report is None:
            return explained("Causes need a local store", _REMOTE, width)
        if not self._report.agents:
            return self.no_match(width, "Replays, forks and running episodes are left out. ")
        said = (
            "Causes are what sets the loops that stall, oscillate, regress or churn apart from those that recover."
            " The Report tab has the other findings."
        )
        if self.ui.selection == Selection():
            return explained("No episode is stuck", said, width)
        return explained("No episode that matches is stuck", f"{said} Escape clears the filter.", width)

    def on_cursor_view_moved(self) -> None:
        self._show_cause(keep_place=False)

    def on_cursor_view_chosen(self) -> None:
        self.action_episodes()

    def action_episodes(self) -> None:
        if row := self.table.highlighted:
            self.ui.list_episodes(
                term("agent", row.agent.agent),
                "" if self.ui.selection.verdicts else "verdict:stuck",
                term("cause", row.cause.id if row.cause else None),
            )

    def action_example(self) -> None:
        if (subject := self.subject()) and subject.episode_id:
            self.ui.open_episode(subject.episode_id, step_id=subject.step_id)

    def action_back(self) -> None:
        if self.focused is self.detail:
            self.set_focus(self.table)
        else:
            self.leave()

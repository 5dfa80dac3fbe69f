"""Go through the lessons, and from one to the steps that wrote and recalled it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from reflectrace.analysis.reporting.lessons import Lesson, LessonReport
from reflectrace.analysis.reporting.wording import percent, with_interval
from reflectrace.render.document.terminal import part_lines
from reflectrace.render.episode.blocks import Block
from reflectrace.render.report.lessons import lesson_parts
from reflectrace.store import reports
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import counted
from reflectrace_tui.episodes.notes import READING, explained
from reflectrace_tui.jobs import Job
from reflectrace_tui.keys import key
from reflectrace_tui.lessons.table import LessonTable
from reflectrace_tui.lessons.uses import Use, UseList, phrase_of, uses_of
from reflectrace_tui.running.single import lesson_fork
from reflectrace_tui.running.trial import TrialOffer
from reflectrace_tui.screen import Subject
from reflectrace_tui.summary_tab import SummaryTab
from reflectrace_tui.tab import FILTER_KEY
from reflectrace_tui.widgets.lines import CursorView, FlowView

# The flagged and the most recalled come first, and a filter reaches the rest.
MOST_LESSONS = 1000
# More of a lesson than this is for the pager.
_TEXT_CHARACTERS = 2000
# On a narrower screen, the uses show only while they have the focus.
_BOTH_PANES_FROM = 100


class LessonsScreen(SummaryTab):
    AUTO_FOCUS = "LessonTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter,right,l", "open", "Go to where it was written, or to the chosen use", bar="go there"),
        # Round the other way, to reach the uses before the text.
        key("tab", "pane(-1)", "Next pane", bar="uses"),
        key("shift+tab", "pane(1)", "Previous pane"),
        key("e", "episodes", "List the episodes that hold its text", bar="episodes"),
        key("F", "fork", "Fork an attempt that had this lesson, without it", bar="test it"),
        FILTER_KEY,
        key("escape", "back", "Go back to the lessons, or clear the filter, or go to the episodes"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.table, self.uses, self.detail = LessonTable(), UseList(), FlowView(self._lay_out)
        self._finding_uses = Job(self, "find the lesson's uses", self.fail)
        self._report: LessonReport | None = None
        self._detailed: Lesson | None = None

    def compose_tab(self) -> ComposeResult:
        yield self.table
        with Horizontal(id="panes"):
            yield self.detail
            yield self.uses

    def totals(self) -> list[Text]:
        if not (report := self._report) or not report.count:
            return []
        parts = [Text(counted(report.count, "lesson"))]
        if report.precision:
            parts.append(Text(f"{with_interval(report.precision, percent)} of recalls passed"))
        parts += [Text(f"{count:,} {flag}", "yellow") for flag, count in report.flags.items() if count]
        return parts

    @property
    def _place(self) -> Use | None:
        """The chosen use or, from the table, the lesson's origin."""
        lesson = self.table.highlighted
        if self.focused is not self.uses and lesson and (source := lesson.source):
            return Use("written", source.episode, "", source.attempt, source.step)
        return self.uses.highlighted

    def subject(self) -> Subject | None:
        if (lesson := self.table.highlighted) is None:
            return None
        critique = lesson.source and lesson.source.critique
        values = [
            Block("lesson", lesson.text, main=True),
            Block("the lesson's id", lesson.id),
            Block("the critique before it", critique or ""),
        ]
        holding = replace(self.ui.selection, search=(*self.ui.selection.search, phrase_of(lesson)))
        trial = TrialOffer("failed with this lesson", holding, {"drop_lesson": lesson.id})
        return Subject(self._place.episode_id if self._place else None, lambda: values, trial=trial)

    def reload(self) -> None:
        def done(report: LessonReport | None) -> None:
            self._report = report
            self.set_class(not report or not report.count, "-empty")
            self.table.show(report.lessons if report else ())
            self._show_lesson()

        self.load_summary(lambda reader, selection: reports.lessons(reader, selection, MOST_LESSONS), done)

    def _show_lesson(self) -> None:
        lesson, before, table = self.table.highlighted, self._detailed, self.table
        part = self._report and self._report.count > table.count
        table.border_subtitle = f"{table.cursor + 1:,} of {'the first ' if part else ''}{table.count:,}"
        if lesson == before:
            return
        same, self._detailed = bool(lesson and before and lesson.id == before.id), lesson
        self.detail.flow(keep_place=same)
        if not same:
            self.uses.show([], "searching…")
        if lesson and self.shown:
            self.detail.border_title = Text(f"lesson {lesson.id}")
            find = partial(uses_of, self.ui.source, self.shown, lesson)
            self._finding_uses.run(find, partial(self._show_uses, lesson))

    def _show_uses(self, lesson: Lesson, uses: Sequence[Use]) -> None:
        found = sum(use.words == "recalled" for use in uses)
        self.uses.show(
            uses, f"{found:,} of {lesson.recalls:,} recalls · e lists all" if found < lesson.recalls else ""
        )

    def on_resize(self) -> None:
        self.set_class(self.size.width < _BOTH_PANES_FROM, "-uses-folded")

    def _lay_out(self, width: int) -> list[Text]:
        parts = lesson_parts(self._detailed, _TEXT_CHARACTERS) if self._detailed else []
        return list(part_lines(parts, width))

    def why_empty(self, width: int) -> list[Text]:
        if self._report is None:
            return READING
        said = "A lesson is the text of an @rt.memory step or, in an agent with none, of an @rt.reflect step."
        if self.ui.selection == Selection():
            return explained("No lessons yet", said, width)
        return explained("No episode that matches has a lesson", f"{said} Escape clears the filter.", width)

    def on_cursor_view_moved(self, event: CursorView.Moved) -> None:
        if event.view is self.table:
            self._show_lesson()

    def on_cursor_view_chosen(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if place := self._place:
            self.ui.open_episode(place.episode_id, place.attempt, place.step_id)

    def action_episodes(self) -> None:
        if lesson := self.table.highlighted:
            self.ui.list_episodes(f'"{phrase_of(lesson)}"')

    def action_fork(self) -> None:
        if (lesson := self.table.highlighted) is None:
            return
        if lesson.fork:
            self.ask_to_run(partial(lesson_fork, self.ui.source, lesson.fork))
        elif lesson.recalls:
            self.say(
                "No episode that was sent it can be forked. Record one with `reflectrace run` or the decorators."
            )
        else:
            self.say("No attempt was given this lesson, so there is none to run without it.")

    def action_back(self) -> None:
        if self.focused is self.table:
            self.leave()
        else:
            self.set_focus(self.table)

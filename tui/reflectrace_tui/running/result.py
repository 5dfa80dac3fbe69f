"""What a trial showed, and under it the pairs of forks, each of which opens as a diff."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from reflectrace.analysis.trials import Fork, Pair, TrialResult
from reflectrace.render.document.terminal import part_lines
from reflectrace.render.marks import result_marks
from reflectrace.render.report.trial import telling_pairs, trial_sections
from reflectrace_tui.keys import key
from reflectrace_tui.widgets.lines import FlowView
from reflectrace_tui.widgets.picker import Choices, Dialog


class TrialDialog(Dialog):
    AUTO_FOCUS = "Choices"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter,d", "diff", "Diff the fork without the change and that with it"),
        key("tab", "app.focus_next", "Move to the other pane"),
    ]

    def __init__(
        self, result: TrialResult, titles: Mapping[str, Text], open_diff: Callable[[str, str], None]
    ) -> None:
        super().__init__()
        self._result, self._open_diff, self._pairs = result, open_diff, telling_pairs(result)
        self._titles = titles
        if result.stopped:
            # Hide the dialog from which it can go on, whose frame would show around this one.
            self.styles.background = self.app.current_theme.background
        self._list = Choices(classes="pane")
        self._list.border_title = "Forks: without the change → with it"
        self._list.border_subtitle = "enter diffs the pair · tab scrolls above · esc closes"

    def compose(self) -> ComposeResult:
        summary = FlowView(self._summary)
        summary.border_title = "Trial, stopped early" if self._result.stopped else "Trial"
        yield from (summary, self._list)

    def on_mount(self) -> None:
        self._list.show([_row(pair, self._titles.get(pair.episode, Text())) for pair in self._pairs])

    def _summary(self, width: int) -> list[Text]:
        # The pairs have their own pane, and the dialog under this one says how a stopped trial goes on.
        sample = self._result.had_passed
        bare = replace(self._result, pairs=(), had_passed=sample and replace(sample, pairs=()), stopped=None)
        return list(part_lines((part for section in trial_sections(bare) for part in section.parts), width))

    def on_cursor_view_chosen(self) -> None:
        self.action_diff()

    def action_diff(self) -> None:
        if self.is_active:
            pair = self._pairs[self._list.cursor]
            self._open_diff(pair.unchanged.id, pair.changed.id)


def _row(pair: Pair, title: Text) -> Text:
    forks = Text.assemble(_mark(pair.unchanged), " → ", _mark(pair.changed))
    return Text.assemble(forks, "  ", (pair.episode[:8], "dim"), "  ", title)


def _mark(fork: Fork) -> Text:
    word = "crashed" if fork.crash else {True: "passed", False: "failed", None: "unknown"}[fork.passed]
    return Text.assemble(result_marks([fork.passed]), f" {word:<7}")

"""The report's sentences, tables and bars."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, zip_longest

from rich.text import Text

from reflectrace.analysis.reporting.figures import Report
from reflectrace.render.columns import fitted
from reflectrace.render.document.terminal import terminal_lines
from reflectrace.render.report.sections import CASES, VERDICTS_AND_FINDINGS, report_sections
from reflectrace_tui.jobs import Job
from reflectrace_tui.widgets.lines import TextView

# Two columns need this much each, or their tables would lose the bars.
_LEAST_COLUMN, _GUTTER = 70, 4


def _lay_out(report: Report, width: int) -> list[Text]:
    """On a wide screen, in two columns of about one height."""
    sections = [
        section for section in report_sections(report) if section.title not in (VERDICTS_AND_FINDINGS, CASES)
    ]
    half = (width - _GUTTER) // 2
    if half < _LEAST_COLUMN:
        return terminal_lines(sections, width, slim=True)
    drawn = [[*terminal_lines([section], half, slim=True), Text()] for section in sections]
    heights = list(accumulate(map(len, drawn)))
    split = 1 + min(range(len(drawn)), key=lambda index: abs(2 * heights[index] - heights[-1]))
    sides = ([line for lines in side for line in lines] for side in (drawn[:split], drawn[split:]))
    return [
        Text.assemble(fitted(left, half + _GUTTER), right)
        for left, right in zip_longest(*sides, fillvalue=Text())
    ]


class ReportView(TextView):
    """Laid out in a worker, since a report may have a thousand groups."""

    def __init__(self, failed: Callable[[str], None]) -> None:
        super().__init__(classes="pane")
        self._report: Report | None = None
        self._job = Job(self, "draw the report", failed)

    def show_report(self, report: Report | None) -> None:
        self._report = report
        if report and report.episodes and self.width > 0:
            self._job.run(partial(_lay_out, report, self.width), lambda lines: self.show(lines, self.top))

    def on_resize(self) -> None:
        self.show_report(self._report)

"""The report's sentences, tables and bars."""

from collections.abc import Callable
from functools import partial

from rich.text import Text

from reflectrace.analysis.reporting.figures import Report
from reflectrace.render.document.terminal import terminal_lines
from reflectrace.render.report.sections import CASES, VERDICTS_AND_FINDINGS, report_sections
from reflectrace_tui.jobs import Job
from reflectrace_tui.widgets.columns import in_columns
from reflectrace_tui.widgets.lines import TextView


def _lay_out(report: Report, width: int) -> list[Text]:
    sections = [
        section for section in report_sections(report) if section.title not in (VERDICTS_AND_FINDINGS, CASES)
    ]
    return in_columns(sections, lambda section, cells: terminal_lines([section], cells, slim=True), width)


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

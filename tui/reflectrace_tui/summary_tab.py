"""A tab that sums up all the episodes of the filter: the report, the lessons or the causes."""

from collections.abc import Callable
from typing import TypeVar

from rich.text import Text

from reflectrace.store.interface import EpisodeReader
from reflectrace.store.selection import Selection
from reflectrace_tui.tab import TabScreen
from reflectrace_tui.widgets.bars import fitting

T = TypeVar("T")


class SummaryTab(TabScreen):
    def __init__(self) -> None:
        super().__init__()
        self.add_class("-empty")
        self._asked: Selection | None = None
        # What the summary on screen was made of. None until the first has loaded.
        self.shown: Selection | None = None

    def totals(self) -> list[Text]:
        """For the top line, the most important first."""
        raise NotImplementedError

    def figures(self, width: int) -> Text:
        if self.loading_job.busy and self.shown != self._asked:
            return Text("loading…", "dim")
        return fitting(self.totals(), width)

    def filter_changed(self) -> None:
        if self._asked != self.ui.selection:
            self.reload()

    def load_summary(
        self, query: Callable[[EpisodeReader, Selection], T], done: Callable[[T | None], None]
    ) -> None:
        """Runs the query in a worker, for the current filter. `done` gets None while there is no store."""
        source, exists = self.ui.source, self.ui.version is not None
        self._asked = selection = self.ui.selection

        def work() -> T | None:
            if not exists:
                return None
            with source.reading() as reader:
                return query(reader, selection)

        def ended(result: T | None) -> None:
            self.shown = selection
            self.back_off()
            self.fail("")
            done(result)
            self.redraw_frame()

        self.loading_job.run(work, ended, self.redraw_frame)

"""Attempts and their steps, with a waterfall."""

from bisect import bisect_left

from rich.cells import cell_len
from rich.text import Text

from reflectrace.core import attributes as attr
from reflectrace.model import Step
from reflectrace.render import marks
from reflectrace.render.columns import fitted
from reflectrace.render.episode.outline import step_name, step_summary
from reflectrace_tui.episode.timeline import Row, Timeline
from reflectrace_tui.widgets.bars import spread
from reflectrace_tui.widgets.lines import CursorView

# Deeper steps are drawn at this depth, so that a recursive agent's still fit.
_DEEPEST = 5
_LABEL_CELLS = 28
_BAR_CELLS = 18
_TIME_CELLS = 7
# A step's summary is left out if it would get fewer cells than this.
_MIN_SUMMARY_CELLS = 16


def waterfall(start: float, end: float, cells: int) -> str:
    """A bar between two shares of the width, to half a cell. The shortest step still leaves a mark."""
    first = max(0, min(round(start * cells * 2), cells * 2 - 1))
    last = max(first + 1, min(round(end * cells * 2), cells * 2))
    halves = ((first <= 2 * index < last) + 2 * (first <= 2 * index + 1 < last) for index in range(cells))
    return "".join(" ╸╺━"[half] for half in halves)


class StepTree(CursorView):
    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.timeline: Timeline | None = None
        self._folded: set[str] = set()
        # The indexes of the timeline's rows that are not folded away.
        self._visible: list[int] = []
        self._label_cells = 0

    @property
    def index(self) -> int:
        """Of the timeline's row under the cursor."""
        return self._visible[self.cursor] if self._visible else 0

    def show(self, timeline: Timeline, index: int) -> None:
        if self.timeline and self.timeline.episode.id != timeline.episode.id:
            self._folded.clear()
        self.timeline = timeline
        labels = {
            (row.depth, step.kind, step.model or step.name) for row in timeline.rows if (step := row.step)
        }
        widest = max((2 * depth + cell_len(f"{kind} {name}") for depth, kind, name in labels), default=0)
        self._label_cells = min(_LABEL_CELLS, widest)
        self._list_rows(timeline)
        self.go(index)

    def go(self, index: int) -> None:
        """Unfolds the row's attempt if need be."""
        if timeline := self.timeline:
            row = timeline.rows[index]
            if row.step and (key := timeline.rows[row.heading].key) in self._folded:
                self._folded.remove(key)
                self._list_rows(timeline)
            self.place(bisect_left(self._visible, index))

    def toggle_fold(self, *, everything: bool) -> None:
        if timeline := self.timeline:
            index, heading = self.index, timeline.rows[self.index].heading
            headings = timeline.headings if everything else [heading]
            keys = {timeline.rows[position].key for position in headings if position}
            folding = not keys <= self._folded
            self._folded = self._folded | keys if folding else self._folded - keys
            self._list_rows(timeline)
            self.go(heading if folding else index)
            self.moved()

    def _list_rows(self, timeline: Timeline) -> None:
        rows = timeline.rows
        self._visible = [
            index
            for index, row in enumerate(rows)
            if not row.step or rows[row.heading].key not in self._folded
        ]
        self.set_count(len(self._visible))

    def draw(self, index: int, width: int) -> Text:
        assert self.timeline is not None
        row = self.timeline.rows[self._visible[index]]
        if row.step:
            line = self._step_line(self.timeline, row, row.step, width - 2)
        elif row.section:
            line = self._heading(row, width - 2)
        else:
            results = marks.result_marks(self.timeline.episode.results)
            line = Text.assemble(("◇ episode", "bold"), "  ", results)
        return Text.assemble(self.pointer(index), line)

    def _heading(self, row: Row, width: int) -> Text:
        sign, attempt = "▸ " if row.key in self._folded else "▾ ", row.attempt
        if attempt is None or row.section is None:
            return Text.assemble((sign, "dim"), ("outside any attempt", "bold"))
        note = row.section.note
        line = Text.assemble(
            (sign, "dim"),
            (f"attempt {attempt.index}  ", "bold"),
            marks.attempt_mark(attempt),
            (f"  {note}", "italic green" if note == "best" else "italic magenta"),
        )
        spent = Text("" if attempt.usage.tokens is None else f"{marks.tokens(attempt.usage)} tokens", "dim")
        return spread(line, spent, width) if line.cell_len + spent.cell_len + 2 <= width else line

    def _step_line(self, timeline: Timeline, row: Row, step: Step, width: int) -> Text:
        kind, name, colour = step.role or step.kind, step_name(step), marks.KIND_STYLES[step.kind]
        label = Text.assemble(
            "  " * min(row.depth, _DEEPEST),
            (kind, colour),
            (f" {name}" if name != kind else "", "dim" if step.kind == "llm" else ""),
        )
        label_cells = min(self._label_cells, width * 3 // 5 if timeline.scale_ns else width // 2)
        line = Text.assemble(" ", _sign(timeline, step), " ", fitted(label, label_cells), " ")
        room = width - line.cell_len
        if timeline.scale_ns:
            timed = room >= _BAR_CELLS
            has_summary = room >= _BAR_CELLS * 2 // 3 + _TIME_CELLS + _MIN_SUMMARY_CELLS
            cells = min(_BAR_CELLS, room // 3) if has_summary else max(1, room - _TIME_CELLS * timed)
            start = (step.start_ns - row.origin_ns) / timeline.scale_ns
            end = 1 if step.end_ns is None else (step.end_ns - row.origin_ns) / timeline.scale_ns
            bar = waterfall(start, end, cells)
            line.append(bar if step.end_ns else bar.replace("━", "┅"), "red" if step.error else colour)
            line.append(marks.duration(step.duration_s).rjust(_TIME_CELLS) if timed else "", "dim")
            if not has_summary:
                return line
            line.append("  ")
        return Text.assemble(line, _summary(step))


def _sign(timeline: Timeline, step: Step) -> Text:
    if step.status != "ok":
        return Text(marks.STATUS_SIGNS[step.status], marks.STATUS_STYLES[step.status])
    if step.id in timeline.flagged:
        return Text("!", "bold yellow")
    return Text("↳" if attr.REPLAYED in step.attributes else " ", "cyan")


def _summary(step: Step) -> Text:
    if step.kind == "llm" and step.status == "ok" and step.usage.tokens is not None:
        return Text(f"{marks.tokens(step.usage)} tokens", "dim")
    return step_summary(step)

"""Attempts and their steps: what each said and, where there is room, a waterfall."""

from bisect import bisect_left

from rich.cells import cell_len
from rich.text import Text

from reflectrace.core import attributes as attr
from reflectrace.model import Step
from reflectrace.render import marks
from reflectrace.render.columns import fitted
from reflectrace.render.episode.outline import step_name, step_summary
from reflectrace.render.text import one_line
from reflectrace_tui.episode.timeline import Row, Timeline
from reflectrace_tui.widgets.bars import spread
from reflectrace_tui.widgets.lines import CursorView

# Deeper steps are drawn at this depth, so that a recursive agent's still fit.
_DEEPEST = 5
_LABEL_CELLS, _MODEL_CELLS = 28, 14
_BAR_CELLS, _LEAST_BAR_CELLS = 18, 9
_TIME_CELLS = 7
# For the pointer, the sign and the gaps.
_MARGIN_CELLS = 8
# The waterfall gets only the room that is left once a step's text has this many cells.
_TEXT_CELLS = 32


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
        # Until the user says, there is a waterfall only beside the detail, and if the text keeps its room.
        self._wants_bars: bool | None = None

    @property
    def index(self) -> int:
        """Of the timeline's row under the cursor."""
        return self._visible[self.cursor] if self._visible else 0

    def show(self, timeline: Timeline, index: int) -> None:
        if self.timeline and self.timeline.episode.id != timeline.episode.id:
            self._folded.clear()
        self.timeline = timeline
        labels = {(row.depth, _kind(step), _name(step)) for row in timeline.rows if (step := row.step)}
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

    @property
    def _has_bars(self) -> bool:
        if self._wants_bars is not None:
            return self._wants_bars
        return self._spare_cells >= _LEAST_BAR_CELLS and self.screen.has_class("-wide")

    @property
    def _spare_cells(self) -> int:
        return self.width - self._label_cells - _MARGIN_CELLS - _TEXT_CELLS

    def toggle_bars(self) -> None:
        self._wants_bars = not self._has_bars
        self.refresh()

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
            results = marks.attempt_signs(self.timeline.episode)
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
            ("  inferred" if marks.is_inferred(attempt) else "", "dim italic"),
            (f"  {note}", "italic green" if note == "best" else "italic magenta"),
        )
        spent = Text("" if attempt.usage.tokens is None else f"{marks.tokens(attempt.usage)} tokens", "dim")
        return spread(line, spent, width) if line.cell_len + spent.cell_len + 2 <= width else line

    def _step_line(self, timeline: Timeline, row: Row, step: Step, width: int) -> Text:
        kind, name, colour = _kind(step), _name(step), marks.KIND_STYLES[step.kind]
        label = Text.assemble(
            "  " * min(row.depth, _DEEPEST),
            (kind, colour),
            (f" {name}" if name != (step.role or step.kind) else "", "" if step.kind == "tool" else "dim"),
        )
        summary = _summary(timeline, step)
        if summary:
            label = fitted(label, min(self._label_cells, width * 2 // 5))
        line = Text.assemble(" ", _sign(timeline, step), " ", label, "  ", summary)
        if not timeline.scale_ns or not self._has_bars:
            return line
        spare = max(self._spare_cells, _LEAST_BAR_CELLS + _TIME_CELLS * bool(self._wants_bars))
        timed = spare >= _LEAST_BAR_CELLS + _TIME_CELLS
        start = (step.start_ns - row.origin_ns) / timeline.scale_ns
        end = 1 if step.end_ns is None else (step.end_ns - row.origin_ns) / timeline.scale_ns
        bar = waterfall(start, end, min(_BAR_CELLS, spare - _TIME_CELLS * timed))
        timing = Text.assemble(
            (bar if step.end_ns else bar.replace("━", "┅"), "red" if step.error else colour),
            (marks.duration(step.duration_s).rjust(_TIME_CELLS) if timed else "", "dim"),
        )
        return spread(line, timing, width)


def _kind(step: Step) -> str:
    kind = step.role or step.kind
    return f"~{kind}" if attr.INFERRED_ROLE in step.attributes else kind


def _name(step: Step) -> str:
    """A model's name is cut short, since it is the same in every row. The detail has all of it."""
    name = step_name(step)
    return one_line(name.rpartition("/")[2], _MODEL_CELLS) if step.kind == "llm" else name


def _sign(timeline: Timeline, step: Step) -> Text:
    if step.status != "ok":
        return Text(marks.STATUS_SIGNS[step.status], marks.STATUS_STYLES[step.status])
    if step.id in timeline.flagged:
        return Text("!", "bold yellow")
    return Text("↳" if attr.REPLAYED in step.attributes else " ", "cyan")


def _summary(timeline: Timeline, step: Step) -> Text:
    if step.kind == "llm" and step.status == "ok" and step.usage.tokens is not None:
        # A reply that the step above returns is not shown twice.
        parent = timeline.rows[timeline.index_of(step.parent or "")].step
        if not step.text or (parent and parent.text == step.text):
            return Text(f"{marks.tokens(step.usage)} tokens", "dim")
    return step_summary(step, feedback=timeline.complaints.get(step.id))

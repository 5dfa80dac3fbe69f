"""The pane that shows the row under the cursor in full, or else the memory or the points."""

from collections.abc import Callable
from typing import Literal

from rich.text import Text

from reflectrace.core import attributes as attr
from reflectrace.render import marks
from reflectrace.render.episode.blocks import Block, lay_out
from reflectrace.render.episode.outline import step_name
from reflectrace.render.episode.overview import points_block
from reflectrace.render.text import literal, one_line, safe
from reflectrace.text.phrases import counted
from reflectrace_tui.episode.timeline import Row, Timeline
from reflectrace_tui.jobs import Job
from reflectrace_tui.widgets.bars import dotted, paragraph
from reflectrace_tui.widgets.lines import TextView

# Lines that are kept in view above a match.
_LEAD = 3
# A shorter line may be part of a quote by chance.
_TELLING_LINE = 20

Mode = Literal["row", "memory", "points"]
_TITLES = {"memory": "memory at the cursor", "points": "points of the critiques"}


class Detail(TextView):
    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.unfolded = False
        self.mode: Mode = "row"
        self.search_text = ""
        # The row that was reached by a jump. It opens at what a cause quotes of it.
        self.jumped_to: str | None = None
        self._job = Job(self, "show this step", self._failed, threads=2)
        self._at: tuple[Timeline, int] | None = None
        self._shown: object = None

    def display_row(self, timeline: Timeline, index: int) -> None:
        self._at = timeline, index
        self.lay_out_again()

    def values(self) -> Callable[[], list[Block]]:
        """Gives a function for a worker to call."""
        assert self._at is not None
        timeline, index = self._at
        if self.mode == "points":
            return lambda: list(points_block(timeline.episode, whole=True))
        if self.mode == "memory":
            return lambda: _memory_blocks(timeline, index)
        return lambda: list(timeline.blocks(index))

    def toggle_mode(self, mode: Mode) -> None:
        self.mode = "row" if self.mode == mode else mode
        self.lay_out_again()

    def lay_out_again(self) -> None:
        if self._at is None or not self.width:
            return
        timeline, index = self._at
        row, values, width = timeline.rows[index], self.values(), self.width
        search_text = self.search_text.lower()
        fold = not self.unfolded and not search_text
        quote = safe(timeline.quotes.get(row.key, "")) if row.key == self.jumped_to else ""
        height = self.page_height
        # The same row of a running episode, or at a new width, stays scrolled to where it was. A quote is sought
        # again at a new height, since a jump may shrink the pane a moment later.
        place = (self.mode == "points" or row.key, self.mode, search_text, quote and height)
        showing = (timeline.episode.id, place)

        def work() -> tuple[list[Text], int]:
            lines = lay_out(values(), width, fold=fold) or [Text("Nothing was recorded here.", "dim")]
            if quote and not search_text:
                return lines, _top_for_quote(lines, quote, height)
            found = (position for position, line in enumerate(lines) if search_text in line.plain.lower())
            return lines, next(found, 0) - _LEAD

        def done(result: tuple[list[Text], int]) -> None:
            lines, top = result
            self.show(lines, self.top if showing == self._shown else top)
            self._shown = showing

        def slow() -> None:
            if showing != self._shown:
                self.show([Text("Loading…", "dim")])

        self.border_title = _title(row) if self.mode == "row" else Text(_TITLES[self.mode])
        self._job.run(work, done, slow)

    def draw(self, index: int, width: int) -> Text:
        line = self.lines[index]
        if self.search_text:
            line = line.copy()
            line.highlight_words([self.search_text], "reverse", case_sensitive=False)
        return line

    def on_resize(self) -> None:
        self.lay_out_again()

    def _failed(self, problem: str) -> None:
        self.show(paragraph(literal(problem, "red"), self.width))


def _top_for_quote(lines: list[Text], quote: str, height: int) -> int:
    texts = (" ".join(line.plain.split()).removeprefix("- ") for line in lines)
    found = next((at for at, text in enumerate(texts) if len(text) >= _TELLING_LINE and text in quote), 0)
    return found - _LEAD if found > height - _LEAD else 0


def _title(row: Row) -> Text:
    timed = row.step or row.attempt
    time = marks.duration(timed.duration_s) if timed and timed.duration_s is not None else ""
    if step := row.step:
        kind, name = step.role or step.kind, step_name(step)
        replayed = Text("replayed" if attr.REPLAYED in step.attributes else "", "cyan")
        inferred = Text("inferred" if attr.INFERRED_ROLE in step.attributes else "", "italic")
        facts = (name if name != kind else "", inferred, time, replayed)
        return dotted(Text(kind, marks.KIND_STYLES[step.kind]), *facts)
    return dotted(f"attempt {row.attempt.index}", time) if row.attempt else Text("episode")


def _memory_blocks(timeline: Timeline, index: int) -> list[Block]:
    blocks = []
    for number, use in enumerate(timeline.memory(index), 1):
        attempt = timeline.rows[timeline.index_of(use.step)].attempt
        note = {"read": "read", "write": "written"}.get(use.operation, "updated")
        note += f" in attempt {attempt.index}" if attempt else ""
        note += ", and in no prompt after" if use.in_prompt is False else ""
        blocks.append(Block(f"lesson {number}", use.text, "bold cyan", note, language="text"))
    return blocks or [Block.of("", [("No lesson has been read or written by this point.", "dim")])]


def memory_lines(timeline: Timeline, index: int, height: int) -> tuple[str, list[Text]]:
    """A title, and the latest lessons. Those that the step under the cursor deals with stand out."""
    lessons, key = timeline.memory(index), timeline.rows[index].key
    lines = [
        Text.assemble(
            ("+ " if use.step == key and use.operation != "read" else "• ", "cyan"),
            (one_line(use.text), "" if use.step == key else "dim"),
        )
        for use in lessons[-height:]
    ]
    return f"memory · {counted(len(lessons), 'lesson')}", lines or [Text("empty so far", "dim")]

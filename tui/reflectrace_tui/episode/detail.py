"""The pane that shows the row under the cursor in full."""

from collections.abc import Callable

from rich.text import Text

from reflectrace.core import attributes as attr
from reflectrace.render import marks
from reflectrace.render.episode.blocks import Block, lay_out
from reflectrace.render.episode.outline import step_name
from reflectrace.render.text import literal, one_line
from reflectrace.text.phrases import counted
from reflectrace_tui.episode.timeline import Row, Timeline
from reflectrace_tui.jobs import Job
from reflectrace_tui.widgets.bars import dotted, paragraph
from reflectrace_tui.widgets.lines import TextView

# Lines that are kept in view above a match.
_LEAD = 3


class Detail(TextView):
    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.unfolded = False
        self.shows_memory = False
        self.search_text = ""
        self._job = Job(self, "show this step", self._failed, threads=2)
        self._at: tuple[Timeline, int] | None = None
        self._shown: object = None

    def display_row(self, timeline: Timeline, index: int) -> None:
        self._at = timeline, index
        self.lay_out_again()

    def values(self) -> Callable[[], list[Block]]:
        """Gives a function for a worker to call."""
        assert self._at is not None
        (timeline, index), memory = self._at, self.shows_memory
        return lambda: _memory_blocks(timeline, index) if memory else list(timeline.blocks(index))

    def lay_out_again(self) -> None:
        if self._at is None or not self.width:
            return
        timeline, index = self._at
        row, values, width = timeline.rows[index], self.values(), self.width
        search_text = self.search_text.lower()
        fold = not self.unfolded and not search_text
        # The same row of a running episode, or at a new width, stays scrolled to where it was.
        showing = (timeline.episode.id, row.key, self.shows_memory, search_text)

        def work() -> tuple[list[Text], int]:
            lines = lay_out(values(), width, fold=fold) or [Text("Nothing was recorded here.", "dim")]
            found = (position for position, line in enumerate(lines) if search_text in line.plain.lower())
            return lines, next(found, 0) - _LEAD

        def done(result: tuple[list[Text], int]) -> None:
            lines, top = result
            self.show(lines, self.top if showing == self._shown else top)
            self._shown = showing

        def slow() -> None:
            if showing != self._shown:
                self.show([Text("Loading…", "dim")])

        self.border_title = Text("memory at the cursor") if self.shows_memory else _title(row)
        self.border_subtitle = literal(row.step.id[:6]) if row.step else Text()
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


def _title(row: Row) -> Text:
    timed = row.step or row.attempt
    time = marks.duration(timed.duration_s) if timed and timed.duration_s is not None else ""
    if step := row.step:
        kind, name = step.role or step.kind, step_name(step)
        replayed = Text("replayed" if attr.REPLAYED in step.attributes else "", "cyan")
        return dotted(Text(kind, marks.KIND_STYLES[step.kind]), name if name != kind else "", time, replayed)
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

"""The rows of lessons."""

from collections.abc import Callable, Sequence

from rich.text import Text

from reflectrace.analysis.reporting.lessons import Lesson
from reflectrace.analysis.reporting.wording import Formatter, percent, whole
from reflectrace.render.columns import fitted
from reflectrace.render.marks import UNKNOWN
from reflectrace.render.text import one_line
from reflectrace_tui.widgets.lines import CursorView

_GAP = 2
# Columns are added in order, each only while the lesson keeps so many cells.
_LESSON_KEEPS = 36


def _health(lesson: Lesson) -> Text:
    if lesson.removed or not lesson.flags:
        return Text("removed", "dim") if lesson.removed else Text("no flags", "dim")
    first, *more = lesson.flags
    return Text(
        f"! {first}" + (f" +{len(more)}" if more else ""), "red" if first == "with_failure" else "yellow"
    )


def _figure(value: float | None, formatter: Formatter = percent) -> Text:
    return Text(UNKNOWN, "dim") if value is None else Text(formatter(value))


_FIGURES: dict[str, Callable[[Lesson], Text]] = {
    "recalls": lambda lesson: Text(f"{lesson.recalls:,}"),
    "passed": lambda lesson: _figure(lesson.pass_rate.value if lesson.pass_rate else None),
    "without it": lambda lesson: _figure(lesson.pass_rate_without),
    "tokens": lambda lesson: _figure(lesson.prompt_tokens or None, whole),
    "writes": lambda lesson: Text(f"{lesson.writes:,}"),
}


class LessonTable(CursorView):
    FIXED = 1

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.border_title = "flagged first, then the most recalled"
        self.lessons: Sequence[Lesson] = ()
        self._health_cells = 0
        self._needed: dict[str, int] = {}

    @property
    def highlighted(self) -> Lesson | None:
        return self.lessons[self.cursor] if self.lessons else None

    def show(self, lessons: Sequence[Lesson]) -> None:
        """The cursor stays on its lesson."""
        was, self.lessons = self.highlighted, lessons
        self._health_cells = max((_health(lesson).cell_len for lesson in lessons), default=0)
        known = {
            name: {draw(lesson).plain for lesson in lessons} - {UNKNOWN} for name, draw in _FIGURES.items()
        }
        self._needed = {name: max(map(len, [name, *cells])) for name, cells in known.items() if cells}
        self.set_count(len(lessons))
        self.place(next((index for index, lesson in enumerate(lessons) if was and lesson.id == was.id), 0))

    def draw(self, index: int, width: int) -> Text:
        room, columns = width - 3 - self._health_cells - _GAP, {}
        for name, cells in self._needed.items():
            if room - cells - _GAP >= _LESSON_KEEPS:
                columns[name], room = cells, room - cells - _GAP
        if index < 0:
            health, text, *figures = (Text(name, "bold dim") for name in ("health", "lesson", *columns))
        else:
            lesson = self.lessons[index]
            health, text = _health(lesson), Text(one_line(lesson.text), "dim" if lesson.removed else "")
            figures = [_FIGURES[name](lesson) for name in columns]
        placed = [
            fitted(health, self._health_cells),
            fitted(text, max(1, room)),
            *(fitted(text, columns[name], right=True) for name, text in zip(columns, figures, strict=True)),
        ]
        return Text.assemble(self.pointer(index), " ", Text(" " * _GAP).join(placed))

"""A report as sections of sentences, tables and charts. The terminal, Markdown and HTML each draw it their way."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rich.text import Text

from reflectrace.analysis.intervals import Estimate
from reflectrace.analysis.reporting.wording import Formatter, interval, percent
from reflectrace.model import Verdict
from reflectrace.render.episode.listing import SHORT_ID
from reflectrace.render.marks import UNKNOWN, VERDICT_MARKS
from reflectrace.render.text import one_line


@dataclass(frozen=True, slots=True)
class Cell:
    text: str = ""
    # Shown more faintly after the text: an interval, as a rule.
    aside: str = ""
    # `bold`, `dim` or the name of a colour.
    style: str = ""
    # The text is from a trace, or is something to type.
    verbatim: bool = False


@dataclass(frozen=True, slots=True)
class Bar:
    """Lengths are shares of the column's width."""

    length: float
    low: float | None = None
    high: float | None = None
    style: str = "blue"


Row: TypeAlias = Sequence[Cell | Bar]


@dataclass(frozen=True, slots=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Row]
    # Both name columns by heading. `words` hold text rather than figures. `spare` are dropped, in order, to fit.
    words: Collection[str] = ()
    spare: Sequence[str] = ()

    def filled(self) -> "Table":
        """Without the columns in which nothing is known."""
        known = [any(map(_is_known, self.column(index))) for index in range(len(self.headings))]
        return self.only([index for index, keep in enumerate(known) if keep])

    def column(self, index: int) -> list[Cell | Bar]:
        return [row[index] for row in self.rows]

    def only(self, columns: Sequence[int]) -> "Table":
        rows = [[row[index] for index in columns] for row in self.rows]
        return Table([self.headings[index] for index in columns], rows, self.words, self.spare)

    def has_bars(self, column: int) -> bool:
        return any(isinstance(cell, Bar) for cell in self.column(column))


def _is_known(cell: Cell | Bar) -> bool:
    return isinstance(cell, Bar) or cell.text not in ("", UNKNOWN)


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str
    style: str = ""
    indented: bool = False
    listed: bool = False
    verbatim: bool = False


@dataclass(frozen=True, slots=True)
class Command(Paragraph):
    """A line to copy, which a terminal must not break."""

    style: str = "cyan"
    verbatim: bool = True


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    # From attempt 1 on.
    points: Sequence[Estimate | None]


@dataclass(frozen=True, slots=True)
class Chart:
    """Lines over the attempts. A table beside it has the figures, so a medium without graphics leaves it out."""

    title: str
    series: Sequence[Series]
    formatter: Formatter
    # Whether the values are shares, with an axis from 0% to 100%.
    shares: bool


@dataclass(frozen=True, slots=True)
class Drawing:
    """Styled lines, such as a diff, that fold away under their title. Only HTML has room for them."""

    title: str
    lines: Sequence[Text]
    unfolded: bool = False


Part: TypeAlias = Paragraph | Table | Chart | Drawing


@dataclass(frozen=True, slots=True)
class Section:
    """The first section's title is that of the document."""

    title: str
    parts: Sequence[Part]


def figure(estimate: Estimate | None, formatter: Formatter = percent, style: str = "") -> Cell:
    if estimate is None:
        return Cell(UNKNOWN, style="dim")
    return Cell(formatter(estimate.value), interval(estimate, formatter), style)


def amount(value: Estimate | float | None, formatter: Formatter) -> Cell:
    """With no interval."""
    value = value.value if isinstance(value, Estimate) else value
    return Cell(UNKNOWN, style="dim") if value is None else Cell(formatter(value))


def bar(estimate: Estimate | None, style: str = "blue", scale: tuple[float, float] = (0, 1)) -> Bar | Cell:
    if estimate is None:
        return Cell()
    least, most = scale
    value, low, high = (
        None if number is None else min(1.0, max(0.0, (number - least) / ((most - least) or 1)))
        for number in (estimate.value, estimate.low, estimate.high)
    )
    return Bar(value or 0, low, high, style)


def from_trace(text: str | None, width: int = 120) -> Cell:
    return Cell(one_line(text, width), verbatim=True) if text else Cell("(none)", style="dim")


def id_cell(episode_id: str) -> Cell:
    return Cell(one_line(episode_id[:SHORT_ID]), verbatim=True)


def verdict_cell(verdict: Verdict) -> Cell:
    sign, style = VERDICT_MARKS[verdict]
    return Cell(f"{sign} {verdict}", style=style)


def faint(text: str) -> Paragraph:
    return Paragraph(text, "dim")


def opening(title: str, facts: str, summary: Sequence[str]) -> Section:
    lead = [Paragraph(summary[0], "bold")] if summary else []
    rest = [Paragraph(line, "yellow" if line.startswith("Warning") else "") for line in summary[1:]]
    return Section(title, [faint(facts), *lead, *rest])


def closing(notes: Sequence[str]) -> list[Section]:
    return [Section("Read with care", [Paragraph(note, listed=True) for note in notes])] if notes else []

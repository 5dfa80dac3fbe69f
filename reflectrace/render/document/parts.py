"""A report as sections of sentences, tables and charts. The terminal, Markdown and HTML each draw it their way."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rich.text import Text

from reflectrace.analysis.intervals import Estimate
from reflectrace.analysis.reporting.wording import Spelling, interval, percent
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
    # By heading: the columns of words rather than figures; and those that a narrow screen drops, in order.
    words: Collection[str] = ()
    spare: Sequence[str] = ()

    def filled(self) -> "Table":
        """Without the columns in which nothing is known."""
        return self.only(
            [
                at
                for at in range(len(self.headings))
                if any(
                    isinstance(cell := row[at], Bar) or cell.text not in ("", UNKNOWN) for row in self.rows
                )
            ]
        )

    def only(self, columns: Sequence[int]) -> "Table":
        rows = [[row[at] for at in columns] for row in self.rows]
        return Table([self.headings[at] for at in columns], rows, self.words, self.spare)

    def has_bars(self, column: int) -> bool:
        return any(isinstance(row[column], Bar) for row in self.rows)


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
    spell: Spelling
    # Of shares, the axis is from none to all.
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


def figure(estimate: Estimate | None, spell: Spelling = percent, style: str = "") -> Cell:
    if estimate is None:
        return Cell(UNKNOWN, style="dim")
    return Cell(spell(estimate.value), interval(estimate, spell), style)


def amount(value: Estimate | float | None, spell: Spelling) -> Cell:
    """With no interval."""
    value = value.value if isinstance(value, Estimate) else value
    return Cell(UNKNOWN, style="dim") if value is None else Cell(spell(value))


def bar(estimate: Estimate | None, style: str = "blue", scale: tuple[float, float] = (0, 1)) -> Bar | Cell:
    if estimate is None:
        return Cell()
    least, most = scale
    value, low, high = (
        None if one is None else min(1.0, max(0.0, (one - least) / ((most - least) or 1)))
        for one in (estimate.value, estimate.low, estimate.high)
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
    rest = [Paragraph(one, "yellow" if one.startswith("Warning") else "") for one in summary[1:]]
    return Section(title, [faint(facts), *lead, *rest])


def closing(notes: Sequence[str]) -> list[Section]:
    return [Section("Read with care", [Paragraph(one, listed=True) for one in notes])] if notes else []

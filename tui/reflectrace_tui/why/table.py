"""The rows of causes, agent by agent."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.text import Text

from reflectrace.analysis.causes.cause import Cause, CauseReport, Compared, Evidence
from reflectrace.analysis.reporting.wording import percent
from reflectrace.model import FINDING_KINDS
from reflectrace.render.columns import fitted
from reflectrace.render.marks import UNKNOWN
from reflectrace.render.text import one_line
from reflectrace_tui.episode.tree import waterfall
from reflectrace_tui.widgets.headed import HeadedView

# Each grade of evidence: its word, its style, and what the help says of it.
EVIDENCE: dict[Evidence, tuple[str, str, str]] = {
    "clear": ("clear", "bold red", "More common in stuck episodes than chance allows"),
    "weak": ("weak", "yellow", "Could be chance, or a fault in both"),
    "too_few": ("too few", "dim", "Too few stuck or recovered episodes to tell"),
    "symptom": ("symptom", "dim", "Only restates that the loop is stuck"),
}
_BAR_CELLS, _BARS_FROM = 12, 112
# The figures stay this near to the start of the line, or a row is hard to follow on a wide screen.
_MOST_CAUSE_CELLS = 100


@dataclass(frozen=True, slots=True)
class Row:
    """With no cause, it stands for the stuck episodes of an agent that have none in common."""

    agent: Compared
    cause: Cause | None = None
    is_heading: bool = False

    @property
    def key(self) -> tuple[str | None, str | None, bool]:
        return self.agent.agent, self.cause.id if self.cause else None, self.is_heading


def _rows(report: CauseReport) -> Iterator[Row]:
    for agent in report.agents:
        if agent.stuck:
            yield Row(agent, is_heading=True)
            yield from [Row(agent, one) for one in report.causes if one.agent == agent.agent] or [Row(agent)]


def _short_summary(cause: Cause) -> Text:
    """A quoted cause leads with its kind alone, to leave the room to the quote."""
    if cause.kind not in FINDING_KINDS:
        kind = f"{cause.kind.replace('_', ' ')} "
        return Text.assemble((kind, "cyan"), one_line(cause.summary.partition(": ")[2]))
    return Text(one_line(cause.summary.removesuffix(".")), "dim" if cause.evidence == "symptom" else "")


def _share(share: float | None, colour: str, *, with_bar: bool) -> Text:
    figure = Text(UNKNOWN, "dim") if share is None else Text(percent(share))
    if not with_bar:
        return figure
    bar = waterfall(0, share, _BAR_CELLS) if share else " " * _BAR_CELLS
    return Text.assemble(fitted(figure, len(">99.9%"), right=True), " ", (bar, colour))


class CauseTable(HeadedView):
    FIXED = 1

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.border_title = "causes, the likeliest first"
        self._rows: list[Row] = []

    @property
    def highlighted(self) -> Row | None:
        return self._rows[self.cursor] if self._rows else None

    @property
    def position(self) -> str:
        listed = [not row.is_heading for row in self._rows]
        return f"{sum(listed[: self.cursor + 1]):,} of {sum(listed):,}"

    def show(self, report: CauseReport | None) -> None:
        """The cursor stays on its cause."""
        was, self._rows = self.highlighted, list(_rows(report)) if report else []
        self.set_count(len(self._rows))
        self.place(next((index for index, row in enumerate(self._rows) if was and row.key == was.key), 0))

    def is_selectable(self, index: int) -> bool:
        return not self._rows[index].is_heading

    def draw(self, index: int, width: int) -> Text:
        wide = width >= _BARS_FROM
        if index < 0:
            after = " " * (_BAR_CELLS + 1) if wide else ""
            names = ("cause", f"stuck{after}", f"recovered{after}", "evidence")
            return Text.assemble("  ", self._line([Text(name, "bold dim") for name in names], width))
        row = self._rows[index]
        if row.is_heading:
            name = one_line(row.agent.agent or "(no agent)", width // 2)
            counts = f"  {row.agent.stuck:,} stuck, {row.agent.recovered:,} recovered"
            return Text.assemble(" ", (name, "bold"), (counts, "dim"))
        if (cause := row.cause) is None:
            return Text.assemble(self.pointer(index), (" Its stuck episodes have no cause in common", "dim"))
        word, style, _ = EVIDENCE[cause.evidence or "weak"]
        cells = [
            _short_summary(cause),
            _share(cause.stuck_share, "dim" if cause.evidence == "symptom" else "red", with_bar=wide),
            _share(cause.recovered_share, "dim" if cause.evidence == "symptom" else "green", with_bar=wide),
            Text(word, style),
        ]
        return Text.assemble(self.pointer(index), " ", self._line(cells, width))

    def _line(self, cells: list[Text], width: int) -> Text:
        cause, stuck, recovered, evidence = cells
        bar = _BAR_CELLS + 1 if width >= _BARS_FROM else 0
        figures = Text.assemble(
            fitted(stuck, len(" >99.9%") + bar, right=True),
            fitted(recovered, len(" recovered") + bar, right=True),
            "  ",
            fitted(evidence, len("evidence")),
        )
        return Text.assemble(
            fitted(cause, max(1, min(width - 3 - figures.cell_len, _MOST_CAUSE_CELLS))), figures
        )

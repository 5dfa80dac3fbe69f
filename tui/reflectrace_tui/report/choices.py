"""The rows of a report that lead somewhere: verdicts and findings to the list, and stuck loops to their diff."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rich.text import Text

from reflectrace.analysis.reporting.figures import Case, Report
from reflectrace.analysis.reporting.wording import percent
from reflectrace.model import STUCK, VERDICTS
from reflectrace.render import marks
from reflectrace.render.columns import fitted
from reflectrace.text.phrases import counted, money
from reflectrace_tui.episode.tree import waterfall
from reflectrace_tui.widgets.bars import spread
from reflectrace_tui.widgets.headed import HeadedView

_SHARE_CELLS = len(">99.9%")
_LEAST_BAR = 5


@dataclass(frozen=True, slots=True)
class Choice:
    """With neither a term of the filter nor an episode, it is a heading."""

    label: Text
    figure: str = ""
    share: float = 0
    colour: str = ""
    term: str = ""
    episode_id: str = ""

    @property
    def target(self) -> str:
        return self.term or self.episode_id


def _choices(report: Report, titles: Mapping[str, Text]) -> Iterator[Choice]:
    def count_row(label: Text, count: int, colour: str, term: str) -> Choice:
        return Choice(label, f"{count:,}", count / report.episodes, colour, term)

    yield Choice(Text("verdicts", "bold"))
    if stuck := sum(report.verdicts.get(name, 0) for name in STUCK):
        yield count_row(Text("all stuck", "red"), stuck, "red", "verdict:stuck")
    for name in sorted(VERDICTS, key=lambda verdict: verdict not in STUCK):
        if count := report.verdicts.get(name):
            yield count_row(marks.verdict_mark(name), count, marks.VERDICT_MARKS[name][1], f"verdict:{name}")
    if report.findings:
        yield from (Choice(Text()), Choice(Text("findings", "bold")))
    for kind, count in report.findings.items():
        yield count_row(Text(kind), count, "yellow", f"finding:{kind}")
    if report.costliest_stuck:
        yield from (Choice(Text()), Choice(Text("spent most while stuck", "bold")))
    for case in report.costliest_stuck:
        sign, colour = marks.VERDICT_MARKS[case.verdict]
        label = Text.assemble((f"{sign} ", colour), titles.get(case.id) or case.id[:8])
        yield Choice(label, _spent(case), episode_id=case.id)


def _spent(case: Case) -> str:
    if case.stuck_cost_usd:
        return money(case.stuck_cost_usd)
    if case.stuck_tokens:
        return counted(case.stuck_tokens, "token")
    return counted(case.attempt_count - case.stuck_at + 1, "attempt") if case.stuck_at else ""


class ChoiceList(HeadedView):
    ONE_CLICK = HIGHLIGHT_NEEDS_FOCUS = True

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self._rows: list[Choice] = []

    @property
    def highlighted(self) -> Choice | None:
        return self._rows[self.cursor] if self._rows else None

    def show(self, report: Report | None, titles: Mapping[str, Text]) -> None:
        was = self.highlighted
        self._rows = list(_choices(report, titles)) if report and report.episodes else []
        self.set_count(len(self._rows))
        targets = [choice.target for choice in self._rows]
        self.place(targets.index(was.target) if was and was.target in targets else 0)

    def is_selectable(self, index: int) -> bool:
        return bool(self._rows[index].target)

    def draw(self, index: int, width: int) -> Text:
        row, width = self._rows[index], width - 1
        if not row.term:
            return Text.assemble(self.pointer(index), spread(row.label, Text(row.figure), width))
        counts = [choice for choice in self._rows if choice.term]
        digits = max(len(choice.figure) for choice in counts)
        names = min(max(choice.label.cell_len for choice in counts), width - digits - 1)
        line = Text.assemble(self.pointer(index), fitted(row.label, names), " ")
        room = width - names - digits - 1
        if (cells := room - _SHARE_CELLS) >= _LEAST_BAR:
            largest = max(choice.share for choice in counts)
            line.append(waterfall(0, row.share / largest, cells - 1), row.colour)
            line.append(percent(row.share).rjust(_SHARE_CELLS) + " ", "dim")
        else:
            line.append(" " * room)
        return Text.assemble(line, row.figure.rjust(digits))

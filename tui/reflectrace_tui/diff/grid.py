"""An episode's attempts, one to a row, with how alike each is to every other."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text

from reflectrace.analysis.diff import similarity_grid
from reflectrace.model import Attempt, Episode
from reflectrace.render import marks
from reflectrace.render.columns import fitted
from reflectrace.render.episode.outline import outline
from reflectrace.render.text import one_line
from reflectrace_tui.widgets.bars import clickable

_CELL = 6
# The least share that each style stands for. Only a repeat is a solid block, so that a cycle is a pattern.
_SHADES = ((1, "bold magenta reverse"), (0.8, "bold blue"), (0.5, "blue"), (0, "dim"))


@dataclass(frozen=True, slots=True)
class Grid:
    episode: Episode
    shares: list[list[float | None]]
    notes: list[str]

    @classmethod
    def of(cls, episode: Episode) -> "Grid":
        notes = [section.note for section in outline(episode) if section.attempt]
        return cls(episode, similarity_grid(episode), notes)

    def lines(self, pair: tuple[int, int], width: int, most: int) -> list[Text]:
        """Of a long loop, the `most` attempts nearest to the two that are compared."""
        attempts = self.episode.attempts
        most = max(2, min(most, (width - 24) // _CELL))
        nearest = sorted(attempts, key=lambda attempt: min(abs(attempt.index - side) for side in pair))[:most]
        shown = sorted(nearest, key=lambda attempt: attempt.index)
        digits, mark_cells = len(str(len(attempts))), _mark_cells(shown)
        indexes = [attempt.index for attempt in shown]
        numbers = ((f"{index}  ".rjust(_CELL), "bold" if index in pair else "dim") for index in indexes)
        lines = [Text.assemble(" " * (digits + mark_cells + 3), *numbers)]
        for attempt in shown:
            side = "a" if attempt.index == pair[0] else "b" if attempt.index == pair[1] else " "
            note = self.notes[attempt.index - 1]
            line = Text.assemble(
                (f"{side} ", "bold blue"),
                (f"{attempt.index:>{digits}} ", "bold" if side.strip() else ""),
                fitted(marks.attempt_mark(attempt), mark_cells),
                *(self._cell(attempt.index, other.index, pair) for other in shown),
                " ",
                (f"{note}  " if note else "", "italic green" if note == "best" else "italic magenta"),
                (_attempt_summary(attempt), "" if side.strip() else "dim"),
            )
            lines.append(line)
        return lines

    def _cell(self, row: int, column: int, pair: tuple[int, int]) -> Text:
        if row == column:
            return Text("·  ".rjust(_CELL), "dim")
        share = self.shares[row - 1][column - 1]
        shade = ("   ?", "dim")
        if share is not None:
            style = next(style for least, style in _SHADES if share >= least)
            shade = ("same" if share == 1 else f"{share:4.0%}", style)
        left, right = "[]" if (row, column) == pair else "  "
        return clickable(Text.assemble((left, "bold"), shade, (right, "bold")), f"pair({row}, {column})")


def _attempt_summary(attempt: Attempt) -> str:
    return one_line(attempt.output or attempt.reflection or attempt.feedback or "")


def _mark_cells(attempts: Sequence[Attempt]) -> int:
    return 1 + max(marks.attempt_mark(attempt).cell_len for attempt in attempts)


def attempt_labels(attempts: Sequence[Attempt]) -> list[Text]:
    cells = _mark_cells(attempts)
    return [
        Text.assemble(
            f"attempt {attempt.index:<3} ",
            fitted(marks.attempt_mark(attempt), cells),
            (_attempt_summary(attempt), "dim"),
        )
        for attempt in attempts
    ]


def default_pair(episode: Episode, attempt: int | None = None) -> tuple[int, int]:
    """An attempt and the one before it: by default where the loop got stuck, or first passed, or else ended."""
    passed = next((attempt.index for attempt in episode.attempts if attempt.result), None)
    later = max(2, min(attempt or episode.stuck_at or passed or episode.attempt_count, episode.attempt_count))
    return later - 1, later

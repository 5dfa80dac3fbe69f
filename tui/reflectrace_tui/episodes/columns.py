"""Choose the columns of the list for a width, and render their cells."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from rich.text import Text

from reflectrace.model import EpisodeSummary
from reflectrace.render import marks
from reflectrace.render.columns import fitted
from reflectrace.render.episode.listing import CELLS, agent_name, attempt_results

INFERRED_SIGN = "*"
RIGHT = ("score", "tokens", "cost", "age")
# Bars of full height would run into those of the row above.
_LOWER = str.maketrans("▂▃▄▅▆▇█", "▁▂▃▃▄▅▆")


def _task(episode: EpisodeSummary) -> Text:
    sign = marks.STATUS_SIGNS.get(episode.status)
    status = (f"{sign} {episode.status} " if sign else "", marks.STATUS_STYLES[episode.status])
    rerun = (f"↳ {episode.rerun} " if episode.rerun else "", "cyan")
    fault = "damaged " if episode.damaged else "wrong " if marks.is_wrong(episode) else ""
    return Text.assemble(status, rerun, (fault, "red"), CELLS["task"](episode))


def _verdict(episode: EpisodeSummary) -> Text:
    return Text.assemble(CELLS["verdict"](episode), (INFERRED_SIGN if episode.inferred else "", "dim"))


def _score(episode: EpisodeSummary) -> Text:
    line, _, last = CELLS["score"](episode).plain.rpartition(" ")
    return Text.assemble((line.translate(_LOWER), "blue"), f" {last:>5}") if last else Text()


def _terse_score(episode: EpisodeSummary) -> Text:
    """The trend or, of one score, that."""
    line = marks.sparkline(episode.scores, 6)
    return Text(line.translate(_LOWER), "blue") if line else CELLS["score"](episode)


_CELLS: dict[str, Callable[[EpisodeSummary], Text]] = {
    "verdict": _verdict,
    "task": _task,
    "agent": CELLS["agent"],
    "attempts": CELLS["attempts"],
    "score": _score,
    "findings": lambda episode: Text(" ".join(episode.finding_kinds), "dim"),
    "tokens": CELLS["tokens"],
    "cost": CELLS["cost"],
    "id": CELLS["id"],
}
# Below this width, columns are closer together and abbreviated, so that the agent and the score still fit.
_TERSE_BELOW = 104
_TERSE: dict[str, Callable[[EpisodeSummary], Text]] = {
    "agent": lambda episode: Text(agent_name(episode), "dim"),
    "attempts": lambda episode: attempt_results(episode, 6),
    "score": _terse_score,
}
_MOST_CELLS = {"task": 90, "agent": 32, "findings": 36}
# Limit the padding after short tasks, or a row is hard to follow to the next column.
_MOST_SPARE = 24
# Columns are added in this order, each only while the task keeps so many cells.
_MIN_TASK_CELLS = {
    "verdict": 0,
    "attempts": 8,
    "cost": 18,
    "age": 20,
    "score": 22,
    "agent": 20,
    "tokens": 30,
    "id": 50,
    "findings": 50,
}

# By a column's name, and whether it is terse.
Widths: TypeAlias = Mapping[tuple[str, bool], int]


@dataclass(frozen=True, slots=True)
class Columns:
    widths: Mapping[str, int]
    terse: bool
    gap: int

    def cell(self, name: str, episode: EpisodeSummary, now: datetime) -> Text:
        if name != "age":
            return _cell_renderer(name, self.terse)(episode)
        age = marks.age(episode.started_at, now)
        return Text(age.replace(" min", "m").replace(" ", "") if self.terse else age, "dim")

    def joined(self, cells: Iterable[Text]) -> Text:
        return Text(" " * self.gap).join(
            fitted(text, width, right=name in RIGHT and not (self.terse and name == "score"))
            for text, (name, width) in zip(cells, self.widths.items(), strict=True)
        )


def heading(name: str, terse: bool) -> str:
    return "tries" if terse and name == "attempts" else name


def _cell_renderer(name: str, terse: bool) -> Callable[[EpisodeSummary], Text]:
    return _TERSE.get(name, _CELLS[name]) if terse else _CELLS[name]


def needed_widths(episodes: Sequence[EpisodeSummary]) -> Widths:
    """A column in which nothing is known needs no room."""
    widths = {("age", False): len("59 min"), ("age", True): len("age▾")}
    for name in _CELLS:
        for terse in (False, True):
            if not terse or name in _TERSE:
                cells = map(_cell_renderer(name, terse), episodes)
                known = [text.cell_len for text in cells if text.plain not in ("", marks.UNKNOWN)]
            if known:
                # One more than the heading, for the sign of the order.
                widths[name, terse] = min(
                    max(len(heading(name, terse)) + 1, *known), _MOST_CELLS.get(name, 20)
                )
    return widths


def fit_columns(widths: Widths, width: int) -> Columns:
    terse = width < _TERSE_BELOW
    gap = 1 if terse else 2
    needed = {name: cells for (name, short), cells in widths.items() if short == terse}
    chosen, task = {}, needed.get("task", 0)
    if "agent" in needed:
        # The agent column shrinks to make room for a long task, down to a small part of the line.
        others = sum(cells + gap for name, cells in needed.items() if name not in ("agent", "id", "findings"))
        needed["agent"] = min(needed["agent"], max(width // 8 if terse else width // 7, width - others))
    for name, min_task in _MIN_TASK_CELLS.items():
        if name in needed and width - needed[name] - gap >= min(min_task, task):
            chosen[name] = needed[name]
            width -= needed[name] + gap
    chosen["task"] = max(1, width if task == _MOST_CELLS["task"] else min(width, task + _MOST_SPARE))
    return Columns({name: chosen[name] for name in (*_CELLS, "age") if name in chosen}, terse, gap)

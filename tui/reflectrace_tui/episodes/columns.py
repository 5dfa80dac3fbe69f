"""Which columns the list has at a width, and what stands in them."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from rich.text import Text

from reflectrace.model import EpisodeSummary
from reflectrace.render import marks
from reflectrace.render.listing import CELLS

GAP = 2
RIGHT = ("score", "tokens", "cost", "age")
# Bars of full height would run into those of the row above.
_LOWER = str.maketrans("▂▃▄▅▆▇█", "▁▂▃▃▄▅▆")
_STATUS_SIGNS = {"running": "●", "error": "✗", "interrupted": "◌"}


def _task(episode: EpisodeSummary) -> Text:
    sign = _STATUS_SIGNS.get(episode.status)
    status = (f"{sign} {episode.status} " if sign else "", marks.STATUS_STYLES[episode.status])
    return Text.assemble(status, CELLS["task"](episode))


def _score(episode: EpisodeSummary) -> Text:
    line, _, last = CELLS["score"](episode).plain.rpartition(" ")
    return Text.assemble((line.translate(_LOWER), "blue"), f" {last:>5}") if last else Text()


_CELLS: dict[str, Callable[[EpisodeSummary], Text]] = {
    "verdict": CELLS["verdict"],
    "task": _task,
    "agent": CELLS["agent"],
    "attempts": CELLS["attempts"],
    "score": _score,
    "findings": lambda one: Text(" ".join(one.finding_kinds), "dim"),
    "tokens": CELLS["tokens"],
    "cost": CELLS["cost"],
    "id": CELLS["id"],
}
_MOST_CELLS = {"task": 90, "agent": 32, "findings": 36}
_AGE_CELLS = len("59 min")
# Columns are added in this order, each only while the task keeps so many cells.
_TASK_KEEPS = {
    "verdict": 0,
    "attempts": 8,
    "cost": 18,
    "age": 20,
    "tokens": 26,
    "score": 26,
    "agent": 26,
    "id": 50,
    "findings": 50,
}


def cell(name: str, episode: EpisodeSummary, now: datetime) -> Text:
    return Text(marks.age(episode.started_at, now), "dim") if name == "age" else _CELLS[name](episode)


def needed_widths(episodes: Sequence[EpisodeSummary]) -> dict[str, int]:
    """A column in which nothing is known needs no room."""
    widths = {"age": _AGE_CELLS}
    for name, draw in _CELLS.items():
        known = [text.cell_len for text in map(draw, episodes) if text.plain not in ("", marks.UNKNOWN)]
        if known:
            # One more than the heading, for the sign of the order.
            widths[name] = min(max(len(name) + 1, *known), _MOST_CELLS.get(name, 20))
    return widths


def fit_columns(needed: Mapping[str, int], width: int) -> dict[str, int]:
    chosen, task = {}, needed.get("task", 0)
    if "agent" in needed:
        # It gives way to a long task, down to a seventh of the line.
        others = sum(cells + GAP for name, cells in needed.items() if name not in ("agent", "id", "findings"))
        needed = {**needed, "agent": min(needed["agent"], max(width // 7, width - others))}
    for name, keeps in _TASK_KEEPS.items():
        if name in needed and width - needed[name] - GAP >= min(keeps, task):
            chosen[name] = needed[name]
            width -= needed[name] + GAP
    chosen["task"] = max(1, width)
    return {name: chosen[name] for name in (*_CELLS, "age") if name in chosen}

"""A list of episodes."""

import re
from collections.abc import Callable, Iterator, Sequence

from rich.text import Text

from reflectrace.core import values
from reflectrace.model import EpisodeSummary
from reflectrace.render import marks
from reflectrace.render.columns import aligned, fitted
from reflectrace.render.text import literal, one_line
from reflectrace.store.interface import Totals
from reflectrace.text.phrases import counted, money, score_phrase

SHORT_ID = 8
_RIGHT = ("tokens", "cost", "age")
# A digest, an object id or a UUID, which tells a reader nothing.
_HASH = re.compile(r"[0-9a-f]{8}[0-9a-f-]*", re.IGNORECASE)


def agent_name(episode: EpisodeSummary) -> str:
    return one_line("/".join(filter(None, (episode.agent, episode.variant))), 60)


def task_name(task: str | None, question: str | None) -> str | None:
    """For a table with room for only one of them: the question if the task is a hash, and else the task."""
    return question if question and (not task or _HASH.fullmatch(task)) else task


def task_title(episode: EpisodeSummary) -> Text:
    """The task and then its question, or the question alone if the task is a hash."""
    task, question = episode.task or "", one_line(episode.question or "")
    if question and task_name(task, question) == question:
        return Text(question)
    name = (one_line(task), "dim" if values.is_hidden(task) else "")
    return Text.assemble(name, (f"  {question}" if question else "", "dim"))


def attempt_results(episode: EpisodeSummary, most: int = 10, last: int = 0) -> Text:
    """A summary does not say which pass was wrong, so the tick is replaced only where there is one pass."""
    signs = marks.result_marks(episode.results[-last:], most)
    if marks.is_wrong(episode) and episode.results.count(True) == 1:
        signs.plain = signs.plain.replace("✓", "!")
        signs.highlight_words(["!"], "red")
    return signs


def _score(episode: EpisodeSummary) -> Text:
    last = next((score for score in reversed(episode.scores) if score is not None), None)
    return Text("" if last is None else f"{marks.sparkline(episode.scores, 6)} {score_phrase(last)}".lstrip())


def _status(episode: EpisodeSummary) -> Text:
    """Whatever the verdict does not say, and a reader should not miss."""
    if episode.damaged:
        return Text("damaged", "red")
    if episode.status != "ok":
        return Text(episode.status, marks.STATUS_STYLES[episode.status])
    if episode.rerun:
        return Text(episode.rerun, "cyan")
    if marks.is_wrong(episode):
        return Text("wrong", "red")
    return Text("inferred" if episode.inferred else "", "dim")


CELLS: dict[str, Callable[[EpisodeSummary], Text]] = {
    "id": lambda episode: Text(episode.id[:SHORT_ID], "dim"),
    "verdict": marks.episode_mark,
    "status": _status,
    "task": task_title,
    "agent": lambda episode: literal(agent_name(episode)),
    "attempts": lambda episode: Text.assemble(f"{episode.attempt_count} ", attempt_results(episode, last=7)),
    "score": _score,
    "tokens": lambda episode: Text(marks.tokens(episode.usage)),
    "cost": lambda episode: Text(marks.cost(episode.usage)),
    "age": lambda episode: Text(marks.age(episode.started_at), "dim"),
}
# The columns that a narrow terminal drops, in order; and the least width of those that can be shortened.
_DISPENSABLE = ("age", "findings", "score", "agent")
_ENOUGH = {"task": 32, "agent": 14, "findings": 20}


def episode_table(episodes: Sequence[EpisodeSummary], width: int) -> Iterator[Text]:
    columns = {name: [cell(episode) for episode in episodes] for name, cell in CELLS.items()}
    columns["findings"] = [Text(", ".join(episode.finding_kinds), "yellow") for episode in episodes]
    columns = {name: cells for name, cells in columns.items() if any(cell.plain for cell in cells)}
    needs = {
        name: 2 + min(_ENOUGH.get(name, width), max(len(name), *(cell.cell_len for cell in cells)))
        for name, cells in columns.items()
    }
    for name in _DISPENSABLE:
        if sum(needs[kept] for kept in columns) > width + 2:
            columns.pop(name, None)
    for name in columns.keys() & {"agent", "findings"}:
        columns[name] = [
            fitted(cell, min(cell.cell_len, max(_ENOUGH[name], width // 6))) for cell in columns[name]
        ]
    names = list(columns)
    right = [index for index, name in enumerate(names) if name in _RIGHT]
    flexible = [index for index, name in enumerate(names) if name in _ENOUGH]
    return aligned(names, list(zip(*columns.values(), strict=True)), width, right=right, flexible=flexible)


def totals_parts(totals: Totals, running_sign: str = "") -> list[Text]:
    """The figures under a list of episodes, most important first."""
    parts = [
        Text(counted(totals.episodes, "episode")),
        Text(f"{totals.stuck:,} stuck", "red" if totals.stuck else ""),
    ]
    if totals.running:
        parts.append(Text(f"{running_sign}{totals.running:,} running", "cyan"))
    if totals.cost_usd is not None:
        parts.append(Text(marks.lower_bound(money(totals.cost_usd), totals.cost_partial)))
    if totals.stuck_cost_usd:
        parts.append(Text(f"{money(totals.stuck_cost_usd)} spent while stuck", "yellow"))
    return parts


def totals_line(totals: Totals) -> str:
    """It says why the counts are higher than those of the commands that judge an agent."""
    figures = " · ".join(part.plain for part in totals_parts(totals))
    if not totals.reruns:
        return figures
    reruns = "1 replay or fork" if totals.reruns == 1 else f"{totals.reruns:,} replays and forks"
    return f"{figures}. That includes {reruns} ({totals.stuck_reruns:,} stuck), which `why` and `report` leave out"

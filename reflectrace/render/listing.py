"""A list of episodes."""

from collections.abc import Callable, Iterator, Sequence

from rich.text import Text

from reflectrace import values
from reflectrace.analysis.phrases import score_phrase
from reflectrace.model import EpisodeSummary
from reflectrace.render import marks
from reflectrace.render.columns import aligned, fitted
from reflectrace.render.text import literal, one_line
from reflectrace.store.interface import Totals

SHORT_ID = 8
_RIGHT = ("tokens", "cost", "age")


def agent_name(episode: EpisodeSummary) -> str:
    return one_line("/".join(filter(None, (episode.agent, episode.variant))), 60)


def _score(episode: EpisodeSummary) -> Text:
    last = next((score for score in reversed(episode.scores) if score is not None), None)
    return Text("" if last is None else f"{marks.sparkline(episode.scores, 6)} {score_phrase(last)}".lstrip())


def _status(episode: EpisodeSummary) -> Text:
    """Whatever the verdict does not say, and a reader should not miss."""
    if episode.status != "ok":
        return Text(episode.status, marks.STATUS_STYLES[episode.status])
    if episode.rerun:
        return Text(episode.rerun, "cyan")
    return Text("wrong" if "false_approval" in episode.finding_kinds else "", "red")


CELLS: dict[str, Callable[[EpisodeSummary], Text]] = {
    "id": lambda one: Text(one.id[:SHORT_ID], "dim"),
    "verdict": lambda one: marks.verdict_mark(one.verdict),
    "status": _status,
    "task": lambda one: literal(
        one_line(one.task or ""), "dim" if (one.task or "").startswith(values.HIDDEN) else ""
    ),
    "agent": lambda one: literal(agent_name(one)),
    "attempts": lambda one: Text.assemble(f"{one.attempt_count} ", marks.result_marks(one.results[-7:])),
    "score": _score,
    "tokens": lambda one: Text(marks.tokens(one.usage)),
    "cost": lambda one: Text(marks.cost(one.usage)),
    "age": lambda one: Text(marks.age(one.started_at), "dim"),
}
# What a narrow terminal does without, and below which width.
_NEEDS_WIDTH = {"score": 120, "age": 120, "agent": 90}
# Below this width the agent gives way to the task.
_ROOMY, _SHORT_AGENT = 140, 14


def episode_table(episodes: Sequence[EpisodeSummary], width: int) -> Iterator[Text]:
    columns = {
        name: [cell(one) for one in episodes]
        for name, cell in CELLS.items()
        if width >= _NEEDS_WIDTH.get(name, 0)
    }
    columns = {name: cells for name, cells in columns.items() if any(cell.plain for cell in cells)}
    if "agent" in columns and width < _ROOMY:
        columns["agent"] = [fitted(cell, min(cell.cell_len, _SHORT_AGENT)) for cell in columns["agent"]]
    names = list(columns)
    right = [at for at, name in enumerate(names) if name in _RIGHT]
    flexible = [at for at, name in enumerate(names) if name in ("task", "agent")]
    return aligned(names, list(zip(*columns.values(), strict=True)), width, right=right, flexible=flexible)


def totals_line(totals: Totals) -> str:
    parts = [marks.counted(totals.episodes, "episode"), f"{totals.stuck:,} stuck"]
    if totals.running:
        parts.append(f"{totals.running:,} running")
    if totals.cost_usd is not None:
        parts.append("≥" * totals.cost_partial + marks.dollars(totals.cost_usd))
    if totals.stuck_cost_usd:
        parts.append(f"{marks.dollars(totals.stuck_cost_usd)} spent while stuck")
    return " · ".join(parts)

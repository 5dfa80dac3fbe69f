"""What the two stores have in common in lists and look-ups. The SQL is over a row for each episode."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode, EpisodeSummary, Step, Usage, moment
from reflectrace.store.interface import Order, Totals
from reflectrace.store.queries.measures import FINISHED, IS_STUCK, when
from reflectrace.store.selection import Selection

_ORDERS: dict[Order, str] = {
    "newest": "latest_call_ns DESC",
    "oldest": "latest_call_ns",
    # A replay costs 0, which must not rank it above the loops whose cost is unknown.
    "worst": f"{IS_STUCK} DESC, nullif(stuck_cost_usd, 0) DESC, stuck_tokens DESC, attempt_count - stuck_at DESC",
    "attempts": "attempt_count DESC",
    "tokens": "input_tokens + coalesce(output_tokens, 0) DESC",
    "cost": "cost_usd DESC",
    "task": "task",
    "agent": "agent, variant",
}
# In the order of `Totals`.
_TOTALS = f"""count(*), count({when(IS_STUCK)}), count({when(f"NOT {FINISHED}")}), coalesce(sum(span_count), 0),
    sum(cost_usd), count(cost_usd) > 0 AND max(cost_partial OR (cost_usd IS NULL AND input_tokens IS NOT NULL)),
    sum(stuck_cost_usd), count(rerun), count({when(IS_STUCK, "rerun")})"""
_CANDIDATES_SHOWN = 4
_MOST_ROWS = 2**60

USAGE_FIELDS = [field.name for field in fields(Usage)]
SUMMARY_FIELDS = [field.name for field in fields(EpisodeSummary) if field.name not in ("usage", "started_at")]


class ListingReader(ABC):
    """The methods of `EpisodeReader` that run the same SQL in both stores."""

    @abstractmethod
    def _selected(self, selection: Selection) -> tuple[str, Sequence[object]]:
        """The SQL after FROM that gives a row for each selected episode, and the values for its `?`s."""

    @abstractmethod
    def _rows(self, query: str, values: Sequence[object]) -> list[tuple[Any, ...]]: ...

    def summaries(
        self, selection: Selection, order: Order = "newest", limit: int | None = None, offset: int = 0
    ) -> list[EpisodeSummary]:
        source, values = self._selected(selection)
        query = f"""SELECT {", ".join([*SUMMARY_FIELDS, *USAGE_FIELDS])}, start_ns FROM {source}
            ORDER BY {_ORDERS[order]}, latest_call_ns DESC, id LIMIT ? OFFSET ?"""
        most = _MOST_ROWS if limit is None else min(limit, _MOST_ROWS)
        return [_summary(row) for row in self._rows(query, [*values, most, offset])]

    def position(self, selection: Selection, order: Order, episode_id: str) -> int | None:
        source, values = self._selected(selection)
        place = f"row_number() OVER (ORDER BY {_ORDERS[order]}, latest_call_ns DESC, id)"
        query = f"SELECT place - 1 FROM (SELECT id, {place} AS place FROM {source}) WHERE id = ?"
        return next((found for (found,) in self._rows(query, [*values, episode_id])), None)

    def totals(self, selection: Selection) -> Totals:
        source, values = self._selected(selection)
        found = Totals(*self._rows(f"SELECT {_TOTALS} FROM {source}", values)[0])
        return replace(found, cost_partial=bool(found.cost_partial))


def _summary(row: Sequence[Any]) -> EpisodeSummary:
    values: list[Any] = [tuple(value) if type(value) is list else value for value in row]
    named = dict(zip(SUMMARY_FIELDS, values, strict=False))
    return EpisodeSummary(**named, usage=Usage(*row[len(SUMMARY_FIELDS) : -1]), started_at=moment(row[-1]))


def check_one_match(name: str, ids: Sequence[str]) -> None:
    """`ids` are those that start with `name`, in order."""
    if not ids:
        raise ReflectraceError(
            f'No episode has an id that starts with "{name}": `reflectrace list` shows them.'
        )
    if len(ids) > 1:
        shown = ", ".join(episode_id[: len(name) + 8] for episode_id in ids[:_CANDIDATES_SHOWN])
        more = ", ..." if len(ids) > _CANDIDATES_SHOWN else ""
        raise ReflectraceError(
            f'"{name}" is ambiguous: {len(ids)} ids start with it ({shown}{more}). Give more characters.'
        )


def find_step(episode: Episode, start: str) -> Step:
    found = [step for step in episode.steps if step.id.startswith(start.strip().lower())]
    if len(found) != 1:
        problem = f"{len(found)} steps have" if found else "No step of this episode has"
        raise ReflectraceError(
            f'{problem} an id that starts with "{start}": `reflectrace show {episode.id[:8]}` lists them.'
        )
    return found[0]

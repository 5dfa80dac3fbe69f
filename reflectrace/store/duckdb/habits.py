"""Each agent's habit of stopping, from its finished episodes. Some verdicts depend on it: see `loop/implied.py`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import astuple

import orjson
from duckdb import DuckDBPyConnection

from reflectrace.analysis.loop.implied import Habit, habit_of
from reflectrace.store.duckdb import schema

# An agent and its variant.
Agent = tuple[str | None, str | None]

_OF_AGENT = "agent IS NOT DISTINCT FROM ? AND variant IS NOT DISTINCT FROM ?"


def as_text(habit: Habit) -> str:
    return orjson.dumps(astuple(habit)).decode()


def used_for(db: DuckDBPyConnection, numbers: Iterable[int]) -> defaultdict[int, Habit]:
    """The habit with which each of these units was analysed."""
    query = f"SELECT unit, habit FROM internal.summaries WHERE {schema.among(numbers)} AND habit IS NOT NULL"
    return defaultdict(
        Habit, {unit: Habit(*orjson.loads(text)) for unit, text in db.execute(query).fetchall()}
    )


def in_use(db: DuckDBPyConnection) -> dict[Agent, Habit]:
    query = (
        "SELECT agent, variant, any_value(habit) FROM internal.summaries WHERE habit IS NOT NULL GROUP BY ALL"
    )
    return {
        (agent, variant): Habit(*orjson.loads(text)) for agent, variant, text in db.execute(query).fetchall()
    }


def current(db: DuckDBPyConnection, agent: Agent) -> Habit:
    # An episode with no review at all, such as a lone request, says nothing of when the agent stops.
    rows = db.execute(
        f"""SELECT attempt_count, count(*), list(DISTINCT launch)
        FROM internal.summaries LEFT JOIN internal.launches USING (unit)
        WHERE {_OF_AGENT} AND status = 'ok' AND rerun IS NULL AND (habit IS NOT NULL OR list_count(results) > 0)
        GROUP BY attempt_count""",
        list(agent),
    ).fetchall()
    runs = {launch for _, _, launches in rows for launch in launches}
    return habit_of({attempts: episodes for attempts, episodes, _ in rows}, one_run=len(runs) == 1)


def outdated(db: DuckDBPyConnection, agent: Agent, habit: Habit) -> list[int]:
    """The agent's units that depend on its habit, and were analysed with another."""
    query = f"SELECT unit FROM internal.summaries WHERE {_OF_AGENT} AND habit <> ? ORDER BY unit"
    return [unit for (unit,) in db.execute(query, [*agent, as_text(habit)]).fetchall()]

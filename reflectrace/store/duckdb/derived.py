"""Keep the tables behind the views in step with the units (episodes, or traces outside any) that are stored."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from duckdb import DuckDBPyConnection

from reflectrace.analysis.loop.implied import Habit
from reflectrace.analysis.loop.lineage import EarlierLesson
from reflectrace.core import attributes as attr
from reflectrace.store.duckdb import habits, schema
from reflectrace.store.duckdb.rows import Analysed, Job, analysed
from reflectrace.store.duckdb.units import Unit, load
from reflectrace.store.duckdb.workers import Workers

# An agent that keeps its lessons in a plain list is searched for this many of its latest reflections.
EARLIER_LESSONS = 50

_UNITS_AT_ONCE = 500


def rederive(
    db: DuckDBPyConnection,
    units: list[Unit],
    known: set[int],
    workers: Workers,
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """`known` are the numbers of the units that may have rows already. `meanwhile` runs while workers analyse."""
    agents = habits.in_use(db) if units else {}
    for agent in _derive(db, units, known, agents, workers, meanwhile):
        # These episodes may have changed what is known of the agent, and with it the verdicts of its others.
        agents[agent] = habits.current(db, agent)
        numbers = habits.outdated(db, agent, agents[agent])
        for start in range(0, len(numbers), _UNITS_AT_ONCE):
            some = numbers[start : start + _UNITS_AT_ONCE]
            _derive(db, load(db, some), set(some), agents, workers, lambda: None)


def _derive(
    db: DuckDBPyConnection,
    units: list[Unit],
    known: set[int],
    agents: dict[habits.Agent, Habit],
    workers: Workers,
    meanwhile: Callable[[], None],
) -> set[habits.Agent]:
    """Returns the agents of these units that have an episode whose verdict depends on their habit."""
    if stale := [unit.number for unit in units if unit.number in known]:
        for table in schema.DERIVED:
            db.execute(f"DELETE FROM internal.{table} WHERE {schema.among(stale)}")
    if units:
        schema.note_change(db)
    reflections = _Reflections(db)
    recorded = sorted((unit for unit in units if unit.spans), key=_start_of)
    jobs = [Job(unit, agents.get(_agent_of(unit), Habit()), ()) for unit in recorded]
    # An episode that may recall an earlier one's reflections has to wait for that one. Most cannot.
    early = workers.start([job for job in jobs if not reflections.before(job.unit)])
    meanwhile()
    results: dict[int, Analysed] = {}
    for job in jobs:
        earlier = reflections.before(job.unit)
        found = None if earlier else early(job.unit.number)
        results[job.unit.number] = result = found or analysed(job._replace(earlier=earlier))
        reflections.add(result)
        if result.depends_on_habit:
            agents.setdefault(result.agent, job.habit)
    for table in schema.DERIVED:
        schema.insert_lines(db, table, (results[number].lines.pop(table, b"") for number in sorted(results)))
    return {result.agent for result in results.values()} & agents.keys()


def _start_of(unit: Unit) -> int:
    return int(min(record["start"] for record in unit.spans.values()))


def _agent_of(unit: Unit) -> habits.Agent:
    calls = (record for record in unit.spans.values() if record.get("role") == "episode")
    named: dict[str, Any] = next((record.get("attributes", {}) for record in calls), {})
    return named.get(attr.AGENT), named.get(attr.VARIANT)


class _Reflections:
    """Each agent's latest reflections: those in the database, and those of the batch in hand."""

    def __init__(self, db: DuckDBPyConnection) -> None:
        self._db = db
        self._asked: set[str] = set()
        self._found: defaultdict[str | None, list[tuple[int, EarlierLesson]]] = defaultdict(list)

    def add(self, result: Analysed) -> None:
        self._found[result.agent[0]] += result.reflections

    def before(self, unit: Unit) -> list[EarlierLesson]:
        kinds = {record["kind"] for record in unit.spans.values()}
        if "llm" not in kinds or "memory" in kinds or (agent := _agent_of(unit)[0]) is None:
            return []
        start, found = _start_of(unit), self._found[agent]
        if agent not in self._asked:
            self._asked.add(agent)
            stored = self._db.execute(
                """SELECT start_ns, id, step, text FROM internal.lesson_rows JOIN internal.units USING (unit)
                WHERE agent = ? AND kind = 'reflect' ORDER BY start_ns DESC LIMIT ?""",
                [agent, 4 * EARLIER_LESSONS],
            ).fetchall()
            found[:0] = [(start_ns, EarlierLesson(*rest)) for start_ns, *rest in reversed(stored)]
        latest = {lesson.text: lesson for when, lesson in found[-4 * EARLIER_LESSONS :] if when < start}
        return list(latest.values())[-EARLIER_LESSONS:]

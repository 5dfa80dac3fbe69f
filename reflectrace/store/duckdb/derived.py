"""Analyse units (episodes, or traces outside any), and store the results in the tables behind the views."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from operator import itemgetter
from typing import Any

from duckdb import DuckDBPyConnection

from reflectrace.analysis.causes.signals import signals_of
from reflectrace.analysis.episode import analyse, describe_loose
from reflectrace.analysis.loop.implied import Habit, depends_on_habit
from reflectrace.analysis.loop.lineage import EarlierLesson
from reflectrace.analysis.reporting.facts import facts_of
from reflectrace.analysis.reporting.recalls import Recall, recalls_of
from reflectrace.analysis.totals import billed_requests, purpose
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.values import RESERVED, strings_in
from reflectrace.model import Episode, Step, named_fields
from reflectrace.store.duckdb import habits, schema
from reflectrace.store.duckdb.units import Unit, load
from reflectrace.store.listing import SUMMARY_FIELDS, USAGE_FIELDS

Row = dict[str, Any]

# An agent that keeps its lessons in a plain list is searched for this many of its latest reflections.
EARLIER_LESSONS = 50

_UNITS_AT_ONCE = 500
_RECALL = [field.name for field in fields(Recall)]


def episode_of(unit: Unit, steps: list[Step], habit: Habit, earlier: Sequence[EarlierLesson] = ()) -> Episode:
    if unit.loose:
        return describe_loose(unit.id, steps)
    try:
        return analyse(unit.id, steps, earlier, habit)
    except Exception as error:
        # One episode that trips the analysis must not lock its owner out of all the others.
        faults.report("analyse an episode, which is listed without a verdict", error)
        return replace(describe_loose(unit.id, steps), evidence="The analysis failed on this episode.")


def rederive(db: DuckDBPyConnection, units: list[Unit], known: set[int]) -> None:
    """`known` are the numbers of the units that may have rows already."""
    agents = habits.in_use(db) if units else {}
    for agent in _derive(db, units, known, agents):
        # These episodes may have changed what is known of the agent, and with it the verdicts of its others.
        agents[agent] = habits.current(db, agent)
        numbers = habits.outdated(db, agent, agents[agent])
        for start in range(0, len(numbers), _UNITS_AT_ONCE):
            some = numbers[start : start + _UNITS_AT_ONCE]
            _derive(db, load(db, some), set(some), agents)


def _derive(
    db: DuckDBPyConnection, units: list[Unit], known: set[int], agents: dict[habits.Agent, Habit]
) -> set[habits.Agent]:
    """Returns the agents of these units that have an episode whose verdict depends on their habit."""
    seen: set[habits.Agent] = set()
    if stale := [unit.number for unit in units if unit.number in known]:
        for table in schema.DERIVED:
            db.execute(f"DELETE FROM internal.{table} WHERE {schema.among(stale)}")
    if units:
        schema.note_change(db)
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    reflections = _Reflections(db)
    recorded = [unit for unit in units if unit.spans]
    for unit in sorted(recorded, key=lambda unit: min(record["start"] for record in unit.spans.values())):
        steps = unit.steps()
        earlier = reflections.before(steps)
        agent = _agent_of(steps)
        habit = agents.get(agent, Habit())
        episode = episode_of(unit, steps, habit, earlier)
        seen.add(agent := (episode.agent, episode.variant))
        for table, row in _rows(unit, episode, earlier):
            row["unit"] = unit.number
            rows[table].append(row)
            if table == "summaries" and depends_on_habit(episode.attempts):
                agents.setdefault(agent, habit)
                row["habit"] = habits.as_text(habit)
            if table == "lesson_rows":
                reflections.add(episode.id, row)
    for table, table_rows in rows.items():
        schema.insert(db, table, sorted(table_rows, key=itemgetter("unit")))
    return seen & agents.keys()


def _agent_of(steps: list[Step]) -> habits.Agent:
    named = next((step.attributes for step in steps if step.role == "episode"), {})
    return named.get(attr.AGENT), named.get(attr.VARIANT)


class _Reflections:
    """Each agent's latest reflections: those in the database, and those of the batch in hand."""

    def __init__(self, db: DuckDBPyConnection) -> None:
        self._db = db
        self._asked: set[str] = set()
        self._found: defaultdict[str, list[tuple[int, EarlierLesson]]] = defaultdict(list)

    def add(self, episode_id: str, row: Row) -> None:
        if row["kind"] == "reflect":
            self._found[row["agent"]].append(
                (row["start_ns"], EarlierLesson(episode_id, row["step"], row["text"]))
            )

    def before(self, steps: list[Step]) -> list[EarlierLesson]:
        kinds = {step.kind for step in steps}
        agent = next((step.attributes.get(attr.AGENT) for step in steps if step.role == "episode"), None)
        if "llm" not in kinds or "memory" in kinds or agent is None:
            return []
        start, found = min(step.start_ns for step in steps), self._found[agent]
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


def _rows(unit: Unit, episode: Episode, earlier: Sequence[EarlierLesson]) -> Iterator[tuple[str, Row]]:
    keys = {line["text"]: key for key, line in unit.texts.items() if "text" in line and "base" not in line}

    def shared(name: str, text: str | None) -> Row:
        return {f"{name}_key": keys[text]} if text in keys else {name: text}

    yield "summaries", _summary_row(unit, episode)
    for attempt in episode.attempts:
        row = named_fields(attempt, "passed", "score", "scores", "correct", "duration_s")
        row["attempt"] = attempt.index
        for name in ("output", "feedback", "reflection"):
            row |= shared(name, getattr(attempt, name))
        yield "attempt_rows", row | named_fields(attempt.usage, *USAGE_FIELDS)
    tree = Tree(episode.steps)
    billed = {request.id for request in billed_requests(tree)}
    for step in episode.steps:
        row = _step_row(step) | shared("output", step.text)
        if step.id in billed:
            row |= {"purpose": purpose(tree, step), **named_fields(step.usage, *USAGE_FIELDS[:-2])}
        yield "step_rows", row
    for edge in episode.lineage:
        yield "edge_rows", named_fields(edge, "source", "relation", "target", "source_episode")
    for finding in episode.findings:
        yield "finding_rows", named_fields(finding, "kind", "message", "steps", "advice")
    for signal in signals_of(episode, tree):
        yield "signal_rows", signal._asdict()
    # What a replay or fork writes reaches no real memory, so nothing can recall it.
    for use in () if episode.rerun else episode.lessons:
        row = named_fields(use, "lesson_id", "text", "operation", "step", "in_prompt")
        row |= named_fields(tree.by_id[use.step], "kind", "attempt", "start_ns")
        yield "lesson_rows", row | {"agent": episode.agent}
    for recall in () if episode.rerun else recalls_of(episode, earlier):
        yield "recall_rows", named_fields(recall, *_RECALL)


def _step_row(step: Step) -> Row:
    """Written out rather than built with `named_fields`, for speed: this runs for every span."""
    return {
        "id": step.id,
        "parent": step.parent,
        "trace_id": step.trace_id,
        "attempt": step.attempt,
        "kind": step.kind,
        "role": step.role,
        "name": step.name,
        "status": step.status,
        "error": step.error,
        "model": step.model,
        "start_ns": step.start_ns,
        "duration_s": step.duration_s,
    }


def _summary_row(unit: Unit, episode: Episode) -> Row:
    start = min(step.start_ns for step in episode.steps)
    call_starts = [step.start_ns for step in episode.steps if step.role == "episode"]
    held = [
        *(record.get("content") for record in unit.spans.values()),
        *(t.get("items") for t in unit.texts.values()),
    ]
    names = (step.name for step in episode.steps)
    return {
        **named_fields(episode, *SUMMARY_FIELDS),
        **named_fields(episode.usage, *USAGE_FIELDS),
        **named_fields(facts_of(episode), *schema.FACTS),
        "loose": unit.loose,
        "start_ns": start,
        "latest_call_ns": max(call_starts, default=start),
        # The long texts have rows of their own. These are the rest, so that a search misses nothing.
        "short_texts": "\n".join(dict.fromkeys([*names, *strings_in(held, skip=RESERVED)])),
    }

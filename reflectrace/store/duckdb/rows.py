"""Analyse one unit, and make its rows for the tables behind the views. It needs no database, so a worker can do it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

from reflectrace.analysis.causes.signals import signals_of
from reflectrace.analysis.episode import analyse, describe_loose
from reflectrace.analysis.loop.implied import Habit, depends_on_habit
from reflectrace.analysis.loop.lineage import EarlierLesson
from reflectrace.analysis.reporting.facts import facts_of
from reflectrace.analysis.reporting.recalls import Recall, recalls_of
from reflectrace.analysis.totals import billed_requests, purpose
from reflectrace.analysis.tree import Tree
from reflectrace.core import faults
from reflectrace.core.values import RESERVED, strings_in
from reflectrace.model import Episode, Step, named_fields
from reflectrace.store.duckdb import damage, habits, schema
from reflectrace.store.duckdb.units import Unit
from reflectrace.store.listing import SUMMARY_FIELDS, USAGE_FIELDS

Row = dict[str, Any]

_RECALL = [field.name for field in fields(Recall)]


class Job(NamedTuple):
    unit: Unit
    habit: Habit
    earlier: Sequence[EarlierLesson]


class Analysed(NamedTuple):
    agent: habits.Agent
    depends_on_habit: bool
    # Each with the moment at which it was made.
    reflections: list[tuple[int, EarlierLesson]]
    # For each table, a line of JSON a row.
    lines: dict[str, bytearray]


def episode_of(unit: Unit, habit: Habit, earlier: Sequence[EarlierLesson] = ()) -> Episode:
    steps, lacking = damage.steps_and_damage(unit)
    if unit.loose:
        return describe_loose(unit.id, steps)
    try:
        return damage.noted(analyse(unit.id, steps, earlier, habit), lacking)
    except Exception as error:
        # One episode that trips the analysis must not lock its owner out of all the others.
        faults.report("analyse an episode, which is listed without a verdict", error)
        return replace(describe_loose(unit.id, steps), evidence="The analysis failed on this episode.")


def analysed(job: Job) -> Analysed:
    unit, habit, earlier = job
    episode = episode_of(unit, habit, earlier)
    depends = depends_on_habit(episode.attempts)
    lines: defaultdict[str, bytearray] = defaultdict(bytearray)
    reflections = []
    for table, row in _rows(unit, episode, earlier):
        row["unit"] = unit.number
        if table == "summaries" and depends:
            row["habit"] = habits.as_text(habit)
        elif table == "lesson_rows" and row["kind"] == "reflect":
            reflections.append((row["start_ns"], EarlierLesson(episode.id, row["step"], row["text"])))
        lines[table] += schema.as_line(row)
    return Analysed((episode.agent, episode.variant), depends, reflections, lines)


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

"""Write traces to the journal, each merged with the spans of it that the store has already."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from reflectrace.core import attributes as attr
from reflectrace.importers.traces.assign import assign
from reflectrace.importers.traces.convert import NewStep
from reflectrace.integrations.mapping import KindMapping
from reflectrace.journal.packing import Packer
from reflectrace.journal.writer import Journal
from reflectrace.model import Step
from reflectrace.store.duckdb.traces import StoredTraces


@dataclass(slots=True)
class WriteResult:
    # The episodes that the spans are in: those that are new, those that changed, and the others.
    added: set[str] = field(default_factory=set)
    updated: set[str] = field(default_factory=set)
    unchanged: set[str] = field(default_factory=set)
    loose_spans: int = 0
    stored_outside: int = 0
    duplicate_ids: int = 0
    waiting: list[NewStep] = field(default_factory=list)


def write_traces(
    traces: Mapping[str, list[NewStep]],
    store: StoredTraces,
    journal: Journal,
    mapping: KindMapping,
    *,
    final: bool,
) -> WriteResult:
    stored = store.steps_of(traces)
    assigned = [assign(key, came, stored[key], mapping, final=final) for key, came in traces.items()]
    known = store.known_units({episode_id for trace in assigned for episode_id in trace.episodes})
    had = {(step.unit, step.id) for steps in stored.values() for step in steps}
    result = WriteResult()
    for trace in assigned:
        by_unit = defaultdict(list)
        for step in trace.to_write:
            by_unit[step.unit].append(step)
            result.loose_spans += step.episode_id is None and (step.unit, step.id) not in had
        for unit, steps in by_unit.items():
            journal.write(sorted(steps, key=lambda step: step.start_ns), Packer(unit))
        result.added |= trace.episodes - known
        changed = {unit for unit, steps in by_unit.items() if _has_changes(steps, stored[steps[0].trace_id])}
        result.updated |= known & trace.episodes & changed
        result.unchanged |= known & trace.episodes
        result.stored_outside += trace.stored_outside
        result.duplicate_ids += trace.duplicate_ids
        result.waiting += trace.waiting
    result.unchanged -= result.updated
    return result


def _has_changes(steps: list[Step], stored: list[Step]) -> bool:
    revisions = {step.id: step.attributes.get(attr.REVISION) for step in stored}
    return any(
        step.id not in revisions or revisions[step.id] != step.attributes.get(attr.REVISION) for step in steps
    )

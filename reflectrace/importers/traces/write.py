"""Write traces to the journal, each in the light of what the store has of it already."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from reflectrace.importers.conventions import marks
from reflectrace.importers.conventions.mapping import KindMapping
from reflectrace.importers.traces.assign import place
from reflectrace.importers.traces.convert import Arrival
from reflectrace.importers.traces.waiting import Waiting
from reflectrace.journal.packing import Packer
from reflectrace.journal.writer import Journal
from reflectrace.model import Step
from reflectrace.store.duckdb import schema, units
from reflectrace.store.duckdb.reader import Reader

# Whole traces are taken from the disk about this much at a time.
_PAGE_BYTES = 4 * 1024 * 1024


@dataclass(slots=True)
class Filed:
    # The episodes that the spans are in: those that are new, those that changed, and the others.
    added: set[str] = field(default_factory=set)
    updated: set[str] = field(default_factory=set)
    unchanged: set[str] = field(default_factory=set)
    loose_spans: int = 0
    stranded: int = 0
    displaced: int = 0
    waiting: list[Arrival] = field(default_factory=list)


def pages(waiting: Waiting, traces: Iterable[tuple[str, int]]) -> Iterator[dict[str, list[Arrival]]]:
    page, held = {}, 0
    for trace_id, size in traces:
        page[trace_id] = waiting.of_trace(trace_id)
        if (held := held + size) >= _PAGE_BYTES:
            yield page
            page, held = {}, 0
    if page:
        yield page


def file_traces(
    traces: Mapping[str, list[Arrival]],
    reader: Reader,
    journal: Journal,
    mapping: KindMapping,
    *,
    final: bool,
) -> Filed:
    reader.refresh()
    stored = _stored(reader, traces)
    placed = [place(key, came, stored[key], mapping, final=final) for key, came in traces.items()]
    known = reader.known_ids({episode_id for one in placed for episode_id in one.episodes})
    had = {(step.unit, step.id) for steps in stored.values() for step in steps}
    filed = Filed()
    for one in placed:
        by_unit = defaultdict(list)
        for step in one.to_write:
            by_unit[step.unit].append(step)
            filed.loose_spans += step.episode_id is None and (step.unit, step.id) not in had
        for unit, steps in by_unit.items():
            journal.write(sorted(steps, key=lambda step: step.start_ns), Packer(unit))
        filed.added |= one.episodes - known
        filed.updated |= (
            known
            & one.episodes
            & {unit for unit, steps in by_unit.items() if _is_news(steps, stored[steps[0].trace_id])}
        )
        filed.unchanged |= known & one.episodes
        filed.stranded += one.stranded
        filed.displaced += one.displaced
        filed.waiting += one.waiting
    filed.unchanged -= filed.updated
    return filed


def _is_news(steps: list[Step], stored: list[Step]) -> bool:
    revisions = {step.id: step.attributes.get(marks.REVISION) for step in stored}
    return any(
        step.id not in revisions or revisions[step.id] != step.attributes.get(marks.REVISION)
        for step in steps
    )


def _stored(reader: Reader, trace_ids: Iterable[str]) -> defaultdict[str, list[Step]]:
    wanted, found = set(trace_ids), defaultdict(list)
    query = f"SELECT DISTINCT unit FROM internal.step_rows WHERE trace_id {schema.IN_LIST}"
    with reader.database.reading() as db:
        numbers = [number for (number,) in db.execute(query, [schema.as_list(wanted)]).fetchall()]
        loaded = units.load(db, numbers)
    for step in (step for unit in loaded for step in unit.steps() if step.trace_id in wanted):
        found[step.trace_id].append(step)
    return found

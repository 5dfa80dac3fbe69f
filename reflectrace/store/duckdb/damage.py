"""Which episodes lack a part of their record. They get no verdict, since what is missing may be what decided it."""

from collections import defaultdict
from dataclasses import replace

from duckdb import DuckDBPyConnection

from reflectrace.journal.packing import Unpacker
from reflectrace.journal.records import (
    DAMAGE_KEY,
    LOST_LINES,
    LOST_ROWS,
    LOST_WRITES,
    Record,
    as_step,
    damage_mark,
    unit_of,
)
from reflectrace.model import Episode, Step
from reflectrace.store.duckdb import backlog
from reflectrace.store.duckdb.units import Unit


class _Texts(dict[str, Record]):
    """Notes whether a text was looked for in vain."""

    lacks_one = False

    def __contains__(self, key: object) -> bool:
        found = dict.__contains__(self, key)
        if key and not found:  # the empty key ends every chain of bases
            self.lacks_one = True
        return found


def steps_and_damage(unit: Unit) -> tuple[list[Step], str | None]:
    """As `Unit.steps`, with what the record is known to lack."""
    unpacker = Unpacker(texts := _Texts(unit.texts))
    steps = [as_step(record, unpacker.unpack(record.get("content", {}))) for record in unit.spans.values()]
    if marked := unit.texts.get(DAMAGE_KEY):
        # An imported file may say anything there.
        return steps, marked["text"] if marked.get("text") in (LOST_ROWS, LOST_WRITES) else LOST_LINES
    return steps, "some of its texts are not in the store" if texts.lacks_one else None


def noted(episode: Episode, damage: str | None) -> Episode:
    if damage is None and episode.stuck and _lacks_its_last_end(episode):
        damage = "the end of its last draft or critique is missing"
    if damage is None:
        return episode
    return replace(
        episode,
        damaged=True,
        verdict="unknown",
        evidence=f"The record of this episode is damaged: {damage}.",
        stuck_at=None,
        stuck_tokens=None,
        stuck_cost_usd=None,
        finding_kinds=(),
        findings=(),
        points=(),
    )


def _lacks_its_last_end(episode: Episode) -> bool:
    """Whether a lost line may have been the one that said that the loop had recovered.

    An earlier step without an end proves nothing: the agent left it in a thread, or a call of a series was killed.
    """
    work = [step for step in episode.steps if step.kind in ("generate", "critique")]
    if episode.status != "ok" or not work:
        return False
    last_call = max((step.start_ns for step in episode.steps if step.role == "episode"), default=0)
    last = max(work, key=lambda step: step.start_ns)
    return last.status == "interrupted" and last.start_ns >= last_call


def mark_those_hit(db: DuckDBPyConnection, batch: backlog.Batch) -> None:
    """Add a mark to the batch for each unit that may have lost something with a rejected line.

    A damaged line that is still one line of a known unit hits only that. Any other may stand for many lost lines,
    so it hits all that its writer had running, and all that turn out to have begun unseen.
    """
    if not batch.rejected:
        return
    running: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    query = """SELECT open_by, units.id, spans.id FROM internal.spans JOIN internal.units USING (unit)
        WHERE open_by IS NOT NULL"""
    for writer, unit_id, span in db.execute(query).fetchall():
        running[writer].add((unit_id, span))
    begun = {unit_id for spans in running.values() for unit_id, _ in spans}
    known = begun | batch.lines.keys()
    # An import writes each span only once, at its end, so no beginning can be missed there.
    writes_starts, has_gap, hit = set(running), set[str](), dict[str, str]()
    for line, writer in batch.in_order:
        if isinstance(line, bytes):
            if (named := backlog.unit_named_in(line)) in known:
                hit[named] = writer
            if named not in known or not _is_one_line(line):
                has_gap.add(writer)
                hit |= {unit_id: writer for unit_id, _ in running.pop(writer, ())}
        elif "span" in line:
            unit_id = unit_of(line)
            if line["status"] == "running":
                writes_starts.add(writer)
                running[writer].add((unit_id, line["span"]))
                if line.get("role") == "episode":
                    begun.add(unit_id)
            else:
                running[writer].discard((unit_id, line["span"]))
            began_unseen = "episode" in line and unit_id not in begun and line.get("role") != "outcome"
            if began_unseen and writer in has_gap and writer in writes_starts:
                hit[unit_id] = writer
    for unit_id, writer in hit.items():
        batch.lines[unit_id].append((damage_mark(unit_id, LOST_LINES), writer))


def _is_one_line(raw: bytes) -> bool:
    starts = raw.count(b'{"span":') + raw.count(b'{"in":')
    return (
        starts <= 1
        and b"\0" not in raw
        and raw.rstrip().endswith(b"}")
        and raw.count(b"{") == raw.count(b"}")
    )

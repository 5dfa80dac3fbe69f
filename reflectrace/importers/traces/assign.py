"""Decide which episode each foreign step is in, from all that is known of its trace so far.

A stored step cannot move to another unit (its episode or, for steps outside any, its trace).
A marked episode is one that reflectrace recorded, or that `--kind episode=` names.
A trace without one is itself an episode, with the trace's id.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import orjson

from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.numbers import count
from reflectrace.importers.traces.convert import NewStep
from reflectrace.importers.traces.inference import completed, without_inferred
from reflectrace.integrations.mapping import KindMapping
from reflectrace.model import Step

# A long-running worker may have one endless trace, so a span stops waiting once others end this much later.
_LONGEST_WAIT_NS = 6 * 3600 * 10**9


@dataclass(slots=True)
class Assignment:
    """`episodes` are those that the new_steps are in, whether or not they bring anything new."""

    to_write: list[Step] = field(default_factory=list)
    waiting: list[NewStep] = field(default_factory=list)
    episodes: set[str] = field(default_factory=set)
    # Spans of an episode that were stored outside it before it was known.
    stored_outside: int = 0
    # Spans that were dropped because one of another name has their id.
    duplicate_ids: int = 0


def assign(
    trace_id: str, new_steps: list[NewStep], stored: list[Step], mapping: KindMapping, *, final: bool
) -> Assignment:
    """Unless `final`, a step waits if it may yet turn out to be inside a marked episode."""
    ours = [new.step for new in new_steps if new.is_ours]
    theirs = [new.step for new in new_steps if not new.is_ours]
    old = {step.id: step for step in stored}
    came = _distinct(theirs)
    assigned = Assignment(
        list(ours), duplicate_ids=len({(step.id, step.name) for step in theirs}) - len(came)
    )
    assigned.episodes = {
        step.episode_id for step in (*ours, *(old[key] for key in came if key in old)) if step.episode_id
    }
    if any(step.episode_id and key in old and old[key].unit != step.episode_id for key, step in came.items()):
        assigned.stored_outside = len(came)
        return assigned
    # Steps that reflectrace recorded are never changed.
    fixed = {
        step.id: step
        for step in (*ours, *stored)
        if attr.SOURCE not in old.get(step.id, step).attributes or step.id not in old
    }
    # Without a mapping, a span that comes again has nothing new to say, and must not undo an earlier one.
    fresh = {key: step for key, step in came.items() if key not in fixed and (mapping or key not in old)}
    if not fresh and all(attr.SOURCE in step.attributes for step in ours):
        return assigned
    foreign = {key: without_inferred(_at_revision(step, 0)) for key, step in old.items() if key not in fixed}
    foreign |= {
        key: replace(step, episode_id=old[key].episode_id) if key in old else step
        for key, step in fresh.items()
    }
    tree = Tree([*fixed.values(), *foreign.values()])
    episode_of, rooted = _marked_episodes(tree, trace_id, fixed)
    is_episode = not any(episode_of.values()) and (
        not mapping.names_episodes or any(step.episode_id == trace_id for step in stored)
    )
    overdue = max((step.end_ns or 0 for step in fresh.values()), default=0) - _LONGEST_WAIT_NS
    units: defaultdict[str, list[Step]] = defaultdict(list)
    for step in tree.order:
        if step.id in fixed:
            units[step.unit].append(step)
        elif episode_of[step.id] and (step.id not in old or old[step.id].unit != trace_id):
            units[episode_of[step.id]].append(replace(step, episode_id=episode_of[step.id]))
        elif is_episode or final or step.id in rooted or step.id in old or (step.end_ns or 0) < overdue:
            units[trace_id].append(replace(step, episode_id=trace_id if is_episode else None))
            assigned.stored_outside += bool(episode_of[step.id]) and step.parent not in old
        else:
            assigned.waiting.append(NewStep(step, is_ours=False))
    for steps in units.values():
        if any(step.id in foreign for step in steps):
            assigned.to_write += _changes(completed(steps, foreign, mapping), old)
    assigned.episodes |= {step.episode_id for step in assigned.to_write if step.episode_id}
    return assigned


def _distinct(steps: Iterable[Step]) -> dict[str, Step]:
    """Of spans that share an id, the same one whatever their order."""
    found: dict[str, Step] = {}
    for step in steps:
        earlier = found.get(step.id)
        found[step.id] = step if earlier is None else max(step, earlier, key=_rank)
    return found


def _rank(step: Step) -> tuple[int, bytes]:
    return step.end_ns or 0, orjson.dumps(step)


def _marked_episodes(tree: Tree, trace_id: str, fixed: dict[str, Step]) -> tuple[dict[str, str], set[str]]:
    """The nearest marked episode around each step, or ""; and the steps whose ancestors have all come."""
    episode_of: dict[str, str] = {}
    rooted = set()
    for step in tree.order:
        parent = tree.parent(step)
        marked = step.episode_id if step.id in fixed or step.episode_id != trace_id else None
        episode_of[step.id] = marked or (episode_of[parent.id] if parent else "")
        if step.parent is None or (parent and parent.id in rooted):
            rooted.add(step.id)
    return episode_of, rooted


def _changes(steps: list[Step], old: dict[str, Step]) -> list[Step]:
    """Of two records of a span the store keeps the one that ends later.

    So where a stored step has to change, all the unit's steps move by a nanosecond, and keep their order and lengths.
    """
    before = [(old[step.id], step) for step in steps if step.id in old]
    revision = max((_revision(stored) for stored, _ in before), default=0)
    if all(_is_unchanged(_at_revision(stored, 0), step) for stored, step in before):
        return [_at_revision(step, revision) for step in steps if step.id not in old]
    return [_at_revision(step, revision + 1) for step in steps]


def _is_unchanged(stored: Step, step: Step) -> bool:
    """The store unites the contents of a span's records, so it may have more."""
    return replace(stored, content={key: stored.content.get(key) for key in step.content}) == step


def _revision(step: Step) -> int:
    return min(count(step.attributes.get(attr.REVISION)) or 0, step.start_ns)


def _at_revision(step: Step, revision: int) -> Step:
    if not (shift := revision - _revision(step)):
        return step
    attributes = {key: value for key, value in step.attributes.items() if key != attr.REVISION}
    return replace(
        step,
        start_ns=step.start_ns + shift,
        end_ns=max(step.end_ns or 0, step.start_ns) + shift,
        attributes={**attributes, attr.REVISION: revision} if revision else attributes,
    )

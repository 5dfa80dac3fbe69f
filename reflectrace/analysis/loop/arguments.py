"""Find the argument that holds the draft, in a loop where only the critic is marked."""

import re

from reflectrace.core.values import Json, is_opaque, strings_in
from reflectrace.model import Step
from reflectrace.reviews.names import WORK

# Each matches the end of an argument's name.
_DRAFT = rf"(?:^|_)(?:{WORK}|candidate|completion|reply|poem|sql|program|prediction|guess)$"
_TASK = r"task|question|prompt|query|topic|goal|problem|instruction|reference|expected|context|source|spec"
_PART = (
    r"(?:^|_)(?:criteri(?:on|a)|aspect|dimension|rubric|rule|requirement|metric|principle|persona|judge|model|check"
    r"|test|case|example|part|section|chapter|paragraph|sentence|claim|statement|fact|chunk|passage|doc|page|field"
    r"|item|file|path|i|idx|index)(?:_name|_text|_id)?$"
)


def draft_argument(calls: list[Step], steps: list[Step]) -> str | None:
    """The argument that gets a new draft from call to call. None if the calls judge parts or criteria of one."""
    inputs = [given for call in calls if isinstance(given := call.content.get("input"), dict)]
    if len(inputs) < 2:
        return None
    values = {name: [given.get(name) for given in inputs] for name in inputs[0]}
    changing = [name for name, seen in values.items() if any(value != seen[0] for value in seen)]
    parts = [name for name in changing if re.search(_PART, name)]
    others = [name for name in values if name not in parts and not re.search(_TASK, name)]
    named = [name for name in others if re.search(_DRAFT, name)]
    # If no name says which is the draft, a text that stays the same may be it, judged on changing criteria.
    if not named and any(isinstance(values[name][0], str) for name in others if name not in changing):
        return None
    candidates = [name for name in named or changing if name in changing and name not in parts]
    if len(candidates) > 1:
        # A number that changes beside the draft counts the rounds.
        candidates = [name for name in candidates if type(values[name][0]) is not int]
    if len(candidates) != 1:
        return None
    drafts = values[candidates[0]]
    # Several drafts may each be judged on the same criteria. Parts that never come up again belong to one draft.
    if any(_all_differ(values[name]) and type(values[name][0]) is not int for name in parts):
        return None
    return None if any(map(is_opaque, drafts)) or _are_parts_of_one_text(drafts, steps) else candidates[0]


def telling_calls(calls: list[Step]) -> list[Step]:
    """The first call, and the first in which each of its arguments is another."""
    given = [(call, values) for call in calls if isinstance(values := call.content.get("input"), dict)]
    telling = {call.id for call in calls[:1]} | {call.id for call, _ in given[:2]}
    for name, value in given[0][1].items() if given else ():
        telling.add(next((call.id for call, values in given if values.get(name) != value), calls[0].id))
    return [call for call in calls if call.id in telling]


def _all_differ(values: list[Json]) -> bool:
    return len(set(map(repr, values))) == len(values)


def _are_parts_of_one_text(values: list[Json], steps: list[Step]) -> bool:
    """Whether an argument or the episode's result holds a text that contains them all."""
    if not all(isinstance(value, str) for value in values):
        return False
    recorded = [
        step.content.get("input") for step in steps if step.kind == "critique" or step.role == "episode"
    ]
    recorded += [step.tagged_output for step in steps if step.role == "episode"]
    wholes = set(strings_in(recorded)) - set(values)
    return any(all(value in whole for value in values) for whole in wholes)

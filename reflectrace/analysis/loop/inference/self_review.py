"""Loops in which each reply is a record that holds a draft and the model's own critique of it, as in Reflexion."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from reflectrace.analysis.loop.inference.calls import Call, Part
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, strings_in, structured
from reflectrace.model import Review, Step
from reflectrace.reviews import read_review

# Only its fields tell such a record from the call of a tool, or from the next move of an agent that explains itself.
_DRAFT = re.compile(
    r"(?:^|_)(?:answer|draft|response|solution|code|text|essay|content|output)$", re.IGNORECASE
)
_CRITIQUE = re.compile(r"reflect|critiq|critic|review|weakness|missing|superfluous", re.IGNORECASE)


def with_own_critique(requests: Sequence[tuple[Step, Call]]) -> list[Part]:
    """Empty unless there is such a loop. A few other replies may come between, such as one that did not parse."""
    rounds = [(step, call, record) for step, call in requests if (record := _record_in(call))]
    if len(rounds) < 2 or 2 * len(rounds) <= len(requests):
        return []
    if not all(later.quotes(earlier) for (_, earlier, _), (_, later, _) in pairwise(rounds)):
        return []
    parts = []
    for step, _, (draft, fields) in rounds:
        critique = {key: item for key, item in fields.items() if _CRITIQUE.search(key)}
        said = "\n".join(strings_in(critique))
        # Its words always find fault, since it is asked to. Only a flag or a score is a verdict.
        stated = {key: item for key, item in fields.items() if isinstance(item, int | float)}
        review = replace(read_review(stated) if stated else Review(), feedback="\n".join(_labelled(critique)))
        parts += [
            Part("generate", step, {"result": draft}),
            Part("critique", step, {"result": said}, review, "self-critique", {attr.CHECK: True}),
        ]
    return parts


def _labelled(fields: dict[str, Json]) -> Iterator[str]:
    """A text such as "The opening" means nothing without its field, such as `superfluous`."""
    for key, item in fields.items():
        if isinstance(item, dict):
            yield from _labelled(item)
        elif text := " ".join(strings_in(item)):
            yield f"{key}: {text}"


def _record_in(call: Call) -> tuple[str, dict[str, Json]] | None:
    """The draft, and the other fields."""
    calls = call.reply.tool_calls if call.reply else ()
    record = structured(calls[0].arguments if len(calls) == 1 else call.answer)
    if not isinstance(record, dict) or not any(map(_CRITIQUE.search, record)):
        return None
    drafts = (key for key in record if _DRAFT.search(key) and not _CRITIQUE.search(key))
    name = next((key for key in drafts if isinstance(record[key], str) and record[key]), None)
    return None if name is None else (record[name], {key: record[key] for key in record if key != name})

"""Say where a replay left its recording, and how."""

import json
from collections.abc import Iterator
from itertools import islice, zip_longest

from rapidfuzz import fuzz

from reflectrace.analysis.diff.lines import diff_lines, edits
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json
from reflectrace.model import Step
from reflectrace.rerun.tape import Tape, family

_CONTEXT = 50
_LONGEST_CHANGE = 300
_MOST_CHANGES = 8
# The nearest request is looked for among the next few, by the ends of their texts, where the new part is.
_CANDIDATES = 20
_COMPARED = 4000
_ABSENT = object()


def named(step: Step) -> str:
    what = f"the request to {step.model}" if step.kind == "llm" else f"{step.role or step.kind} {step.name}"
    if attr.INFERRED_ROLE in step.attributes and step.name == step.kind:
        what = f"the inferred {step.kind}"
    return f"{what} (step {step.id[:6]}{f', attempt {step.attempt}' if step.attempt else ''})"


def unanswered(tape: Tape, asked: Step) -> str:
    what = f"a request to {asked.model}" if asked.kind == "llm" else f"{asked.kind} {asked.name}"
    question = asked.content.get("input")
    spelled = tape.matcher.as_text(question)

    def likeness(step: Step) -> float:
        other = tape.matcher.as_text(step.content.get("input"))
        return fuzz.ratio(spelled[-_COMPARED:], other[-_COMPARED:]) + fuzz.ratio(
            spelled[:_COMPARED], other[:_COMPARED]
        )

    if nearest := max(tape.unused(asked)[:_CANDIDATES], key=likeness, default=None):
        changes = difference(*tape.matcher.to_show(nearest.content.get("input"), question))
        return (
            f"The code made {what} that is not in the recording. The nearest is {named(nearest)}:\n{changes}"
        )
    made = sum(family(step) == family(asked) for step in tape.tree.order)
    return f"The code made {what}, and the recording has {f'only {made} of those' if made else 'none'}."


def difference(recorded: Json, now: Json) -> str:
    changes = list(islice(_changes(recorded, now, ""), _MOST_CHANGES + 1))
    if len(changes) > _MOST_CHANGES:
        changes[-1] = "…"
    return "\n".join(f"  {line}" for line in (*changes, "([-recorded-], {+now+})"))


def _changes(recorded: Json, now: Json, path: str) -> Iterator[str]:
    if isinstance(recorded, dict) and isinstance(now, dict):
        for key in {**recorded, **now}:
            yield from _changes(recorded.get(key, _ABSENT), now.get(key, _ABSENT), f"{path}.{key}")
    elif isinstance(recorded, list) and isinstance(now, list):
        for index, pair in enumerate(zip_longest(recorded, now, fillvalue=_ABSENT)):
            yield from _changes(*pair, f"{path}[{index}]")
    elif isinstance(recorded, str) and isinstance(now, str):
        for at, removed, added in edits(diff_lines(recorded, now)) if recorded != now else ():
            before, after = recorded[max(0, at - _CONTEXT) : at], recorded[at + len(removed) :][:_CONTEXT]
            yield _line(path, f"{'…' if at > _CONTEXT else ''}{before}{_marked(removed, added)}{after}")
    elif recorded != now or type(recorded) is not type(now):
        sides = ("" if side is _ABSENT else json.dumps(side, ensure_ascii=False) for side in (recorded, now))
        yield _line(path, _marked(*sides))


def _marked(removed: str, added: str) -> str:
    def shown(opening: str, text: str, closing: str) -> str:
        short = text if len(text) <= _LONGEST_CHANGE else f"{text[:_LONGEST_CHANGE]}…"
        return f"{opening}{short}{closing}" if text else ""

    return shown("[-", removed, "-]") + shown("{+", added, "+}")


def _line(path: str, text: str) -> str:
    return f"{path.removeprefix('.') or 'value'}: {text}".replace("\n", "\\n")

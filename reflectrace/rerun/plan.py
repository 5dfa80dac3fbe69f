"""What to run again. A plan travels to child processes as JSON, in a variable."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias

from reflectrace.analysis.loop.lineage import lesson_id
from reflectrace.analysis.rerunnable import can_fork_at, check_forkable
from reflectrace.analysis.tree import Tree
from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode, Step
from reflectrace.rerun import outputs
from reflectrace.rerun.ledger import Account
from reflectrace.text.phrases import quoted

VARIABLE = "REFLECTRACE_RERUN"
# Fewer digits than this are an attempt's number, and more are the start of a step's id.
_LEAST_ID_DIGITS = 4
# The kinds of step whose prompts can be edited, and what their requests are called.
REQUESTS_OF = {"generate": "drafting", "critique": "critique", "reflect": "reflection"}

Replacements: TypeAlias = Mapping[str, str] | Sequence[tuple[str, str]] | tuple[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """What a fork does differently. With nothing set, it is the control."""

    at: str
    output: object = None
    model: str | None = None
    drop_lesson: str | None = None
    add_lesson: str | None = None
    add_instruction: str | None = None
    # Pairs of old and new text.
    replace: Sequence[tuple[str, str]] = ()
    # The kind of step whose prompts `add_instruction` and `replace` edit.
    to: str = "generate"
    write_memory: bool = False

    def __post_init__(self) -> None:
        # JSON gives lists back.
        object.__setattr__(self, "replace", tuple((old, new) for old, new in self.replace))

    @property
    def edits_prompts(self) -> bool:
        return bool(self.add_instruction or self.replace)

    def describe(self) -> str | None:
        prompts = f"{REQUESTS_OF[self.to]} prompts"
        parts = [
            self.output is not None and ("with no output" if self.output == "" else "with another output"),
            self.model and f"with the model {self.model}",
            self.drop_lesson and f"without the lesson {quoted(self.drop_lesson, 50)}",
            self.add_lesson and f"with the lesson {quoted(self.add_lesson, 50)}",
            self.add_instruction and f"with the instruction {quoted(self.add_instruction, 50)} in {prompts}",
            *(f"with {quoted(new, 30)} for {quoted(old, 30)} in {prompts}" for old, new in self.replace),
        ]
        return " and ".join(part for part in parts if part) or None

    def control(self) -> "Change":
        return Change(at=self.at, write_memory=self.write_memory)


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    # Where the recording is, and where the new episode goes.
    source: str
    store: str
    episode_id: str
    ignore: list[str] = field(default_factory=list)
    allow_network: bool = False
    # Fresh ids and the time of the run count as differences too.
    strict: bool = False
    change: Change | None = None
    # The command is the very one that made the recording, so it runs the same episodes in the same order.
    same_command: bool = False
    # A file to which child processes add how it went.
    report: str | None = None
    # In a trial: where live requests are entered, and the limit on them.
    account: Account | None = None
    # For a run that nobody attends: a file that is locked for as long as the run is wanted.
    starter_lock: str | None = None

    def as_json(self) -> str:
        return json.dumps(asdict(self), default=str)

    @classmethod
    def from_json(cls, text: str) -> "Plan":
        fields = json.loads(text)
        change, account = fields.pop("change"), fields.pop("account")
        return cls(**fields, change=change and Change(**change), account=account and Account(**account))


def change_for(
    episode: Episode,
    at: str | int,
    *,
    output: object = None,
    model: str | None = None,
    drop_reflection: bool = False,
    drop_lesson: str | None = None,
    add_lesson: str | None = None,
    add_instruction: str | None = None,
    replace: Replacements = (),
    to: str = "generate",
    write_memory: bool = False,
) -> Change:
    pairs = _pairs(replace)
    if add_instruction is not None and not (isinstance(add_instruction, str) and add_instruction.strip()):
        raise ReflectraceError("The instruction to add must be text, and not empty.")
    if to not in REQUESTS_OF:
        raise ReflectraceError(f"Prompts can be changed for generate, critique or reflect, not for {to!r}.")
    if to != "generate" and not (add_instruction or pairs):
        raise ReflectraceError(f"--to {to} says where --add-instruction or --replace applies: give one.")
    spelled = str(at).strip().lower()
    step, whole_attempt = _step_at(episode, spelled), spelled.isdecimal() and len(spelled) < _LEAST_ID_DIGITS
    if output is not None and (whole_attempt or drop_reflection):
        raise ReflectraceError(
            "--output replaces the result of one step: name it, as in --at 2:critique, and leave out --drop-reflection."
        )
    if drop_reflection:
        step, output = _reflection_at(episode, step), ""
    if output is not None:
        outputs.check(Tree(episode.steps), step, output)
    return Change(
        at=step.id,
        output=output,
        model=model,
        drop_lesson=None if drop_lesson is None else _lesson_text(episode, drop_lesson),
        add_lesson=add_lesson,
        add_instruction=add_instruction,
        replace=pairs,
        to=to,
        write_memory=write_memory,
    )


def _pairs(given: Replacements | None) -> list[tuple[str, str]]:
    listed: list[Any] = list(given.items() if isinstance(given, Mapping) else given or ())
    if isinstance(given, tuple | list) and all(isinstance(part, str) for part in listed) and listed:
        listed = [given]
    for pair in listed:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(t, str) for t in pair)):
            raise ReflectraceError('To replace text, give (old, new) pairs or a dict: {"old": "new"}.')
        if not pair[0]:
            raise ReflectraceError("The text to replace is empty. To add text, use --add-instruction.")
        if pair[0] == pair[1]:
            raise ReflectraceError(f"Replacing {quoted(pair[0])} with itself changes nothing.")
    if len(dict(listed)) < len(listed):
        raise ReflectraceError("The same text is to be replaced twice: give it once.")
    return [(old, new) for old, new in listed]


def _step_at(episode: Episode, at: str) -> Step:
    """By the start of its id, by attempt (its first step), or by attempt and kind or name (the last such)."""
    number, _, kind = at.partition(":")
    by_attempt = number.isdecimal() and len(number) < _LEAST_ID_DIGITS
    if by_attempt:
        inside = [step for step in episode.steps if step.attempt == int(number) and step.role != "episode"]
        named = (
            [step for step in reversed(inside) if kind in (step.kind, step.name.lower())] if kind else inside
        )
    else:
        named = [step for step in episode.steps if at and step.id.startswith(at)]
    # Where no step of that name can be forked at, the first of them says why.
    found = [step for step in named if can_fork_at(step)] or named[:1]
    if not found or (len(found) > 1 and not by_attempt):
        raise ReflectraceError(
            f'"{at}" names {"several steps" if found else "no step"} of episode {episode.id[:8]}:'
            f" give an attempt from 1 to {episode.attempt_count}, ATTEMPT:KIND, or a step's id from `reflectrace show`."
        )
    check_forkable(episode, found[0])
    return found[0]


def _reflection_at(episode: Episode, step: Step) -> Step:
    """The step itself, or else the reflection that its attempt had to go on."""
    earlier = [
        other for other in episode.steps if other.kind == "reflect" and other.start_ns <= step.start_ns
    ]
    if not any(other.kind == "reflect" for other in episode.steps):
        raise ReflectraceError(
            f"Episode {episode.id[:8]} has no reflection to drop: none of its steps is @rt.reflect."
        )
    if not earlier:
        raise ReflectraceError(
            f"No reflection comes before that point of episode {episode.id[:8]}: fork it later."
        )
    return max(earlier, key=lambda other: other.start_ns)


def _lesson_text(episode: Episode, given: str) -> str:
    """From its id, or a part of its text. A text that is no known lesson is taken out of prompts as it is."""
    texts: Sequence[str] = list(dict.fromkeys(use.text for use in episode.lessons))
    by_id = [text for text in texts if len(given) >= _LEAST_ID_DIGITS and lesson_id(text).startswith(given)]
    found = by_id or (
        [given] if given in texts else [text for text in texts if given.strip() and given in text]
    )
    if len(found) > 1:
        raise ReflectraceError(
            f"{len(found)} lessons of this episode hold {quoted(given)}: give more of one."
        )
    in_prompts = given.strip() and any(
        given in str(step.input) for step in episode.steps if step.kind == "llm"
    )
    if not found and not in_prompts:
        raise ReflectraceError(
            f"Episode {episode.id[:8]} has no lesson {quoted(given)}: see `reflectrace lessons`."
        )
    return found[0] if found else given

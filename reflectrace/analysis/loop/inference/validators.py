"""Loops whose critic is a framework's validator. Its steps are recorded, but not what they are a check of.

A run is a step that holds requests and the validations of their replies. It may be the whole loop, or one move in
a larger one: a judge's verdict is validated too, and that passes no draft.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from reflectrace.analysis.loop.inference.calls import Call, Part
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.values import known
from reflectrace.model import Review, Step


@dataclass(frozen=True, slots=True)
class Round:
    request: Step
    call: Call
    validations: list[Step]
    # What the next request says of a reply that never reached a validator, such as text in place of a tool call.
    complaint: str | None = None

    @property
    def is_rejected(self) -> bool:
        return self.complaint is not None or any(
            attr.REJECTED in step.attributes for step in self.validations
        )

    @property
    def draft(self) -> str:
        """Where the result is given through a tool, that tool's arguments."""
        calls = self.call.reply.tool_calls if self.call.reply else ()
        return calls[0].arguments if len(calls) == 1 else self.call.answer


@dataclass(frozen=True, slots=True, eq=False)
class Run:
    # All its requests, also those in which the model only used tools.
    requests: list[Round]

    @property
    def rounds(self) -> list[Round]:
        return [one for one in self.requests if one.validations or one.is_rejected]

    @property
    def opening(self) -> Call:
        return self.requests[0].call


def runs_in(tree: Tree, requests: Sequence[tuple[Step, Call]]) -> list[Run]:
    calls = {step.id: call for step, call in requests}
    inside: defaultdict[str | None, list[Round]] = defaultdict(list)
    for step in tree.by_time:
        if step.id in calls:
            rounds, call = inside[step.parent], calls[step.id]
            if rounds and not rounds[-1].validations and call.messages and call.messages[-1].role != "tool":
                rounds[-1] = replace(rounds[-1], complaint=call.messages[-1].text)
            rounds.append(Round(step, call, []))
        elif attr.VALIDATOR in step.attributes and step.parent in inside:
            inside[step.parent][-1].validations.append(step)
    return [Run(rounds) for rounds in inside.values() if any(one.validations for one in rounds)]


def without_retries(requests: Sequence[tuple[Step, Call]], runs: list[Run]) -> list[tuple[Step, Call]]:
    """As the program sees them: for each run that was retried, the first question with the last answer."""
    moves: dict[str, tuple[Step, Call] | None] = {}
    for run in runs:
        first, last = run.requests[0], run.requests[-1]
        if run.rounds[0] is not last:
            moves |= {one.request.id: None for one in run.requests}
            asked = first.request.content["input"]
            step = last.request.but(content={**last.request.content, "input": asked})
            moves[step.id] = replace(step, start_ns=first.request.start_ns), Call(asked, last.call.reply)
    return [move for step, call in requests if (move := moves.get(step.id, (step, call)))]


def rounds_of_the_loop(runs: list[Run], last_request: Step) -> list[Round]:
    """For an episode with no other loop. Of a pipeline, that is the last stage that had to try again."""
    retried = [run for run in runs if any(one.is_rejected for one in run.rounds)]
    chosen = (retried or runs)[-1]
    alike = [run for run in runs if _asks_alike(run.opening, chosen.opening)]
    # The program may itself start again when the retries are used up. Any other repeat is beyond the validator.
    if not all(
        run.rounds[-1].is_rejected and alike[-1].opening.has_task_of(run.opening) for run in alike[:-1]
    ):
        return []
    last = chosen.requests[-1]
    if not retried:
        review = last.call.review()
        if last.request.id != last_request.id or review.passed is not None or review.score is not None:
            return []
    return [one for run in alike for one in run.rounds]


def _asks_alike(left: Call, right: Call) -> bool:
    return (left.system, left.options) == (right.system, right.options)


def parts_of(rounds: list[Round]) -> Iterator[Part]:
    for one in rounds:
        yield Part("generate", one.request, {"result": one.draft})
        if one.complaint is not None:
            yield Part("critique", one.request, {"result": one.complaint}, Review(False), after="feedback")


def as_critiques(rounds: list[Round]) -> list[Step]:
    """The validations. A draft that passed them, and was followed by another, was stopped by something else."""
    return [
        replace(
            step,
            kind="critique",
            attributes=known({**step.attributes, attr.PASSED: _passed(step, one, is_last=one is rounds[-1])}),
            content=known({**step.content, "feedback": step.content.get("error")}),
        )
        for one in rounds
        for step in one.validations
    ]


def _passed(validation: Step, one: Round, *, is_last: bool) -> bool | None:
    if attr.REJECTED in validation.attributes:
        return False
    return True if validation.status == "ok" and (is_last or one.is_rejected) else None

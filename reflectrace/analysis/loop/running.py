"""Read an episode again and again while it runs, at a cost that does not grow with its length.

Attempts that later steps cannot change are settled, and only the steps after them are read again. Whenever that
might give another result than reading the whole episode, the whole is read.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import fsum
from operator import is_

from reflectrace.analysis.loop.attempts import Loop, read_loop
from reflectrace.analysis.loop.conventions import Conventions
from reflectrace.analysis.totals import total
from reflectrace.core import attributes as attr
from reflectrace.model import Attempt, Step, Usage

# The latest attempt may be under way, and where it starts depends on the one before.
_OPEN_ATTEMPTS = 2
# Settling takes a second reading, so it waits for this many attempts, or for this many bare requests.
_ATTEMPTS_AT_ONCE, _REQUESTS_AT_ONCE = 2, 8


class RunningLoop:
    """Of an attempt, the output, review, outcome, draft, critiques and actions are as `read_loop` gives them."""

    def __init__(self) -> None:
        self._start_over()

    def _start_over(self) -> None:
        self._seen: list[Step] = []
        # The positions in `_seen` of the steps that are still read.
        self._open: list[int] = []
        self._settled_ids: set[str] = set()
        self._settled_until = 0
        self._attempts: list[Attempt] = []
        self._conventions = Conventions()
        self._tokens = Usage()
        self._costs: list[float] = []

    def read(self, steps: Sequence[Step]) -> tuple[list[Attempt], Usage]:
        """The attempts, and the input tokens, output tokens and cost of all requests.

        `steps` is the whole episode, in the order in which its steps were first recorded.
        """
        if not self._only_open_steps_changed(steps):
            self._start_over()
        self._open += range(len(self._seen), len(steps))
        self._seen = list(steps)
        conventions = self._conventions.copy()
        loop = read_loop([steps[position] for position in self._open], conventions)
        if self._attempts and conventions != self._conventions:
            self._start_over()
            return self.read(steps)
        latest = [replace(attempt, index=attempt.index + len(self._attempts)) for attempt in loop.attempts]
        attempts = [*self._attempts, *latest]
        tokens, costs = self._tokens_with(loop.requests), [*self._costs, *_costs(loop.requests)]
        if not self._settle_attempts(loop, latest, conventions):
            self._settle_requests(loop)
        return attempts, replace(tokens, cost_usd=fsum(costs) if costs else None)

    def _only_open_steps_changed(self, steps: Sequence[Step]) -> bool:
        if not self._settled_ids or len(steps) < len(self._seen):
            return False
        for position in self._open:
            if self._seen[position].id == steps[position].id:
                self._seen[position] = steps[position]
        return all(map(is_, self._seen, steps)) and not any(map(self._reaches_back, steps[len(self._seen) :]))

    def _reaches_back(self, step: Step) -> bool:
        is_late = step.start_ns < self._settled_until or step.parent in self._settled_ids
        return is_late or attr.OF_RESULT in step.attributes

    def _settle_attempts(self, loop: Loop, latest: list[Attempt], conventions: Conventions) -> bool:
        if len(latest) < _OPEN_ATTEMPTS + _ATTEMPTS_AT_ONCE:
            return False
        tree, earlier, later = loop.tree, latest[:-_OPEN_ATTEMPTS], latest[-_OPEN_ATTEMPTS:]
        cut = min(step.start_ns for attempt in later for step in attempt.steps)
        after = [step for step in tree.order if step.start_ns >= cut]
        if any(step.attempt and step.attempt <= len(earlier) for step in after):
            return False  # the attempts overlap in time
        # The steps around the loop stay, but not a tool call: its result would be an earlier attempt's action.
        around = [outer for step in after for outer in tree.ancestors(step) if outer.kind != "tool"]
        kept = {step.id for step in (*after, *around)}
        if any(
            attr.OF_RESULT in step.attributes or (step.status == "running" and step.id not in kept)
            for step in tree.order
        ):
            return False
        trial = conventions.copy()
        alone = read_loop([step for at in self._open if (step := self._seen[at]).id in kept], trial)
        if trial != conventions or list(map(_essence, alone.attempts)) != list(map(_essence, later)):
            return False
        self._attempts += earlier
        self._conventions = conventions
        self._close(loop, tree.by_id.keys() - kept, cut)
        return True

    def _settle_requests(self, loop: Loop) -> None:
        """Requests outside any marked step decide no more than one of them does, if nothing comes between them."""
        tree = loop.tree
        bare = [
            step.kind == "llm"
            and step.status != "running"
            and step.id not in tree.parent_ids
            and all(outer.kind == "other" for outer in tree.ancestors(step))
            for step in tree.by_time
        ]
        # The last few stay, since their usage may be reported after they have ended.
        needless = [step for at, step in enumerate(tree.by_time[:-3]) if all(bare[at : at + 4])]
        if len(needless) >= _REQUESTS_AT_ONCE:
            self._close(loop, {step.id for step in needless}, needless[-1].start_ns)

    def _close(self, loop: Loop, ids: set[str], until: int) -> None:
        requests = [request for request in loop.requests if request.id in ids]
        self._tokens = self._tokens_with(requests)
        self._costs += _costs(requests)
        self._settled_ids |= ids
        self._settled_until = max(self._settled_until, until)
        self._open = [position for position in self._open if self._seen[position].id not in ids]

    def _tokens_with(self, requests: list[Step]) -> Usage:
        old, new = self._tokens, total(requests)
        return Usage(_plus(old.input_tokens, new.input_tokens), _plus(old.output_tokens, new.output_tokens))


def _costs(requests: list[Step]) -> list[float]:
    """They are added up all at once, since rounding on the way could leave a sum just short of a limit."""
    return [cost for request in requests if (cost := total([request]).cost_usd) is not None]


def _plus(left: int | None, right: int | None) -> int | None:
    return right if left is None else left + (right or 0)


def _essence(attempt: Attempt) -> tuple[object, ...]:
    steps = [step and step.id for step in (attempt.draft, *attempt.critiques, *attempt.actions)]
    return attempt.output, attempt.passed, attempt.score, attempt.feedback, attempt.correct, steps

"""Decide where one attempt ends and the next begins. The rules are in docs/decorating.md."""

from reflectrace.analysis.loop.steps import DRAFTING, compared_input
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.model import Step

JUDGING = ("critique", "reflect")
_DECIDING = (*DRAFTING, *JUDGING)


def split_attempts(tree: Tree, steps: list[Step], *, drafts_marked: bool) -> list[list[Step]]:
    """Group the loop's steps by attempt. Steps that belong to none, such as the episode's own, are left out."""
    splitter = _Splitter(tree, drafts_marked=drafts_marked)
    for step in steps:
        splitter.add(step)
    return splitter.finish()


class _Splitter:
    def __init__(self, tree: Tree, *, drafts_marked: bool) -> None:
        self._tree = tree
        self._drafts_marked = drafts_marked
        self._current: list[Step] = []
        self._attempts = [self._current]
        # Of the current attempt: the kinds of its steps, whether one holds a draft, and those that draft or judge.
        self._kinds: set[str] = set()
        self._has_draft = False
        self._deciding: list[Step] = []
        # Tool calls, requests and memory reads that join the attempt of the next draft, critique or outcome.
        self._pending: list[Step] = []
        self._blocks: dict[str, list[Step]] = {}
        # True once the current attempt's `rt.attempt()` block, or its call in a series, has ended.
        self._closed = False

    def add(self, step: Step) -> None:
        if self._blocks and (block := self._block_around(step)) is not None:
            if block is self._current:
                self._join(step)
            else:
                block.append(step)
        elif step.role == "episode" and attr.STATE in step.attributes:
            pass  # a graph that is resumed goes on in the middle of its attempt
        elif step.role == "episode":
            self._flush_pending()
            self._closed = self._has_draft or self._has_work()
        elif step.role == "attempt":
            self._place(step, starts=self._closed or self._has_draft or self._has(*JUDGING))
            self._blocks[step.id] = self._current
            self._closed = True
        elif step.kind in DRAFTING:
            self._place(step, starts=self._closed or self._round_is_over(step))
        elif step.kind == "critique":
            self._place(step, starts=self._judges_new_work(step))
        elif attr.OF_RESULT in step.attributes:
            pass
        elif step.role == "outcome":
            again = self._closed or self._has("outcome")
            self._place(step, starts=again and not self._drafts_marked and self._has_pending_work())
        elif self._is_preparation(step):
            self._pending.append(step)
        else:
            self._place(step, starts=self._closed and not self._drafts_marked and self._has_pending_work())

    def _is_preparation(self, step: Step) -> bool:
        return (
            step.kind in ("tool", "llm", "other") and step.role is None
        ) or step.memory_operation == "read"

    def finish(self) -> list[list[Step]]:
        self._flush_pending()
        return [steps for steps in self._attempts if any(map(_makes_an_attempt, steps))]

    def _block_around(self, step: Step) -> list[Step] | None:
        for ancestor in self._tree.ancestors(step):
            if ancestor.id in self._blocks:
                return self._blocks[ancestor.id]
        return None

    def _place(self, step: Step, *, starts: bool) -> None:
        if starts:
            if self._pending:
                self._pending = self._assign_nested_steps()
            self._current, self._deciding, self._kinds = [], [], set()
            self._attempts.append(self._current)
            self._closed = self._has_draft = False
        for pending in self._pending:
            self._join(pending)
        self._join(step)
        self._pending = []

    def _join(self, step: Step) -> None:
        self._current.append(step)
        self._kinds.add("outcome" if step.role == "outcome" else step.kind)
        if step.kind == "generate" or "draft" in step.content:
            self._has_draft = True
        if step.kind in _DECIDING or step.role == "outcome":
            self._deciding.append(step)

    def _assign_nested_steps(self) -> list[Step]:
        """Add to the current attempt the pending steps that ran inside its drafts, and return the others."""
        inner = {
            inside.id
            for step in self._deciding
            if step.kind in DRAFTING and step.end_ns is not None and not self._wraps_loop(step)
            for inside in self._tree.descendants(step)
        }
        self._current += [step for step in self._pending if step.id in inner]
        return [step for step in self._pending if step.id not in inner]

    def _wraps_loop(self, step: Step) -> bool:
        return any(inner.kind == "critique" for inner in self._tree.descendants(step))

    def _flush_pending(self) -> None:
        """When a call ends, pending steps join the last attempt, unless they are all the work that the call did."""
        if self._pending:
            *self._pending, last = self._pending
            work = self._has_pending_work() or last.kind in ("tool", "llm")
            self._place(last, starts=self._closed and work and not self._drafts_marked and not self._blocks)

    def _has(self, *kinds: str) -> bool:
        return not self._kinds.isdisjoint(kinds)

    def _has_work(self) -> bool:
        return self._has("plan", "tool", "llm")

    def _has_pending_work(self) -> bool:
        return any(step.kind in ("tool", "llm") for step in self._pending)

    def _round_is_over(self, step: Step) -> bool:
        """Whether a critique, reflection or outcome has finished, with no parallel draft or critique still running."""
        if not (self._has_draft or self._has("critique") or self._has_work()):
            return False
        if not self._has(*JUDGING, "outcome"):
            return False  # which spares looking through thousands of drafts that nothing judges
        judged = False
        for earlier in self._deciding:
            if self._tree.contains(earlier, step):
                continue
            if earlier.status == "running" or (earlier.end_ns is not None and earlier.end_ns > step.start_ns):
                return False
            judged = judged or earlier.kind in JUDGING or earlier.role == "outcome"
        return judged

    def _judges_new_work(self, step: Step) -> bool:
        if self._drafts_marked and "draft" not in step.content:
            return False
        critiques = [earlier for earlier in self._deciding if earlier.kind == "critique"]
        if "draft" in step.content:
            drafts = [earlier.content["draft"] for earlier in critiques if "draft" in earlier.content]
            if drafts and step.content["draft"] not in drafts:
                generated = sum(earlier.kind == "generate" for earlier in self._current)
                return self._round_is_over(step) and generated < 2
        if self._closed and self._has_pending_work():
            return True
        # No step marks the drafts, so a second call of the same critic is the only sign of a new attempt.
        same = [earlier for earlier in critiques if earlier.name == step.name]
        if not same or not self._round_is_over(step):
            return False
        asked_again = "draft" in step.content and compared_input(same[-1]) == compared_input(step)
        reflected = any(
            earlier.kind == "reflect" and earlier.start_ns > same[-1].start_ns for earlier in self._current
        )
        return asked_again or reflected or self._has_pending_work()


def _makes_an_attempt(step: Step) -> bool:
    return step.kind not in ("memory", "reflect", "other") or step.role in ("attempt", "outcome")

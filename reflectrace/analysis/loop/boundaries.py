"""Decide where one attempt ends and the next begins. The rules are in docs/decorating.md."""

from reflectrace.analysis.loop.steps import DRAFTING
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.model import Step

JUDGING = ("critique", "reflect")


def split_attempts(tree: Tree, steps: list[Step]) -> list[list[Step]]:
    """Group the loop's steps by attempt. Steps that belong to none, such as the episode's own, are left out."""
    splitter = _Splitter(tree, drafts_marked=any(step.kind in DRAFTING for step in steps))
    for step in steps:
        splitter.add(step)
    return splitter.finish()


class _Splitter:
    def __init__(self, tree: Tree, *, drafts_marked: bool) -> None:
        self._tree = tree
        self._drafts_marked = drafts_marked
        self._attempts: list[list[Step]] = [[]]
        # Steps that lead up to something: they go wherever the next deciding step goes.
        self._waiting: list[Step] = []
        self._blocks: dict[str, list[Step]] = {}
        # The current attempt takes no more drafts: its block or its call of a series is over.
        self._closed = False

    @property
    def _current(self) -> list[Step]:
        return self._attempts[-1]

    def add(self, step: Step) -> None:
        parent = self._tree.parent(step)
        if parent is not None and (block := self._block_around(step)) is not None:
            block.append(step)
        elif step.role == "episode":
            self._settle()
            self._closed = self._has_draft() or self._has_work()
        elif step.role == "attempt":
            self._place(step, starts=self._closed or self._has_draft() or self._has(*JUDGING))
            self._blocks[step.id] = self._current
            self._closed = True
        elif step.kind in DRAFTING:
            self._place(step, starts=self._closed or self._round_is_over(step))
        elif step.kind == "critique":
            self._place(step, starts=self._judges_new_work(step))
        elif attr.OF_RESULT in step.attributes:
            pass
        elif step.role == "outcome":
            again = self._closed or any(earlier.role == "outcome" for earlier in self._current)
            self._place(step, starts=again and not self._drafts_marked and self._work_waits())
        elif self._leads_up(step):
            self._waiting.append(step)
        else:
            self._place(step, starts=self._closed and not self._drafts_marked and self._work_waits())

    def _leads_up(self, step: Step) -> bool:
        return (
            step.kind in ("tool", "llm", "other") and step.role is None
        ) or step.memory_operation == "read"

    def finish(self) -> list[list[Step]]:
        self._settle()
        return [steps for steps in self._attempts if any(_is_try(step) for step in steps)]

    def _block_around(self, step: Step) -> list[Step] | None:
        if not self._blocks:
            return None
        return next((self._blocks[up.id] for up in self._tree.ancestors(step) if up.id in self._blocks), None)

    def _place(self, step: Step, *, starts: bool) -> None:
        if starts:
            self._waiting = self._left_after_inner_steps()
            self._attempts.append([])
            self._closed = False
        self._current.extend([*self._waiting, step])
        self._waiting = []

    def _left_after_inner_steps(self) -> list[Step]:
        """Hand the current attempt the waiting steps that ran inside its own, and return the others."""
        finished = [step for step in self._current if step.kind in DRAFTING and step.end_ns is not None]
        left: list[Step] = []
        for step in self._waiting:
            inner = any(
                self._tree.contains(outer, step) and not self._wraps_loop(outer) for outer in finished
            )
            (self._current if inner else left).append(step)
        return left

    def _wraps_loop(self, step: Step) -> bool:
        return any(inner.kind == "critique" for inner in self._tree.descendants(step))

    def _settle(self) -> None:
        """At the end of a call, what still waits is the last attempt's, unless it is the call's only work."""
        if self._waiting:
            *self._waiting, last = self._waiting
            work = self._work_waits() or last.kind in ("tool", "llm")
            self._place(last, starts=self._closed and work and not self._drafts_marked and not self._blocks)

    def _has(self, *kinds: str) -> bool:
        return any(step.kind in kinds for step in self._current)

    def _has_draft(self) -> bool:
        return any(step.kind == "generate" or "draft" in step.content for step in self._current)

    def _has_work(self) -> bool:
        return self._has("plan", "tool", "llm")

    def _work_waits(self) -> bool:
        return any(step.kind in ("tool", "llm") for step in self._waiting)

    def _round_is_over(self, step: Step) -> bool:
        """A critique, reflection or outcome has finished, and no sibling draft or critique is still under way."""
        if not (self._has("critique") or self._has_draft() or self._has_work()):
            return False
        judged = False
        for earlier in self._current:
            judges = earlier.kind in JUDGING or earlier.role == "outcome"
            if not (judges or earlier.kind in DRAFTING) or self._tree.contains(earlier, step):
                continue
            if earlier.end_ns is not None and earlier.end_ns > step.start_ns:
                return False
            if earlier.status == "running":
                return False
            judged = judged or judges
        return judged

    def _judges_new_work(self, step: Step) -> bool:
        critiques = [earlier for earlier in self._current if earlier.kind == "critique"]
        if "draft" in step.content:
            drafts = [earlier.content["draft"] for earlier in critiques if "draft" in earlier.content]
            if drafts and step.content["draft"] not in drafts:
                return self._round_is_over(step) and sum(s.kind == "generate" for s in self._current) < 2
        elif self._drafts_marked:
            return False
        if self._closed and self._work_waits():
            return True
        # With no step to mark a draft, the same critic speaking again shows that the loop went round.
        same = [earlier for earlier in critiques if earlier.name == step.name]
        if not same or not self._round_is_over(step):
            return False
        asked_again = "draft" in step.content and same[-1].content.get("input") == step.content.get("input")
        reflected = any(s.kind == "reflect" and s.start_ns > same[-1].start_ns for s in self._current)
        return asked_again or reflected or self._work_waits()


def _is_try(step: Step) -> bool:
    return step.kind not in ("memory", "reflect", "other") or step.role in ("attempt", "outcome")

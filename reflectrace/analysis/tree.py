"""Steps as a tree. Unfinished, shuffled and orphaned steps are ordinary input."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from reflectrace.model import Step


class Tree:
    def __init__(self, steps: Iterable[Step]) -> None:
        by_time = sorted(steps, key=lambda step: (step.start_ns, step.id))
        self.by_id = {step.id: step for step in by_time}
        below: defaultdict[str | None, list[Step]] = defaultdict(list)
        for step in by_time:
            below[step.parent if step.parent in self.by_id else None].append(step)

        self.by_time = by_time
        self.order: list[Step] = []
        self.roots: list[Step] = []
        self.depth: dict[str, int] = {}
        self._parent: dict[str, Step] = {}
        # The second pass picks up steps whose parents form a cycle, which only a damaged file has.
        for root in (*below[None], *by_time):
            if root.id not in self.depth:
                self._add(root, below)

        self._position = {step.id: position for position, step in enumerate(self.order)}
        self._size = dict.fromkeys(self.by_id, 1)
        for step in reversed(self.order):
            if parent := self._parent.get(step.id):
                self._size[parent.id] += self._size[step.id]

    def _add(self, root: Step, below: dict[str | None, list[Step]]) -> None:
        self.roots.append(root)
        self.depth[root.id] = 0
        stack = [root]
        while stack:
            step = stack.pop()
            self.order.append(step)
            for child in reversed(below.get(step.id, ())):
                if child.id not in self.depth:
                    self.depth[child.id] = self.depth[step.id] + 1
                    self._parent[child.id] = step
                    stack.append(child)

    def parent(self, step: Step) -> Step | None:
        return self._parent.get(step.id)

    def ancestors(self, step: Step) -> Iterator[Step]:
        """Nearest first."""
        while parent := self._parent.get(step.id):
            yield parent
            step = parent

    def descendants(self, step: Step) -> list[Step]:
        position = self._position[step.id]
        return self.order[position + 1 : position + self._size[step.id]]

    def contains(self, outer: Step, inner: Step) -> bool:
        return 0 < self._position[inner.id] - self._position[outer.id] < self._size[outer.id]

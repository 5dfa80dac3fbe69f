"""Steps as a tree. Unfinished, shuffled and orphaned steps are ordinary input."""

from collections.abc import Iterable, Iterator
from copy import copy
from operator import attrgetter

from reflectrace.model import Step

_TIME = attrgetter("start_ns", "id")


class Tree:
    def __init__(self, steps: Iterable[Step]) -> None:
        self.by_time = by_time = sorted(steps, key=_TIME)
        self.by_id = by_id = {step.id: step for step in by_time}
        below: dict[str | None, list[Step]] = {}
        for step in by_time:
            below.setdefault(step.parent if step.parent in by_id else None, []).append(step)

        self.order: list[Step] = []
        self.roots: list[Step] = []
        self.depth: dict[str, int] = {}
        self._parent: dict[str, Step] = {}
        # For each step that has any, where its descendants start and end in `order`.
        self._inside: dict[str, tuple[int, int]] = {}
        for root in below.get(None, ()):
            self._add(root, below)
        # What is left has parents that form a cycle, which only a damaged file has.
        for root in by_time if len(self.order) < len(by_id) else ():
            self._add(root, below)
        self.parent_ids = frozenset(self._inside)
        self._position = {step.id: position for position, step in enumerate(self.order)}

    def _add(self, root: Step, below: dict[str | None, list[Step]]) -> None:
        order, depth, parents = self.order, self.depth, self._parent
        if root.id in depth:
            return
        self.roots.append(root)
        order.append(root)
        depth[root.id] = 0
        stack = [(root, len(order), iter(below.get(root.id, ())))]
        while stack:
            parent, start, children = stack[-1]
            level = len(stack)
            for child in children:
                if (key := child.id) not in depth:
                    order.append(child)
                    depth[key], parents[key] = level, parent
                    if key in below:
                        stack.append((child, len(order), iter(below[key])))
                        break
            else:
                self._inside[parent.id] = start, len(order)
                stack.pop()

    def with_steps(self, order: list[Step]) -> "Tree":
        """The same tree with new copies of its steps, which keep their ids, parents, times and order."""
        if len(self.by_time) != len(order):
            return Tree(order)  # an id came twice
        tree = copy(self)
        tree.order = order
        tree.by_time = [order[self._position[key]] for key in self.by_id]
        tree.by_id = by_id = dict(zip(self.by_id, tree.by_time, strict=True))
        tree.roots = [by_id[root.id] for root in self.roots]
        tree._parent = {key: by_id[parent.id] for key, parent in self._parent.items()}
        return tree

    def parent(self, step: Step) -> Step | None:
        return self._parent.get(step.id)

    def ancestors(self, step: Step) -> Iterator[Step]:
        """Nearest first."""
        while parent := self._parent.get(step.id):
            yield parent
            step = parent

    def descendants(self, step: Step) -> list[Step]:
        inside = self._inside.get(step.id)
        return self.order[inside[0] : inside[1]] if inside else []

    def contains(self, outer: Step, inner: Step) -> bool:
        inside = self._inside.get(outer.id)
        return inside is not None and inside[0] <= self._position[inner.id] < inside[1]

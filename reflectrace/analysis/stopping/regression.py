"""Logistic regression in which each variant's weights stay near its agent's, and each agent's near all.

The groups form a tree, so a Newton step is one pass up and one down, with a small matrix at each node:
the time is linear in the number of variants, and no numerical library is needed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import sqrt
from operator import mul

from reflectrace.analysis.stopping.policy import Weights, chance_of

# How far weights are expected to lie from the level above, in log odds: (the base, each other term).
# The levels are all agents (from zero), an agent and a variant. Agents differ more than their variants do.
SPREADS = ((5.0, 1.0), (1.5, 0.5), (0.6, 0.6))
# The spread of the variants' base is only a first guess, worth this many variants, and each agent's is learned.
# Some agents' variants are small edits of a prompt, and others' are different models on different tasks.
_GUESS_WEIGHT = 1
_VARIANT_LEVEL = 2
# Newton's method converges quadratically: after a step this small, the error is below what a file keeps.
_CONVERGED = 0.02
_MOST_ROUNDS = 50
# A longer step can overshoot to where the curve is flat, and not come back.
_LONGEST_STEP = 2.0

Matrix = list[list[float]]


@dataclass(frozen=True, slots=True)
class Cell:
    """Retries that were made in the same circumstances."""

    terms: tuple[float, ...]
    tries: int
    passes: int


@dataclass(slots=True)
class Group:
    """All agents, one agent or one variant. `fit` sets the weights."""

    cells: Sequence[Cell] = ()
    members: Mapping[str | None, "Group"] = field(default_factory=dict)
    weights: Weights = ()
    # How far its base weight is expected to lie from its parent's.
    base_spread: float = 1.0


@dataclass(frozen=True, slots=True)
class _Solved:
    """A group's best weights as a function of its parent's: `inverse · (linear + precisions · parent)`."""

    group: Group
    precisions: list[float]
    inverse: Matrix
    linear: list[float]
    members: list["_Solved"]


def fit(root: Group, size: int) -> None:
    groups = [(root, 0)]
    for group, level in groups:
        group.weights, group.base_spread = (0.0,) * size, SPREADS[level][0]
        groups.extend((member, level + 1) for member in group.members.values())
    for _ in range(_MOST_ROUNDS):
        solved = _eliminate(root, 0)
        targets = _back_substitute(solved, (0.0,) * size)
        step = max(abs(new - old) for node, to in targets for new, old in zip(to, node.weights, strict=True))
        share = _LONGEST_STEP / max(step, _LONGEST_STEP)
        for node, to in targets:
            node.weights = tuple(old + share * (new - old) for new, old in zip(to, node.weights, strict=True))
        if step < _CONVERGED:
            return
        for agent in solved.members:
            _learn_spread(agent)


def _learn_spread(agent: _Solved) -> None:
    """A step of expectation-maximisation: the variants' mean squared distance, with the doubt about each."""
    squares = _GUESS_WEIGHT * SPREADS[_VARIANT_LEVEL][0] ** 2 + sum(
        (variant.group.weights[0] - agent.group.weights[0]) ** 2 + variant.inverse[0][0]
        for variant in agent.members
    )
    for variant in agent.members:
        variant.group.base_spread = sqrt(squares / (_GUESS_WEIGHT + len(agent.members)))


def _eliminate(group: Group, level: int) -> _Solved:
    size = len(group.weights)
    curvature, linear = _quadratic(group.cells, group.weights)
    members = [_eliminate(member, level + 1) for member in group.members.values()]
    for member in members:
        for i, (precision, row) in enumerate(zip(member.precisions, member.inverse, strict=True)):
            linear[i] += precision * _dot(row, member.linear)
            for j in range(size):
                curvature[i][j] += precision * ((i == j) - row[j] * member.precisions[j])
    precisions = [(SPREADS[level][1] if i else group.base_spread) ** -2 for i in range(size)]
    for i, precision in enumerate(precisions):
        curvature[i][i] += precision
    return _Solved(group, precisions, _inverse(curvature), linear, members)


def _back_substitute(solved: _Solved, parent: Weights) -> list[tuple[Group, Weights]]:
    linear = [
        own + precision * weight
        for own, precision, weight in zip(solved.linear, solved.precisions, parent, strict=True)
    ]
    weights = tuple(_dot(row, linear) for row in solved.inverse)
    return [
        (solved.group, weights),
        *(node for member in solved.members for node in _back_substitute(member, weights)),
    ]


def _quadratic(cells: Sequence[Cell], weights: Weights) -> tuple[Matrix, list[float]]:
    """The log likelihood near `weights`, as `linear · w - w · curvature · w / 2`."""
    chances = [chance_of(weights, cell.terms) for cell in cells]
    variances = [cell.tries * p * (1 - p) for cell, p in zip(cells, chances, strict=True)]
    residuals = [cell.passes - cell.tries * p for cell, p in zip(cells, chances, strict=True)]
    columns = [[cell.terms[i] for cell in cells] for i in range(len(weights))]
    scaled = [list(map(mul, column, variances)) for column in columns]
    curvature = [[_dot(left, right) for right in columns] for left in scaled]
    return curvature, [
        _dot(column, residuals) + _dot(row, weights) for column, row in zip(columns, curvature, strict=True)
    ]


def _inverse(matrix: Matrix) -> Matrix:
    """Gauss-Jordan. The matrix is positive definite, so it needs no pivoting."""
    size = len(matrix)
    rows = [[*row, *(float(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    for i in range(size):
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[value - row[i] * unit for value, unit in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[size:] for row in rows]


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    total: float = sum(map(mul, left, right))
    return total

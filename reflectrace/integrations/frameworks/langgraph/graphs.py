"""What a compiled graph is made of."""

import inspect
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from reflectrace.core import signals
from reflectrace.integrations.frameworks.decorated import is_decorated

UNNAMED = "LangGraph"
_START = "__start__"


class Shape(NamedTuple):
    # For its step. A graph of one node that has no name of its own goes by the node's.
    name: str
    # One model, with or without tools. That is the writer or the judge of a loop, and seldom the loop itself.
    is_one_agent: bool
    # Nodes and tasks that need no step of ours: those with a decorator, and an entrypoint, which is the run itself.
    left_out: frozenset[str]
    # The nodes from which a conditional edge leads on.
    routing: frozenset[str] = frozenset()


_shapes: WeakKeyDictionary[Any, Shape] = WeakKeyDictionary()


def shape_of(graph: Any) -> Shape:
    if graph not in _shapes:
        _shapes[graph] = _read(graph)
    return _shapes[graph]


def _read(graph: Any) -> Shape:
    nodes = {name: node.bound for name, node in graph.nodes.items() if name != _START}
    if _START not in graph.nodes and [*nodes] == [_function(node).__name__ for node in nodes.values()]:
        tasks = [task for node in nodes.values() for task in _used_by(_function(node))]
        return Shape(graph.name, False, frozenset([*nodes, *(task.func.__name__ for task in tasks)]))
    own = [node for node in nodes.values() if not _is_a(node, "ToolNode") and not hasattr(node, "nodes")]
    made_by = (graph.config or {}).get("metadata", {}).get("ls_integration")
    is_one_agent = made_by == "langchain_create_agent" or (
        len(own) == 1 and len(nodes) == 2 and any(_is_a(node, "ToolNode") for node in nodes.values())
    )
    branches = getattr(getattr(graph, "builder", None), "branches", {})
    is_one_node = len(own) == len(nodes) == 1 and not any(branches.values())
    step_name = next(iter(nodes)) if is_one_node and graph.name == UNNAMED else graph.name
    marked = (name for name, node in nodes.items() if is_decorated(_function(node)))
    return Shape(
        step_name,
        is_one_agent or is_one_node,
        frozenset(marked),
        frozenset(name for name in branches if branches[name]),
    )


def _function(node: Any) -> Any:
    return getattr(node, "func", None) or getattr(node, "afunc", None) or type(node)


def _is_a(node: Any, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(node).__mro__)


def _used_by(entrypoint: Any) -> list[Any]:
    """The tasks that it names, and whose functions have a decorator of ours."""
    try:
        names = inspect.getclosurevars(inspect.unwrap(entrypoint))
    except (TypeError, ValueError) as error:
        signals.let_through(error)
        return []
    used = [*names.nonlocals.values(), *names.globals.values()]
    tasks = [value for value in used if type(value).__module__ == "langgraph.func"]
    return [task for task in tasks if is_decorated(getattr(task, "func", None))]

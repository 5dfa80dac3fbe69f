"""Which steps make up the loop itself, and which are only the means of another."""

from dataclasses import replace
from itertools import pairwise

from reflectrace.analysis.tree import Tree
from reflectrace.model import Step

DRAFTING = ("plan", "generate")


def loop_steps(tree: Tree) -> list[Step]:
    """By time. What happens inside a critique is the critique's, and so with a reflection or a sub-agent."""
    steps = _visible(tree, set())
    wrappers = [step for step in steps if step.kind in ("reflect", "tool") and _holds(tree, step, "generate")]
    if not wrappers:
        return steps
    # Unless the draft is written in there: the critic comes next, with no other draft in between.
    wrapping = {step.id for step in wrappers}
    deciding = [step for step in steps if step.kind in ("generate", "critique") or step.id in wrapping]
    writers = {one.name for one, then in pairwise(deciding) if one.id in wrapping and then.kind == "critique"}
    has_draft = any(step.kind == "generate" for step in steps)
    return _visible(
        tree, {s.id for s in wrappers if s.name in writers and (s.kind == "reflect" or not has_draft)}
    )


def _holds(tree: Tree, step: Step, *kinds: str) -> bool:
    return any(inner.kind in kinds for inner in tree.descendants(step))


def _visible(tree: Tree, opened: set[str]) -> list[Step]:
    found, hidden, served = set(), set(), set()
    for step in tree.order:
        parent = tree.parent(step)
        above = parent.id if parent else None
        if above in hidden:
            hidden.add(step.id)
            # A verdict given from inside a reflection or a sub-agent still is one.
            if step.role == "outcome":
                found.add(step.id)
            continue
        if step.kind != "other" or above in served:
            served.add(step.id)
        # A request is made for the step around it, and goes wherever that goes.
        if step.kind != "llm" or above not in served:
            found.add(step.id)
        if step.id not in opened and _keeps_its_steps(tree, step):
            hidden.add(step.id)
    return [step for step in tree.by_time if step.id in found]


def _keeps_its_steps(tree: Tree, step: Step) -> bool:
    if step.kind == "reflect":
        # One that calls the critic is a round of the loop.
        return not _holds(tree, step, "critique")
    if step.kind == "llm":
        return not _holds(tree, step, "tool")
    return step.kind in ("critique", "memory") or (step.kind == "tool" and _holds(tree, step, *DRAFTING))


def with_implied_drafts(steps: list[Step]) -> list[Step]:
    """Find `draft=` where nobody gave it, for loops that revise outside any generate step.

    The argument that held the first draft is the draft, if the same critic is then asked again with no new
    generate step: about something else, or about the same after a reflection or a request.
    """
    arguments: dict[str, str] = {}
    implied: set[str] = set()
    drafts: list[object] = []
    last: dict[str, Step] = {}
    revised = False
    for step in steps:
        given = step.content.get("input")
        if step.kind in DRAFTING or step.role == "attempt":
            drafts, last = [*(drafts if not last else ()), step.tagged_output], {}
        elif step.kind in ("reflect", "llm"):
            revised = True
        elif step.kind == "critique" and isinstance(given, dict) and "draft" not in step.content:
            held = [name for name, value in given.items() if value is not None and value in drafts]
            if held:
                arguments.setdefault(step.name, held[0])
            before = last.get(step.name)
            if (
                before
                and step.name in arguments
                and (not held or (revised and given == before.content["input"]))
            ):
                implied.add(step.name)
            last[step.name], revised = step, False
    return [_with_draft(step, arguments[step.name]) if step.name in implied else step for step in steps]


def _with_draft(step: Step, argument: str) -> Step:
    given = step.content.get("input")
    if step.kind != "critique" or not isinstance(given, dict) or given.get(argument) is None:
        return step
    return replace(step, content={"draft": given[argument], **step.content})

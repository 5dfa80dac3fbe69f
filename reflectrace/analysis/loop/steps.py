"""Select the steps that form the loop, leaving out those nested in a critique, reflection or sub-agent."""

from itertools import pairwise

from reflectrace.analysis.loop.arguments import draft_argument, telling_calls
from reflectrace.analysis.loop.conventions import Conventions
from reflectrace.analysis.tree import Tree
from reflectrace.core.values import Json
from reflectrace.model import Step
from reflectrace.reviews.drafts import as_draft

DRAFTING = ("plan", "generate")
# Drafts that no critic judges pile up, and advice would go through them all at every call.
_MOST_OPEN_DRAFTS = 16


def loop_steps(tree: Tree, conventions: Conventions) -> list[Step]:
    """The steps that decide where attempts start and end, in order of time."""
    steps = _visible(tree, set())
    conventions.has_own_draft |= any(step.kind == "generate" for step in steps)
    wrappers = [
        step for step in steps if step.kind in ("reflect", "tool") and _contains(tree, step, "generate")
    ]
    if not wrappers:
        return steps
    # Look inside a reflection or tool if it writes the draft, which shows in a critique coming right after it.
    wrapping = {step.id for step in wrappers}
    deciding = [step for step in steps if step.kind in ("generate", "critique") or step.id in wrapping]
    before_critique = (step for step, following in pairwise(deciding) if following.kind == "critique")
    conventions.writers |= {step.name for step in before_critique if step.id in wrapping}
    eligible = (step for step in wrappers if step.kind == "reflect" or not conventions.has_own_draft)
    return _visible(tree, {step.id for step in eligible if step.name in conventions.writers})


def _contains(tree: Tree, step: Step, *kinds: str) -> bool:
    inside = tree.descendants(step)
    return bool(inside) and any(inner.kind in kinds for inner in inside)


def _visible(tree: Tree, opened: set[str]) -> list[Step]:
    left_out, hidden, inside_marked = set(), set(), set()
    for step in tree.order:
        # A parent comes before its children, so one that is missing or closes a cycle is in neither set.
        if step.parent in hidden:
            hidden.add(step.id)
            # An outcome counts even when it is recorded inside a reflection or a sub-agent.
            if step.role != "outcome":
                left_out.add(step.id)
            continue
        # A request inside a marked step belongs to the attempt of that step, so it decides nothing itself.
        if step.kind == "llm" and step.parent in inside_marked:
            left_out.add(step.id)
        if step.id not in tree.parent_ids:
            continue
        if step.kind != "other" or step.parent in inside_marked:
            inside_marked.add(step.id)
        if step.id not in opened and _hides_descendants(tree, step):
            hidden.add(step.id)
    return [step for step in tree.by_time if step.id not in left_out]


def _hides_descendants(tree: Tree, step: Step) -> bool:
    if step.kind == "reflect":
        # A reflection that calls the critic contains a whole round of the loop.
        return not _contains(tree, step, "critique")
    if step.kind == "llm":
        return not _contains(tree, step, "tool")
    return step.kind in ("critique", "memory") or (step.kind == "tool" and _contains(tree, step, *DRAFTING))


def with_implied_drafts(steps: list[Step], conventions: Conventions) -> list[Step]:
    """Infer a critique's `draft=` argument, for loops that revise outside any generate step.

    The argument that received the first draft is taken as the draft if the same critic is called again with no
    generate step in between: with a different value, or with the same one after a reflection or a request.
    Where no work is marked, the arguments of the first critic are all that there is to go by.
    """
    conventions.marks |= {step.role or step.kind for step in steps}
    if conventions.marks.isdisjoint((*DRAFTING, "tool", "attempt")):
        return _with_drafts_of_a_lone_critic(steps, conventions)
    arguments, implied = conventions.arguments, conventions.implied
    drafting: list[Step] = []
    drafts: list[object] = []
    last: dict[str, Step] = {}
    revised = False
    at_hand = {step.id for step in steps} if conventions.open_round else ()
    for step in (*(step for step in conventions.open_round if step.id not in at_hand), *steps):
        given = step.content.get("input")
        if step.kind in DRAFTING or step.role == "attempt":
            if last:
                drafting, drafts, last = [], [], {}
            drafting.append(step)
            drafts.append(step.tagged_output)
            if _is_reduced(step):
                drafts.append(step.content.get("result"))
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
    conventions.open_round = [*drafting[-_MOST_OPEN_DRAFTS:], *last.values()]
    return [_with_draft(step, arguments[step.name]) if step.name in implied else step for step in steps]


def _with_drafts_of_a_lone_critic(steps: list[Step], conventions: Conventions) -> list[Step]:
    critiques = {step.id: step for step in (*conventions.telling_calls, *steps) if step.kind == "critique"}
    critic = next((step.name for step in critiques.values()), None)
    calls = [step for step in critiques.values() if step.name == critic]
    conventions.telling_calls = telling_calls(calls)
    conventions.names_draft |= any("draft" in step.content for step in steps)
    argument = conventions.lone_argument = None if conventions.names_draft else draft_argument(calls, steps)
    return [_with_draft(step, argument) if argument and step.name == critic else step for step in steps]


def compared_input(step: Step) -> Json:
    """The step's arguments, without the thinking and the ids that differ between two copies of one draft."""
    given = step.content.get("input")
    return {name: as_draft(value) for name, value in given.items()} if isinstance(given, dict) else given


def _is_reduced(step: Step) -> bool:
    """Whether we took the output out of the result, so that the agent passes the whole result on as its draft."""
    return "output" in step.content and as_draft(step.content.get("result")) == step.content["output"]


def _with_draft(step: Step, argument: str) -> Step:
    given = step.content.get("input")
    if step.kind != "critique" or not isinstance(given, dict) or given.get(argument) is None:
        return step
    return step.but(content={"draft": as_draft(given[argument]), **step.content})

"""Give an episode the generate, critique and reflect steps that its requests imply. What the user marked stays."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from reflectrace.analysis.loop.inference import validators
from reflectrace.analysis.loop.inference.calls import Call, Histories, Part
from reflectrace.analysis.loop.inference.chats import is_chat
from reflectrace.analysis.loop.inference.coding.rounds import with_checks
from reflectrace.analysis.loop.inference.critics import with_model_critic
from reflectrace.analysis.loop.inference.exits import with_exits
from reflectrace.analysis.loop.inference.feedback import with_code_critic
from reflectrace.analysis.loop.inference.fields import call_of_fields
from reflectrace.analysis.loop.inference.nodes import with_node_critic
from reflectrace.analysis.loop.inference.self_review import with_own_critique
from reflectrace.analysis.loop.prompts import normalized
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.values import digest, first, known, strings_in
from reflectrace.model import Step
from reflectrace.providers.messages import Message
from reflectrace.providers.registry import CONVERSATION_KEYS, reply_messages
from reflectrace.reviews.critiques import review_attributes

_REVIEW_KEYS = (attr.PASSED, attr.SCORE, attr.SCORES_PREFIX)
# The values of `attr.INFERRED_ROLE`: a step that was added, and a recorded one that had the kind `other`.
ADDED, RELABELLED = "added", "relabelled"


def as_recorded(steps: Iterable[Step]) -> list[Step]:
    """Without what `with_roles` has added, which an export also holds."""
    steps = list(steps)
    added = {step.id: step.parent for step in steps if step.attributes.get(attr.INFERRED_ROLE) == ADDED}
    return [_restored(step, added) for step in steps if step.id not in added]


def _restored(step: Step, added: dict[str, str | None]) -> Step:
    if step.parent in added:
        step = replace(step, parent=added[step.parent])
    if attr.INFERRED_ROLE not in step.attributes:
        return step
    attributes = {
        key: item
        for key, item in step.attributes.items()
        if not key.startswith((attr.INFERRED_ROLE, *_REVIEW_KEYS))
    }
    content = {key: item for key, item in step.content.items() if key not in ("output", "feedback")}
    return replace(step, kind="other", attributes=attributes, content=content)


def with_roles(steps: Iterable[Step]) -> list[Step]:
    steps = as_recorded(steps)
    marked = {step.role or step.kind for step in steps}
    if "llm" not in marked or "attempt" in marked or {"generate", "critique"} <= marked:
        return steps
    tree = Tree(steps)
    requests = list(_requests(tree))
    new = {step.id: step for step in steps}
    runs = validators.runs_in(tree, requests)
    if "critique" in marked:
        parts = _judged_drafts(tree, requests)
    else:
        parts = with_exits(tree, _parts(tree, validators.without_retries(requests, runs)))
        if runs and _shows_only_their_feedback(parts, runs, requests[-1][0]):
            parts = []
        if runs and not parts and sum(step.kind == "generate" for step in steps) < 2:
            return _with_validators(tree, validators.rounds_of_the_loop(runs, requests[-1][0]), new)
    # A handoff leads up to the draft, and leaves the step around both to it.
    taken = {part.step.id for part in parts if part.kind != "plan" or not _only_calls_tools(part.step)}
    for part in parts:
        is_free = part.after or all(outer.kind == "other" for outer in tree.ancestors(part.step))
        if part.kind not in marked and is_free:
            new |= {step.id: step for step in _steps_for(part, tree, new, taken)}
    return list(new.values())


def _shows_only_their_feedback(parts: list[Part], runs: list[validators.Run], last_request: Step) -> bool:
    """The program may itself ask again when a validator objects. The validator's steps then show the pass too."""
    rounds = validators.rounds_of_the_loop(runs, last_request)
    rejected = {one.request.id for one in rounds if one.is_rejected}
    return all(part.after and part.step.id in rejected for part in parts if part.kind == "critique") and bool(
        rejected
    )


def _with_validators(tree: Tree, rounds: list[validators.Round], new: dict[str, Step]) -> list[Step]:
    for step in validators.as_critiques(rounds):
        new[step.id] = replace(step, attributes={**step.attributes, attr.INFERRED_ROLE: RELABELLED})
    for part in validators.parts_of(rounds):
        new |= {step.id: step for step in _steps_for(part, tree, new, is_inside_its_step=True)}
    return list(new.values())


def _requests(tree: Tree) -> Iterator[tuple[Step, Call]]:
    """The requests that may be a part of the loop. One that a tool or a validator makes is its own business."""
    histories = Histories()
    for step in tree.by_time:
        if step.kind != "llm" or step.status != "ok" or not isinstance(step.content.get("input"), dict):
            continue
        if any(_is_aside(up) or attr.VALIDATOR in up.attributes for up in tree.ancestors(step)):
            continue
        # Two instrumentations may report one request, one inside the other.
        if any(inner.kind == "llm" and inner.text == step.text for inner in tree.descendants(step)):
            continue
        replies = reply_messages(step.content.get("result")) or [Message("assistant", step.text or "")]
        around = tree.parent(step)
        if (call := call_of_fields(around)) and around and step is not _last_request(tree, around):
            continue  # its reply could not be parsed
        call = call or Call(step.content["input"], replies[0], histories)
        if first(step.content["input"], *CONVERSATION_KEYS) and call.answer:
            yield step, call


def _last_request(tree: Tree, step: Step) -> Step:
    return max(
        (inner for inner in tree.descendants(step) if inner.kind == "llm"), key=lambda one: one.start_ns
    )


def _is_aside(step: Step) -> bool:
    return step.kind in ("tool", "memory") or attr.ASIDE in step.attributes


def _parts(tree: Tree, requests: list[tuple[Step, Call]]) -> list[Part]:
    rules = {key: value for root in reversed(tree.roots) for key, value in root.attributes.items()}
    pass_at, parts = rules.get(attr.PASS_AT), list[Part]()
    if len(requests) > 1:
        parts = with_checks(tree, requests) or with_own_critique(requests)
        if not parts and not is_chat(requests):
            parts = with_model_critic(requests, pass_at) or with_code_critic(requests)
    # A critic's own step says more than the feedback that it leaves in the next request.
    if all(part.after == "feedback" for part in parts if part.kind == "critique"):
        parts = with_node_critic(tree, requests, pass_at, has_feedback=bool(parts)) or parts
    if (pattern := rules.get(attr.PASS_PATTERN)) is None:
        return parts
    return [
        replace(part, review=replace(part.review, passed=bool(re.search(pattern, part.content["result"]))))
        # Feedback that is only known from the next request never holds the pass.
        if part.review
        and part.content.get("result")
        and (not part.after or attr.CHECK in (part.attributes or {}))
        else part
        for part in parts
    ]


def _judged_drafts(tree: Tree, requests: list[tuple[Step, Call]]) -> list[Part]:
    """Where only the critic is marked, a draft is the reply that it was given next."""
    parts, waiting = [], dict[str, tuple[Step, Call]]()
    by_id = {step.id: (step, call) for step, call in requests}
    for step in tree.by_time:
        if step.id in by_id and all(outer.kind == "other" for outer in tree.ancestors(step)):
            waiting[step.id] = by_id[step.id]
        elif step.kind == "critique" and "draft" not in step.content:
            given = {normalized(text): text for text in strings_in(step.content.get("input"))}
            for request, call in list(waiting.values())[-1:]:
                if draft := next((given[piece] for piece in call.pieces if piece in given), None):
                    parts.append(Part("generate", request, {"result": draft}))
            waiting = {}
    return parts


def _steps_for(
    part: Part,
    tree: Tree,
    new: dict[str, Step],
    taken: Collection[str] = (),
    *,
    is_inside_its_step: bool = False,
) -> list[Step]:
    """The step for a part, and the recorded one if that has to change. `taken` has the steps of all parts."""
    request = tree.by_id[part.step.id]
    is_node = attr.NODE in request.attributes
    outer = request if is_inside_its_step or is_node else _own_span(tree, request, taken)
    attributes = {**(review_attributes(part.review) if part.review else {}), **(part.attributes or {})}
    content = known(
        {
            **part.content,
            "feedback": part.review and (part.review.feedback or part.content.get("result") or None),
        }
    )
    if is_node or (outer is not request and not part.after and "output" not in outer.content):
        # A framework's node keeps its name and its result.
        content = {**outer.content, **content, "output": content["result"] or None}
        content["result"] = outer.content.get("result")
        attributes = {**outer.attributes, **attributes, attr.INFERRED_ROLE: RELABELLED}
        return [replace(outer, kind=part.kind, attributes=attributes, content=known(content))]
    flags = {key: True for key in (attr.UNTIMED, attr.REPLAYED) if key in request.attributes}
    if part.after and not is_inside_its_step:
        # What the user marked around the draft has to be over too.
        outer = next((step for step in tree.ancestors(request) if step.kind == "generate"), outer)
    else:
        outer = request
    end = outer.end_ns or outer.start_ns
    step = Step(
        digest(f"{part.kind} {part.after} {request.id}"),
        request.trace_id,
        outer.parent,
        request.episode_id,
        part.kind,
        part.after or part.kind,
        end if part.after else outer.start_ns,
        end,
        "ok",
        attributes={**attributes, **flags, attr.INFERRED_ROLE: ADDED},
        content=content,
    )
    return [step] if part.after else [step, replace(new[request.id], parent=step.id)]


def _own_span(tree: Tree, request: Step, taken: Collection[str]) -> Step:
    """The outermost unmarked step that holds this request and no later one, or else the request itself."""
    found = request
    for outer in tree.ancestors(request):
        if outer.kind not in ("other", "llm") or outer.role or tree.parent(outer) is None:
            break
        if any(step.id in taken and step is not request for step in tree.descendants(outer)):
            break
        inside = [step for step in tree.descendants(outer) if step.kind == "llm" and step.status == "ok"]
        others = [step for step in inside if step is not request and not tree.contains(step, request)]
        others = [step for step in others if not any(map(_is_aside, tree.ancestors(step)))]
        # The retries that a validator asked for, and its own requests, all lead up to one reply.
        validated = {step.parent for step in tree.descendants(outer) if attr.VALIDATOR in step.attributes}
        if request.parent and request.parent in validated:
            others = [step for step in others if not tree.contains(tree.by_id[request.parent], step)]
        if any(step.start_ns > request.start_ns or not _only_calls_tools(step) for step in others):
            break
        found = outer if outer.kind == "other" else found
    return found


def _only_calls_tools(request: Step) -> bool:
    return any(reply.tool_calls for reply in reply_messages(request.content.get("result")))

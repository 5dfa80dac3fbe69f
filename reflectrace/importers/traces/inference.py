"""What the rest of an episode says about a foreign step. All of it can be undone, since more spans may come."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import zip_longest

from reflectrace.analysis.loop.rereading import replies_inside
from reflectrace.analysis.totals import billed_requests
from reflectrace.analysis.tree import Tree
from reflectrace.capture import settings
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, first, is_digest, known
from reflectrace.importers.conventions.table import ALL
from reflectrace.importers.steps.requests import has_tokens, take_usage
from reflectrace.integrations.mapping import KindMapping
from reflectrace.model import Kind, Step
from reflectrace.providers.registry import prompt_messages
from reflectrace.recorded.tasks import task_digest
from reflectrace.reviews import READER_VERSION
from reflectrace.reviews.drafts import guessed_output, last_text, state_in

# As listed in `attr.INFERRED`. A step loses the kind `llm` under the second name, and gains it under the third.
_ROLE, _KIND, _BILLED, _CONTENT = "role", "kind", "billed", "content."
_USAGE_NAMES = (
    *(attr.REQUEST_MODEL, attr.COST, attr.INPUT_TOKENS, attr.OUTPUT_TOKENS),
    *(attr.CACHE_READ_TOKENS, attr.CACHE_WRITE_TOKENS, attr.REASONING_TOKENS),
)
# Requests with equal tokens are compared with this many of those that started just before.
_NEIGHBOURS = 64


def without_inferred(step: Step) -> Step:
    """The step without all that was inferred for it."""
    listed = step.attributes.get(attr.INFERRED)
    inferred = {attr.INFERRED, *map(str, listed if isinstance(listed, list) else ())}
    return replace(
        step,
        kind="llm" if _KIND in inferred else "other" if _BILLED in inferred else step.kind,
        role=None if _ROLE in inferred else step.role,
        attributes={
            key: value
            for key, value in step.attributes.items()
            if key not in inferred - {_ROLE, _KIND, _BILLED}
        },
        content={key: value for key, value in step.content.items() if _CONTENT + key not in inferred},
    )


def completed(steps: list[Step], foreign: Container[str], mapping: KindMapping) -> list[Step]:
    """The foreign ones among the steps of one episode, or of one trace outside any."""
    tree = Tree(steps)
    kinds: dict[str, Kind] = dict.fromkeys(
        (*_duplicate_requests(tree, foreign), *_zero_token_duplicates(tree)), "other"
    )
    kinds |= dict.fromkeys(_totals_without_requests(tree), "llm")
    head = _head(tree, foreign)
    return [
        _complete(tree, step, mapping, kinds.get(step.id, step.kind), is_head=step is head)
        for step in tree.by_time
        if step.id in foreign
    ]


def _head(tree: Tree, foreign: Container[str]) -> Step | None:
    """The step that has the episode's agent and task."""
    if any(step.role == "episode" and step.id not in foreign for step in tree.order):
        return None
    roots = sorted(tree.roots, key=lambda root: root.parent is not None)
    return next((root for root in roots if root.id in foreign and root.episode_id), None)


def _complete(tree: Tree, step: Step, mapping: KindMapping, kind: Kind, *, is_head: bool) -> Step:
    attributes: dict[str, Json] = {}
    content: dict[str, Json] = {}
    result = step.content.get("result")
    if step.kind == "llm":
        attributes, content = _from_outer_request(tree, step)
    elif step.kind == "critique":
        if result is None and (replies := replies_inside(tree, step)) and not is_digest(replies[-1]):
            attributes, content = mapping.review(replies[-1], None, step.attributes)
            content["output"] = replies[-1]
    elif step.kind in ("plan", "generate", "reflect"):
        given, replies = step.content.get("input"), replies_inside(tree, step)
        content["output"] = guessed_output(result, given, replies, is_draft=step.kind == "generate")
        attributes[attr.OUTPUT_READER] = READER_VERSION
    elif is_head and result is not None:
        content["output"] = _returned(tree, step)
    counts_as_request = kind == "llm" and step.kind != "llm"
    if counts_as_request:
        attributes |= take_usage(dict(step.attributes), step.start_ns, settings.current().prices)
    if is_head:
        attributes |= _labels(tree, step)
        # These are not listed as inferred, so they stay when more of the trace comes without the options.
        step = replace(step, attributes={**step.attributes, **mapping.pass_rules})
    # One of several orphans is not the whole episode, and a step of the loop keeps its own role.
    is_whole = (
        is_head and (step.parent is None or len(tree.roots) == 1) and step.kind in ("other", "llm", "tool")
    )
    attributes = {key: value for key, value in known(attributes).items() if key not in step.attributes}
    content = {key: value for key, value in known(content).items() if key not in step.content}
    changed = {
        _ROLE: is_whole and step.role is None,
        _KIND: step.kind == "llm" and kind != "llm",
        _BILLED: counts_as_request,
    }
    inferred = [
        *(name for name in changed if changed[name]),
        *attributes,
        *(_CONTENT + key for key in content),
    ]
    if not inferred:
        return step
    return replace(
        step,
        kind=kind,
        role="episode" if is_whole else step.role,
        attributes={**step.attributes, **attributes, attr.INFERRED: inferred},
        content={**step.content, **content},
    )


def _returned(tree: Tree, head: Step) -> str | None:
    """A graph returns its whole state, and its last message may be the critic's."""
    drafts = [
        text
        for step in tree.by_time
        if step.kind == "generate"
        for result in [step.content.get("result")]
        if (
            text := guessed_output(
                result, step.content.get("input"), replies_inside(tree, step), is_draft=True
            )
            or step.text
        )
    ]
    return guessed_output(head.content["result"], head.content.get("input"), drafts, is_draft=True)


def _tokens(step: Step) -> tuple[Json, Json]:
    return step.attributes.get(attr.INPUT_TOKENS), step.attributes.get(attr.OUTPUT_TOKENS)


def _from_outer_request(tree: Tree, step: Step) -> tuple[dict[str, Json], dict[str, Json]]:
    """Of nested spans for one call the innermost is counted, and may be the one that says least."""
    outer = tree.parent(step)
    if outer is None or outer.kind != "llm":
        return {}, {}
    if _tokens(outer) != _tokens(step) and not _lacks_counts(tree, step, outer):
        return {}, {}
    attributes = {key: outer.attributes.get(key) for key in _USAGE_NAMES}
    return attributes, {key: outer.content.get(key) for key in ("input", "result", "output")}


def _lacks_counts(tree: Tree, inner: Step, outer: Step) -> bool:
    """It is the one request inside, and lacks counts that the outer has: a client may miss those of a stream."""
    agrees = all(own in (None, theirs) for own, theirs in zip(_tokens(inner), _tokens(outer), strict=True))
    return agrees and sum(step.kind == "llm" for step in tree.descendants(outer)) == 1


def _zero_token_duplicates(tree: Tree) -> Iterator[str]:
    """Requests that give 0 for counts which they do not know, inside a span of the same call that does."""
    for step in tree.order:
        outer = tree.parent(step) if step.kind == "llm" and _tokens(step) == (0, 0) else None
        if outer and outer.kind == "llm" and any(_tokens(outer)):
            yield step.id


def _totals_without_requests(tree: Tree) -> list[str]:
    """Where no request has a span, as with a hosted agent, the innermost spans with tokens are all there is."""
    if any(step.kind == "llm" for step in tree.order):
        return []
    stating = [step for step in tree.order if step.kind == "other" and has_tokens(dict(step.attributes))]
    # In this order, a step's descendants come right after it.
    pairs = zip_longest(stating, stating[1:])
    return [step.id for step, following in pairs if not (following and tree.contains(step, following))]


def _labels(tree: Tree, head: Step) -> dict[str, Json]:
    def stated(*keys: str) -> Json:
        found = (first(dict(step.attributes), *keys) for step in tree.order)
        return next((value for value in found if value and isinstance(value, str)), None)

    service = str(head.attributes.get(attr.SERVICE) or "unknown_service")
    version = first(first(head.content.get("extra"), "resource"), "service.version")
    return {
        attr.AGENT: stated(*ALL.agent_names, *ALL.workflow_names)
        or (head.name if service.startswith("unknown_service") else service),
        attr.VARIANT: stated(attr.VARIANT) or (None if version is None else str(version)),
        attr.TASK: stated(attr.TASK) or next(filter(None, _tasks(tree, head)), head.name),
    }


def _tasks(tree: Tree, head: Step) -> Iterator[str | None]:
    """The input of the outermost step that has one or, for a request, what the user said last."""
    for step in (head, *tree.by_time):
        given = step.content.get("input")
        if step.kind == "llm":
            asked = [message.text for message in prompt_messages(given) if message.role == "user"]
            yield task_digest({"input": asked[-1:]})
        elif step.kind != "tool":
            given = state_in(given)
            yield task_digest({"input": last_text(given) or given})


def _duplicate_requests(tree: Tree, foreign: Container[str]) -> Iterator[str]:
    """Requests that another instrumentation reports too, on a span that is not inside theirs."""
    alike = defaultdict(list)
    for request in billed_requests(tree):
        if _tokens(request)[0]:
            alike[_tokens(request)].append(request)
    for requests in alike.values():
        # Each call that has been seen, as the spans that report it.
        calls: list[list[Step]] = []
        for request in sorted(requests, key=lambda step: (step.start_ns, -(step.end_ns or 0), step.id)):
            same = (
                call for call in calls[-_NEIGHBOURS:] if all(_is_same_call(seen, request) for seen in call)
            )
            if call := next(same, None):
                call.append(request)
            else:
                calls.append([request])
        for call in calls:
            # Ours if there is one, and else the outermost, which is the one that lies inside the loop's steps.
            kept = next((step for step in call if step.id not in foreign), call[0])
            for duplicate in (step for step in call if step is not kept):
                around = (
                    up for up in tree.ancestors(duplicate) if up.kind == "llm" and not tree.contains(up, kept)
                )
                yield from (step.id for step in (duplicate, *around) if _tokens(step) == _tokens(kept))


def _is_same_call(outer: Step, inner: Step) -> bool:
    """One instrumentation reports a call once, so its equal spans are calls that ran side by side."""
    if outer.attributes.get(attr.SOURCE) == inner.attributes.get(attr.SOURCE):
        return False
    ids = [step.attributes.get(attr.RESPONSE_ID) for step in (outer, inner)]
    return bool(ids[0] == ids[1] if all(ids) else (inner.end_ns or 0) <= (outer.end_ns or 0))

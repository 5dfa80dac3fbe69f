"""Add up tokens, cost and time, counting each model request once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import takewhile
from math import fsum

from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.model import Kind, Step, Usage
from reflectrace.providers.api import FOLLOW_UP

_NOTHING = Usage()
_FREE = Usage(input_tokens=0, output_tokens=0, cost_usd=0.0)
# A request counts towards the outermost of these around it, so a draft written inside a critique is critique.
_OUTERMOST_WINS = ("critique", "reflect", "memory", "tool")

# How the errors of httpx, botocore and aiohttp start when nothing was sent. A lost connection may have been billed.
_NEVER_CONNECTED = (
    "ConnectError",
    "ConnectTimeout",
    "ConnectionRefused",
    "EndpointConnection",
    "ClientConnector",
    "ConnectionTimeout",
)


def billed_requests(tree: Tree) -> list[Step]:
    """The requests that may have cost something. Of a request reported on nested spans, the innermost."""
    return [
        step
        for step in tree.order
        if step.kind == "llm"
        and is_billed(step)
        and not any(_is_same_request(tree, step, inner) for inner in tree.descendants(step))
    ]


def is_billed(request: Step) -> bool:
    return not _refused(request) and not _is_free_follow_up(request)


def _is_free_follow_up(request: Step) -> bool:
    """A poll of a background response. Its tokens are on the request that started it, if that was recorded."""
    return request.attributes.get(attr.OPERATION) == FOLLOW_UP and request.usage.tokens is None


def _is_same_request(tree: Tree, outer: Step, inner: Step) -> bool:
    """Whether `inner` reports the same request again. One made by a tool that ran inside `outer` is separate."""
    if inner.kind != "llm" or inner.usage == _NOTHING:
        return False
    between = takewhile(lambda step: step.id != outer.id, tree.ancestors(inner))
    return all(step.kind != "tool" for step in between)


def _refused(request: Step) -> bool:
    """Whether the server refused the request or never got it. A timeout may still have been billed."""
    error = request.attributes.get(attr.ERROR_TYPE, "")
    return bool(request.attributes.get(attr.HTTP_STATUS, 0) >= 300 or error.startswith(_NEVER_CONNECTED))


def total(requests: Iterable[Step]) -> Usage:
    if not (requests := list(requests)):
        return _NOTHING
    usages = [request.usage for request in requests if attr.REPLAYED not in request.attributes]
    if not usages:
        return _FREE
    if len(usages) == 1:
        (only,) = usages
        if (
            only.input_tokens is not None
            and only.output_tokens is not None
            and type(only.cost_usd) is not int
        ):
            return only
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    known = [count is not None for usage in usages for count in (usage.input_tokens, usage.output_tokens)]
    return Usage(
        _sum([usage.input_tokens for usage in usages]),
        _sum([usage.output_tokens for usage in usages]),
        _sum([usage.cache_read_tokens for usage in usages]),
        _sum([usage.cache_write_tokens for usage in usages]),
        _sum([usage.reasoning_tokens for usage in usages]),
        fsum(costs) if costs else None,
        tokens_partial=any(known) and not all(known),
        cost_partial=0 < len(costs) < len(usages) or any(usage.cost_partial for usage in usages),
    )


def _sum(counts: Sequence[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def purpose(tree: Tree, request: Step) -> Kind:
    """The kind of step that a request was made for; `llm` when it stands alone."""
    alone: Kind = "llm"
    return reduce(purpose_inside, reversed([step.kind for step in tree.ancestors(request)]), alone)


def purpose_inside(outside: Kind, kind: Kind) -> Kind:
    """The purpose of what is inside a step of this kind, given the purpose of what is just outside it."""
    if outside in _OUTERMOST_WINS:
        return outside
    takes_over = kind in _OUTERMOST_WINS or kind == "plan" or (kind == "generate" and outside != "plan")
    return kind if takes_over else outside


def total_by_kind(tree: Tree, requests: Iterable[Step]) -> dict[Kind, Usage]:
    groups: defaultdict[Kind, list[Step]] = defaultdict(list)
    for request in requests:
        groups[purpose(tree, request)].append(request)
    return {kind: total(group) for kind, group in groups.items()}


def busy_seconds(steps: Iterable[Step]) -> float | None:
    """The time in which at least one of the steps ran, so overlaps and the gaps of a series do not count."""
    timed = [
        (step.start_ns, step.end_ns)
        for step in steps
        if step.end_ns is not None and attr.UNTIMED not in step.attributes
    ]
    timed.sort()
    busy = reached = 0
    for start, end in timed:
        if end > reached:
            if end > start:
                busy += end - (start if start > reached else reached)
            reached = end
    return busy / 1e9 if timed else None

"""All that can be said of a span without seeing the rest of its trace."""

from dataclasses import asdict, replace
from typing import cast

from reflectrace.core import attributes as attr
from reflectrace.core.numbers import count, number
from reflectrace.core.values import Json, digest, first, known, structured
from reflectrace.importers.conventions import conversation
from reflectrace.importers.conventions.conversation import Attributes
from reflectrace.importers.conventions.kinds import MEMORY_OPERATIONS, stated_kind
from reflectrace.importers.conventions.mapping import EPISODE, KindMapping
from reflectrace.importers.conventions.requests import take_request
from reflectrace.journal import records
from reflectrace.model import Kind, Step
from reflectrace.providers.prices import PriceTable
from reflectrace.recorded.lessons import lessons_in
from reflectrace.recorded.snapshot import Snapshots
from reflectrace.spans.span import Event, Span

_INPUTS = (
    *(attr.TOOL_ARGUMENTS, "gcp.vertex.agent.tool_call_args", "ai.toolCall.args", "gen_ai.tool.args"),
    *(attr.INPUT, attr.INPUT_VALUE, "traceloop.entity.input", attr.INPUT_MESSAGES, "ai.prompt"),
)
_OUTPUTS = (
    *(attr.TOOL_RESULT, "gcp.vertex.agent.tool_response", "ai.toolCall.result", "gen_ai.output"),
    *(attr.OUTPUT, attr.OUTPUT_VALUE, "traceloop.entity.output", attr.OUTPUT_MESSAGES, "ai.response.text"),
)
_TOOL_NAMES = (attr.TOOL_NAME, "tool.name", "ai.toolCall.name", "traceloop.entity.name")
# Of our own names, an agent in another language may set these by hand.
_BY_HAND = (
    attr.TASK,
    attr.MAX_ATTEMPTS,
    attr.COST,
    attr.LABEL_PREFIX,
    attr.INPUT,
    attr.OUTPUT,
    "reflectrace.review.",
)
_ANY_SPAN = records.span_record(Step("1" * 16, "1" * 32, None, None, "other", "", 0), {})


def foreign_steps(span: Span, mapping: KindMapping, prices: PriceTable, snapshots: Snapshots) -> list[Step]:
    """One step, or two where the user maps a request to a kind: only a request has tokens and a prompt."""
    given = conversation.with_event_attributes(known(dict(span.attributes)), span.events)
    stated, rule = stated_kind(given, span.events), mapping.rule_for(span.name)
    if rule is None:
        return [_step(span, given, stated, mapping, prices, snapshots)]
    kind = cast(Kind, "other" if rule.kind == EPISODE else rule.kind)
    inside = []
    if stated == "llm" and rule.kind != "other":
        around = digest(f"around {span.id}")
        inside.append(_step(replace(span, parent=around), given, stated, mapping, prices, snapshots))
        span, given = replace(span, id=around, events=(), links=()), {}
    step = _step(span, given, kind, mapping, prices, snapshots)
    if rule.kind == EPISODE:
        step = replace(step, role="episode", episode_id=digest(f"{span.trace_id}/{span.id}", 16))
    return [step, *inside]


def _step(
    span: Span, given: Attributes, kind: Kind, mapping: KindMapping, prices: PriceTable, snapshots: Snapshots
) -> Step:
    aside = {
        key: given[key] for key in given if key.startswith("reflectrace.") and not key.startswith(_BY_HAND)
    }
    attributes = {key: value for key, value in given.items() if key not in aside}
    content = take_request(span, attributes, prices) if kind == "llm" else _take_ends(attributes, span.events)
    content |= _failure(span, attributes)
    if kind == "memory" and (operation := MEMORY_OPERATIONS.get(str(attributes.get(attr.OPERATION)))):
        attributes[attr.MEMORY_OPERATION] = operation
        content["lessons"] = lessons_in(content["result" if operation == "read" else "input"])
    content["feedback"] = attributes.pop(attr.FEEDBACK, None)
    resource = dict(span.resource)
    attributes |= {attr.SOURCE: span.scope or "unknown", attr.SERVICE: resource.pop(attr.SERVICE, None)}
    attributes = _storable(snapshots.take(known(attributes)), aside)
    read = (attr.EXCEPTION_EVENT,) if span.error is not None else ()
    events = [
        one
        for one in span.events
        if one.name not in read and not (kind == "llm" and conversation.is_message_event(one))
    ]
    extra = {
        "resource": resource,
        "events": [{"name": one.name, "attributes": dict(one.attributes)} for one in events],
        "links": [asdict(link) for link in span.links],
        "attributes": aside,
    }
    content["extra"] = {key: value for key, value in extra.items() if value} or None
    content = {key: snapshots.take(value) for key, value in known(content).items()}
    if kind == "critique" and "result" in content:
        review, words = mapping.review(content["result"], content.get("input"), given)
        attributes, content = review | attributes, words | content
    name = first(attributes, *_TOOL_NAMES) if kind == "tool" else None
    return Step(
        id=span.id,
        trace_id=span.trace_id,
        parent=span.parent,
        episode_id=None,
        kind=kind,
        name=snapshots.text(str(name or span.name), 1000),
        start_ns=span.start_ns,
        end_ns=max(span.start_ns, span.end_ns),
        status="ok" if span.error is None else "error",
        attributes=attributes,
        content=content,
    )


def _take_ends(attributes: Attributes, events: tuple[Event, ...]) -> dict[str, Json]:
    ends = {}
    for name, keys, media_type in (
        ("input", _INPUTS, attr.INPUT_TYPE),
        ("result", _OUTPUTS, attr.OUTPUT_TYPE),
    ):
        home = next((key for key in keys if key in attributes), "")
        ends[name] = structured(attributes.pop(home)) if home else None
        attributes.pop(media_type, None)
    judged = next((event.attributes for event in events if event.name == attr.EVALUATION_EVENT), None)
    if ends["result"] is None and judged:
        said = {
            "verdict": attr.EVALUATION_LABEL,
            "score": attr.EVALUATION_SCORE,
            "feedback": attr.EXPLANATION,
        }
        ends["result"] = known({name: judged.get(key) for name, key in said.items()})
    return ends


def _failure(span: Span, attributes: Attributes) -> dict[str, Json]:
    if span.error is None:
        return {}
    said = {
        k: v
        for event in span.events
        if event.name == attr.EXCEPTION_EVENT
        for k, v in event.attributes.items()
    }
    attributes[attr.ERROR_TYPE] = attributes.get(attr.ERROR_TYPE) or said.get(attr.EXCEPTION_TYPE)
    message = said.get(attr.EXCEPTION_MESSAGE) or span.error or None
    return {"error": message, "traceback": said.get(attr.EXCEPTION_TRACEBACK)}


def _storable(attributes: Attributes, aside: Attributes) -> Attributes:
    """The store knows the types of some names. A value that cannot be given that type goes `aside`."""
    if _fits(attributes):
        return attributes
    fitting = {}
    for key, value in attributes.items():
        if _fits({key: value}):
            fitting[key] = value
            continue
        truth = {"true": True, "false": False}.get(str(value).lower())
        forms = (count(value) if count(value) == number(value) else None, number(value), truth, str(value))
        if (typed := next((form for form in forms if _fits({key: form})), None)) is None:
            aside[key] = value
        else:
            fitting[key] = typed
    return fitting


def _fits(attributes: Attributes) -> bool:
    try:
        records.checked({**_ANY_SPAN, "attributes": attributes})
    except records.MalformedError:
        return False
    return True

"""A span of another instrumentation as a step, as far as that can be told without the rest of its trace."""

from dataclasses import asdict, replace
from typing import cast

from reflectrace.core import attributes as attr
from reflectrace.core.numbers import count, number
from reflectrace.core.values import Json, digest, first, known, structured
from reflectrace.importers.conventions import by_hand, genai
from reflectrace.importers.conventions.table import ALL
from reflectrace.importers.steps import conversation
from reflectrace.importers.steps.conversation import Attributes
from reflectrace.importers.steps.requests import has_tokens, take_request
from reflectrace.integrations.mapping import EPISODE, KindMapping
from reflectrace.journal import records
from reflectrace.model import Kind, Step
from reflectrace.providers.prices import PriceTable
from reflectrace.recorded.lessons import lessons_in
from reflectrace.recorded.snapshot import Snapshots
from reflectrace.spans.span import Event, Span

_INPUTS = (*ALL.tool_arguments, *ALL.inputs, *ALL.fallback_inputs)
_OUTPUTS = (*ALL.tool_results, *ALL.outputs, *ALL.fallback_outputs)
_LONGEST_NAME = 1000
_ANY_SPAN = records.span_record(Step("1" * 16, "1" * 32, None, None, "other", "", 0), {})


def foreign_steps(span: Span, mapping: KindMapping, prices: PriceTable, snapshots: Snapshots) -> list[Step]:
    """One step, or two where the user maps a request to a kind: only a request has tokens and a prompt."""
    given = conversation.with_event_attributes(known(dict(span.attributes)), span.events)
    stated, rule = _stated_kind(given, span.events), mapping.rule_for(span.name)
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


def _stated_kind(attributes: Attributes, events: tuple[Event, ...]) -> Kind:
    def has(names: tuple[str, ...]) -> bool:
        return any(name in attributes for name in names)

    for name, kind_of in (*ALL.span_kinds, *ALL.operations):
        if (value := attributes.get(name)) and (kind := kind_of(str(value).lower())):
            return kind
    if has(ALL.tool_markers):
        return "tool"
    has_model = has((*ALL.request_models, *ALL.response_models))
    # A prompt alone shows a request, unless the span fills in a template or calls itself something else.
    only_builds_prompt = has((*ALL.template_markers, *dict(ALL.span_kinds))) and not has_model
    names = ALL.replies if only_builds_prompt else (*ALL.prompts, *ALL.replies)
    has_messages = conversation.has_messages(attributes, names) or any(
        map(conversation.is_message_event, events)
    )
    # A framework's own operations, such as a turn of its loop, repeat the messages of the requests in them.
    has_messages = has_messages and attr.OPERATION not in attributes
    if has_messages or (has_model and has(ALL.providers)) or has(ALL.request_markers):
        return "llm"
    return "llm" if has_tokens(attributes) and not has(ALL.agent_names) else "other"


def _step(
    span: Span, given: Attributes, kind: Kind, mapping: KindMapping, prices: PriceTable, snapshots: Snapshots
) -> Step:
    aside = {
        key: given[key]
        for key in given
        if key.startswith("reflectrace.") and not key.startswith(by_hand.ALLOWED)
    }
    attributes = {key: value for key, value in given.items() if key not in aside}
    content = (
        take_request(span, attributes, prices)
        if kind == "llm"
        else _take_input_and_result(attributes, span.events)
    )
    content |= _failure(span, attributes)
    if kind == "memory" and (operation := genai.MEMORY_OPERATIONS.get(str(attributes.get(attr.OPERATION)))):
        attributes[attr.MEMORY_OPERATION] = operation
        content["lessons"] = lessons_in(content["result" if operation == "read" else "input"])
    content["feedback"] = attributes.pop(attr.FEEDBACK, None)
    resource = dict(span.resource)
    source = span.scope[:_LONGEST_NAME] if span.scope else "unknown"
    attributes |= {attr.SOURCE: source, attr.SERVICE: resource.pop(attr.SERVICE, None)}
    attributes = _storable(snapshots.take(known(attributes)), aside)
    read = (attr.EXCEPTION_EVENT,) if span.error is not None else ()
    events = [
        event
        for event in span.events
        if event.name not in read and not (kind == "llm" and conversation.is_message_event(event))
    ]
    extra = {
        "resource": resource,
        "events": [{"name": event.name, "attributes": dict(event.attributes)} for event in events],
        "links": [asdict(link) for link in span.links],
        "attributes": aside,
    }
    content["extra"] = {key: value for key, value in extra.items() if value} or None
    content = {key: snapshots.take(value) for key, value in known(content).items()}
    if kind == "critique" and "result" in content:
        review, words = mapping.review(content["result"], content.get("input"), given)
        attributes, content = review | attributes, words | content
    name = first(attributes, *ALL.tool_names) if kind == "tool" else None
    return Step(
        id=span.id,
        trace_id=span.trace_id,
        parent=span.parent,
        episode_id=None,
        kind=kind,
        name=snapshots.text(str(name or span.name), _LONGEST_NAME),
        start_ns=span.start_ns,
        end_ns=max(span.start_ns, span.end_ns),
        status="ok" if span.error is None else "error",
        attributes=attributes,
        content=content,
    )


def _take_input_and_result(attributes: Attributes, events: tuple[Event, ...]) -> dict[str, Json]:
    ends = {}
    for name, keys, media_type in (
        ("input", _INPUTS, attr.INPUT_TYPE),
        ("result", _OUTPUTS, attr.OUTPUT_TYPE),
    ):
        found = next((key for key in keys if key in attributes), "")
        ends[name] = structured(attributes.pop(found)) if found else None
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
    exceptions = (event for event in span.events if event.name == attr.EXCEPTION_EVENT)
    said = {key: value for event in exceptions for key, value in event.attributes.items()}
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

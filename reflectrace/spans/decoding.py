"""Read one of our own spans back into its step, also after a backend has made every value a string."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args

import orjson

from reflectrace.core import attributes as attr
from reflectrace.core.numbers import count
from reflectrace.core.values import Json
from reflectrace.model import Kind, Role, Status, Step
from reflectrace.spans.attributes import text_keys
from reflectrace.spans.round_trip import LOST, SpanTexts
from reflectrace.spans.span import Span

# Jaeger's format has these fields of a span among its tags, so an attribute cannot have one of their names.
JAEGER_TAGS = (
    *("error", "span.kind", "otel.status_code", "otel.status_description", "internal.span.format"),
    *("otel.scope.name", "otel.scope.version", "otel.library.name", "otel.library.version"),
)
_ADDED = {
    *JAEGER_TAGS,
    *(attr.KIND, attr.ROLE, attr.NAME, attr.ATTEMPT, attr.STATUS, attr.UNENDED, attr.NANOSECONDS),
    *(attr.OPENINFERENCE_KIND, attr.OPENINFERENCE_COST, attr.TOOL_NAME),
    *(attr.INPUT, attr.INPUT_VALUE, attr.INPUT_TYPE, attr.INPUT_MESSAGES, attr.TOOL_ARGUMENTS),
    *(attr.OUTPUT, attr.OUTPUT_VALUE, attr.OUTPUT_TYPE, attr.OUTPUT_MESSAGES, attr.TOOL_RESULT),
    *(attr.FEEDBACK, attr.EXACT_CONTENT, attr.EXACT_ATTRIBUTES),
}
_FLAGS = (attr.OF_RESULT, attr.IN_PROMPT, attr.UNTIMED, attr.ABANDONED, attr.NO_CONTENT, attr.ADVISED_STOP)
_TYPES: dict[str, type] = {
    **dict.fromkeys(
        (
            *_FLAGS,
            attr.PASSED,
            attr.CORRECT,
            attr.WAS_CUT,
            attr.REPLAYED,
            attr.AWAITED,
            attr.OUTPUT_PICKED,
            attr.COST_PARTIAL,
        ),
        bool,
    ),
    **dict.fromkeys((*attr.TOKENS, attr.MAX_ATTEMPTS, attr.HTTP_STATUS, attr.RETRY), int),
    **dict.fromkeys((attr.OUTPUT_READER, attr.REVIEW_READER), int),
    **dict.fromkeys((attr.SCORE, attr.PASS_AT, attr.COST, attr.TIME_TO_FIRST_CHUNK), float),
    attr.FINISH_REASONS: list,
}


def is_ours(span: Span) -> bool:
    """Whether reflectrace made the span. Users may set our kind on other spans by hand, but not our name."""
    return span.attributes.get(attr.KIND) in get_args(Kind) and attr.NAME in span.attributes


def step_of(span: Span) -> Step:
    """For a span that `is_ours`. It is outside input: mask the step, and check it, before it is stored."""
    get, shown = span.attributes.get, texts_on(span)
    early, late = _nanoseconds(get(attr.NANOSECONDS))
    status: Status = "ok" if span.error is None else "error"
    attributes = uncorrected_attributes(span.attributes)
    return Step(
        id=span.id,
        trace_id=span.trace_id,
        parent=span.parent,
        episode_id=get(attr.EPISODE_ID),
        kind=span.attributes[attr.KIND],
        name=str(get(attr.NAME, span.name)),
        start_ns=span.start_ns + early,
        end_ns=None if attr.UNENDED in span.attributes else span.end_ns + late,
        status=span.attributes[attr.STATUS] if get(attr.STATUS) in get_args(Status) else status,
        role=get(attr.ROLE) if get(attr.ROLE) in get_args(Role) else None,
        attributes=shown.corrected(attributes, get(attr.EXACT_ATTRIBUTES)),
        content=shown.corrected(uncorrected_content(span, shown), get(attr.EXACT_CONTENT)),
        attempt=count(get(attr.ATTEMPT)),
    )


def texts_on(span: Span) -> SpanTexts:
    get = span.attributes.get
    given, got = text_keys(span.attributes[attr.KIND], (attr.INPUT_VALUE, attr.OUTPUT_VALUE))
    said = {key: value for event in span.events for key, value in event.attributes.items()}
    texts = {
        "input": get(given, get(attr.INPUT)),
        "output": get(got, get(attr.OUTPUT)),
        "feedback": said.get(attr.EXPLANATION, get(attr.FEEDBACK)),
        "error": said.get(attr.EXCEPTION_MESSAGE),
        "traceback": said.get(attr.EXCEPTION_TRACEBACK),
    }
    return SpanTexts({name: text for name, text in texts.items() if isinstance(text, str)})


def uncorrected_content(span: Span, shown: SpanTexts) -> dict[str, Json]:
    """The content as it is when the span has no corrections."""
    content: dict[str, Json] = {
        name: shown.texts[name] for name in ("feedback", "error", "traceback") if name in shown.texts
    }
    if span.attributes[attr.KIND] == "llm":
        prompt, reply = shown.look_up("input.chat"), shown.look_up("output/0/parts/0/content")
        ends = {"input": LOST if prompt is LOST else {"messages": prompt}, "output": reply}
    else:
        ends = {"input": shown.look_up("input"), "result": shown.look_up("output")}
    return content | {key: value for key, value in ends.items() if value is not LOST}


def is_added(key: str) -> bool:
    """Whether the name is one that the encoder adds to a step's own attributes."""
    return key in _ADDED or key.startswith(attr.EPISODE_PREFIX)


def uncorrected_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The step's attributes as they are when the span has no corrections."""
    return {
        key: _typed(key, value)
        for key, value in attributes.items()
        if not is_added(key) and (key != attr.OPERATION or attributes[attr.KIND] == "llm")
    }


def _typed(key: str, value: Json) -> Json:
    wanted = float if key.startswith(attr.SCORES_PREFIX) else _TYPES.get(key)
    read = value
    if wanted is not None and isinstance(value, str):
        with suppress(orjson.JSONDecodeError):
            read = orjson.loads(value)
    if wanted is float and type(read) is int:
        return float(value)
    return read if type(read) is wanted else value


def _nanoseconds(spelled: object) -> tuple[int, int]:
    early, _, late = str(spelled).partition(",")
    return (count(early) or 0) % 1000, (count(late) or 0) % 1000

"""A step that has been a span is the same step."""

import json
from dataclasses import asdict, replace

import orjson
from hypothesis import example, given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from reflectrace.analysis.episode import analyse
from reflectrace.core import attributes as attr
from reflectrace.core.values import hidden
from reflectrace.importers.plain_log import episode_steps
from reflectrace.model import Step
from reflectrace.recorded.snapshot import Snapshots
from reflectrace.spans.attributes import span_attributes, span_name
from reflectrace.spans.decoding import is_ours, step_of
from reflectrace.spans.encoding import episode_spans, step_span
from reflectrace.spans.round_trip import LOST
from reflectrace.spans.span import Span
from tests.exporters.backends import from_json, json_request, protobuf_request, spans_in

LONG = 'A text long enough to be referred to, with "quotes", a / and a ~1'
TRICKY = [LONG, "", "42", "null", '"x"', "[1, 2]", '{"a":1}', '{"$rt": "none"}', "1e999", hidden("x"), LOST]
texts = st.sampled_from(TRICKY) | st.text(max_size=8)
keys = st.sampled_from(["a/b", "~0", "$rt", "$rt.type", "0", "", "role", "content", "parts"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts | st.binary(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=5,
).map(lambda value: Snapshots().take(value))
parts = st.lists(
    st.fixed_dictionaries({"type": st.sampled_from(["text", "image"]), "text": texts}), max_size=2
)
messages = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "tool"]), "content": st.none() | texts | parts},
    optional={"tool_calls": st.just([{"id": "c", "function": {"name": "f", "arguments": LONG}}])},
)
contents = st.fixed_dictionaries(
    {},
    optional={
        "input": values | st.fixed_dictionaries({"model": texts, "messages": st.lists(messages, max_size=3)}),
        "result": values | messages.map(lambda message: {"choices": [{"message": message}]}),
        **dict.fromkeys(("output", "feedback", "draft", "lessons", "error", "traceback", "extra"), values),
    },
)
scores = st.floats(-1e9, 1e9) | st.integers(0, 10)
foreign_names = [
    attr.OPERATION,
    attr.INPUT_VALUE,
    attr.TOOL_NAME,
    attr.OPENINFERENCE_KIND,
    attr.UNENDED,
    "their.own",
]
attributes = st.builds(
    dict.__or__,
    st.dictionaries(
        st.sampled_from(foreign_names), values.filter(lambda value: value is not None), max_size=2
    ),
    st.fixed_dictionaries(
        {},
        optional={
            **dict.fromkeys((attr.PASSED, attr.CORRECT), st.booleans()),
            **dict.fromkeys((attr.SCORE, attr.COST, f"{attr.SCORES_PREFIX}style"), scores),
            **dict.fromkeys((attr.TASK, attr.ERROR_TYPE), texts),
            attr.INPUT_TOKENS: st.integers(0, 2**39),
            attr.FINISH_REASONS: st.lists(texts, max_size=2),
            "their.huge": st.just(2**63),
        },
    ),
)
steps = st.builds(
    Step,
    id=st.just("1" * 16),
    trace_id=st.just("2" * 32),
    parent=st.sampled_from([None, "3" * 16]),
    episode_id=st.sampled_from([None, "4" * 32]),
    kind=st.sampled_from(["llm", "llm", "critique", "tool", "generate", "memory", "other"]),
    name=texts,
    start_ns=st.integers(0, 2**62),
    end_ns=st.none() | st.integers(0, 2**62),
    status=st.sampled_from(["ok", "error", "running", "interrupted"]),
    role=st.sampled_from([None, "episode", "attempt", "outcome"]),
    attributes=attributes,
    content=contents,
    attempt=st.none() | st.integers(1, 9),
)
attempts = st.fixed_dictionaries(
    {"output": st.sampled_from(["one draft", "another draft", LONG])},
    optional={
        "passed": st.booleans(),
        "correct": st.booleans(),
        "score": st.integers(0, 3),
        "feedback": texts,
        "reflection": st.just(LONG),
        "lessons": st.just([LONG]),
    },
)


def exactly(step):
    """Python takes 1, 1.0 and True for equal, and ignores the order of a dict."""
    spelled = {
        name: {k: orjson.dumps(v) for k, v in getattr(step, name).items()}
        for name in ("attributes", "content")
    }
    return asdict(step) | spelled


def over_protobuf(span):
    request = protobuf_request([span])
    return spans_in(ExportTraceServiceRequest.FromString(request))[0]


def over_json(span):
    return spans_in(from_json(json_request([span])))[0]


def as_strings(span):
    """As the collector writes attributes to ClickHouse: 1.0 becomes 1, and a list becomes JSON."""

    def spelled(value):
        return (
            value if isinstance(value, str) else json.dumps(value, separators=(",", ":")).removesuffix(".0")
        )

    return replace(span, attributes={key: spelled(value) for key, value in span.attributes.items()})


@settings(max_examples=150)
@given(steps)
@example(Step("1" * 16, "2" * 32, None, None, "generate", "", 0, 0, "ok", content={"result": None}))
def test_any_step_comes_back_exactly_by_every_road(step):
    span = step_span(step)
    assert over_protobuf(span) == over_json(span) == span
    for arrived in (span, as_strings(span)):
        assert is_ours(arrived)
        assert exactly(step_of(arrived)) == exactly(step)


@settings(max_examples=40)
@given(st.lists(attempts, max_size=5))
def test_an_episode_has_the_same_verdict_and_lineage_afterwards(tries):
    episode = analyse("e" * 32, episode_steps({"agent": "a", "attempts": tries}, "e" * 32, 1))
    assert analyse(episode.id, [step_of(over_json(span)) for span in episode_spans(episode)]) == episode


def test_a_recorded_episode_comes_back_whole(poet):
    back = analyse(poet.id, [step_of(over_protobuf(span)) for span in episode_spans(poet)])
    assert back == poet
    assert list(map(exactly, back.steps)) == list(map(exactly, poet.steps))


def test_a_text_is_on_its_span_once():
    said = [f"{position} {LONG} " * 20 for position in range(30)]
    history = [{"role": "user", "content": text} for text in said]
    reply = {"choices": [{"message": {"role": "assistant", "content": LONG * 9}}]}
    blocks = [{"role": "user", "content": [{"type": "text", "text": text}]} for text in said]
    for kind, content in (
        ("llm", {"input": {"model": "m", "messages": history}, "result": reply, "output": LONG * 9}),
        ("llm", {"input": {"model": "m", "messages": blocks}}),
        ("tool", {"input": Snapshots().take({"texts": tuple(said)})}),
    ):
        span = step_span(Step("1" * 16, "2" * 32, None, None, kind, "n", 1, 2, "ok", content=content))
        assert len(span.attributes[attr.EXACT_CONTENT]) < sum(map(len, said)) / 10
        assert LONG[:30] not in span.attributes[attr.EXACT_CONTENT]


def test_plain_steps_need_no_corrections(poet):
    corrected = {span.name for span in episode_spans(poet) if attr.EXACT_CONTENT in span.attributes}
    assert not corrected & {"generate write", "reflect diagnose"}
    assert not any(attr.EXACT_ATTRIBUTES in span.attributes for span in episode_spans(poet))


def test_a_span_that_a_collector_has_damaged_is_still_a_step(poet):
    request = next(step for step in poet.steps if step.kind == "llm")
    span = step_span(request)
    without_prompt = {key: value for key, value in span.attributes.items() if key != attr.INPUT_MESSAGES}
    assert step_of(replace(span, attributes=without_prompt)).input["messages"] == LOST
    truncated = {**span.attributes, attr.EXACT_CONTENT: span.attributes[attr.EXACT_CONTENT][:50]}
    read = step_of(replace(span, attributes=truncated))
    assert (read.input["messages"], read.text) == (request.input["messages"], request.text)


def test_spans_of_the_applications_own_provider_are_read_too(poet):
    for step in poet.steps:
        shared = span_attributes(step, content=True)
        span = Span(
            id=step.id, trace_id=step.trace_id, name=span_name(step), start_ns=1, end_ns=2, attributes=shared
        )
        read = step_of(span)
        assert (read.kind, read.name, read.output, read.attributes) == (
            step.kind,
            step.name,
            step.output,
            step.attributes,
        )

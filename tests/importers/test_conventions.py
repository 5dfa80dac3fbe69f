"""Each convention's spans as steps."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflectrace.analysis.episode import analyse
from reflectrace.importers.traces.assign import assign
from reflectrace.importers.traces.convert import Converter
from reflectrace.integrations.mapping import read_mapping
from reflectrace.providers.messages import Message, ToolCall
from reflectrace.providers.registry import prompt_messages, reply_messages
from reflectrace.spans.span import Event
from tests.importers.traces import LOOP, START, TRACE, chat, loop, span

CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"at": 1}'}}
CHAT = [
    {"role": "system", "content": "Be brief"},
    {"role": "user", "content": "Where?"},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "content": "Paris", "tool_call_id": "c1"},
]
PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": "Where?"}]},
    {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": "look", "arguments": {"at": 1}}],
    },
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "Paris"}]},
]
GEMINI = [
    {"role": "user", "parts": [{"text": "Where?"}]},
    {"role": "model", "parts": [{"function_call": {"id": "c1", "name": "look", "args": {"at": 1}}}]},
    {"role": "user", "parts": [{"function_response": {"id": "c1", "name": "look", "response": "Paris"}}]},
]
REPLY = {"role": "assistant", "content": "In Paris"}
USAGE = {
    "gen_ai.request.model": "gpt-4o-mini",
    "gen_ai.usage.input_tokens": 1000,
    "gen_ai.usage.output_tokens": "100",
}
NEW = {
    "gen_ai.system_instructions": [{"type": "text", "content": "Be brief"}],
    "gen_ai.input.messages": PARTS,
    "gen_ai.output.messages": [
        {
            "role": "assistant",
            "parts": [{"type": "reasoning", "content": "Hm"}, {"type": "text", "content": "In Paris"}],
        }
    ],
}
SECRET = "sk-" + "a1B2" * 8


def flat(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, item in items for key, leaf in flat(f"{prefix}.{name}", item).items()}


def as_json(attributes):
    return {key: json.dumps(value) for key, value in attributes.items()}


CONVENTIONS = {
    "genai": ({**USAGE, "gen_ai.operation.name": "chat", **as_json(NEW)}, ()),
    "genai, structured, in an event": (USAGE, [Event("gen_ai.client.inference.operation.details", NEW)]),
    "genai, an event a message": (
        USAGE,
        [
            *(Event(f"gen_ai.{one['role']}.message", as_json({"gen_ai.event.content": one})) for one in CHAT),
            Event("gen_ai.choice", {"index": 0, "message": json.dumps(REPLY)}),
        ],
    ),
    "genai, the first events": (
        USAGE,
        [
            Event("gen_ai.content.prompt", as_json({"gen_ai.prompt": CHAT})),
            Event("gen_ai.content.completion", {"gen_ai.completion": "In Paris"}),
        ],
    ),
    "openllmetry": (
        {
            **chat("", "In Paris", (1000, 100)),
            **flat(
                "gen_ai.prompt",
                [*CHAT[:2], {"role": "assistant", "tool_calls": [{"id": "c1", **CALL["function"]}]}, CHAT[3]],
            ),
            "gen_ai.prompt.1.content": json.dumps([{"type": "text", "text": "Where?"}]),
        },
        (),
    ),
    "openinference": (
        {
            "openinference.span.kind": "LLM",
            "llm.model_name": "gpt-4o-mini",
            **flat("llm.token_count", {"prompt": 1000, "completion": 100}),
            **flat("llm.input_messages.0.message", CHAT[0]),
            **flat(
                "llm.input_messages.1.message.contents.0.message_content", {"type": "text", "text": "Where?"}
            ),
            **flat(
                "llm.input_messages.2.message", {"role": "assistant", "tool_calls": [{"tool_call": CALL}]}
            ),
            **flat("llm.input_messages.10.message", CHAT[3]),
            **flat("llm.output_messages.0.message", REPLY),
        },
        (),
    ),
    "logfire": (
        USAGE
        | as_json(
            {
                "events": [
                    *({"event.name": f"gen_ai.{said['role']}.message", **said} for said in CHAT),
                    {"event.name": "gen_ai.choice", "message": REPLY},
                ]
            }
        ),
        (),
    ),
    "bodies": (
        USAGE
        | as_json({"input.value": {"messages": CHAT}, "output.value": {"choices": [{"message": REPLY}]}}),
        (),
    ),
    "adk": (
        {"gen_ai.system": "gcp.vertex.agent", "gen_ai.request.model": "openai/gpt-4o-mini"}
        | as_json(
            {
                "gcp.vertex.agent.llm_request": {
                    "config": {"system_instruction": "Be brief"},
                    "contents": GEMINI,
                },
                "gcp.vertex.agent.llm_response": {
                    "content": {"role": "model", "parts": [{"text": "In Paris"}]},
                    "usage_metadata": {"prompt_token_count": 1000, "candidates_token_count": 100},
                },
            }
        ),
        (),
    ),
    "vercel": (
        {
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.model.id": "gpt-4o-mini",
            **flat("ai.usage", {"promptTokens": 1000, "completionTokens": 100}),
            "ai.prompt.messages": json.dumps(CHAT),
            "ai.response.text": "In Paris",
        },
        (),
    ),
}


def read(*spans, kinds=(), passes=None, pass_at=None):
    mapping = read_mapping(kinds, passes, pass_at)
    converter = Converter(mapping)
    new_steps = [new for one in spans for new in converter.convert(one)]
    return analyse(TRACE, assign(TRACE, new_steps, [], mapping, final=True).to_write)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_a_request_has_its_messages_tokens_and_cost(convention):
    attributes, events = CONVENTIONS[convention]
    episode = read(span(1, "call", attributes={**attributes, "their.own": [1, 2]}, events=tuple(events)))
    [step] = episode.steps
    assert prompt_messages(step.input) == [
        Message("system", "Be brief"),
        Message("user", "Where?"),
        Message("assistant", "", (ToolCall("c1", "look", '{"at": 1}'),)),
        Message("tool", "Paris", answers="c1"),
    ]
    assert (reply_messages(step.content["result"]), step.text) == (
        [Message("assistant", "In Paris")],
        "In Paris",
    )
    assert (episode.input_tokens, episode.output_tokens, episode.cost_usd) == (
        1000,
        100,
        pytest.approx(0.00021),
    )
    assert (episode.task, step.attributes["their.own"]) == ("Where?", [1, 2])
    assert "events" in attributes or "Be brief" not in json.dumps(step.attributes)


@pytest.mark.parametrize(
    "stated",
    [
        flat(
            "gen_ai.usage",
            {"cache_read.input_tokens": 1, "cache_creation.input_tokens": 2, "reasoning.output_tokens": 3},
        ),
        flat(
            "llm.token_count",
            {"prompt_details": {"cache_read": 1, "cache_write": 2}, "completion_details.reasoning": 3},
        ),
        flat(
            "llm.usage",
            {"cache_read_input_tokens": 1, "cache_creation_input_tokens": 2, "reasoning_tokens": 3},
        ),
        flat("ai.usage", {"cachedInputTokens": 1, "cache_write_input_tokens": 2, "reasoningTokens": 3}),
    ],
)
def test_cached_and_reasoning_tokens_are_read(stated):
    usage = read(span(1, "call", attributes=USAGE | stated)).usage
    assert (usage.cache_read_tokens, usage.cache_write_tokens, usage.reasoning_tokens) == (1, 2, 3)


@pytest.mark.parametrize(
    "stated",
    [
        *(
            {name: 0.75}
            for name in ("reflectrace.cost_usd", "llm.cost.total", "gen_ai.usage.cost", "operation.cost")
        ),
        {"gen_ai.usage.input_cost": 0.5, "gen_ai.usage.output_cost": 0.25},
    ],
)
def test_a_stated_cost_wins_over_the_price(stated):
    assert read(span(1, "call", attributes=USAGE | stated)).cost_usd == 0.75


@pytest.mark.parametrize(
    ("stated", "arguments", "result"),
    [
        ({"gen_ai.tool.name": "look"}, "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
        ({"gen_ai.tool.name": "look"}, "gen_ai.tool.args", "gen_ai.output"),
        ({"openinference.span.kind": "TOOL", "tool.name": "look"}, "input.value", "output.value"),
        (
            {"traceloop.span.kind": "tool", "traceloop.entity.name": "look"},
            "traceloop.entity.input",
            "traceloop.entity.output",
        ),
        (
            {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "look"},
            "ai.toolCall.args",
            "ai.toolCall.result",
        ),
        ({"tool.name": "look"}, "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"),
        ({"reflectrace.kind": "tool", "tool.name": "look"}, "reflectrace.input", "reflectrace.output"),
    ],
)
def test_a_tool_has_its_name_arguments_and_result(stated, arguments, result):
    [step] = read(span(1, "call", attributes={**stated, arguments: '{"at": 1}', result: "Paris"})).steps
    assert (step.kind, step.name, step.input, step.output) == ("tool", "look", {"at": 1}, "Paris")


def test_a_search_of_the_memory_gives_its_lessons():
    search = {"gen_ai.operation.name": "search_memory", "output.value": '["Check the map"]'}
    [step] = read(span(1, "recall", attributes=search)).steps
    assert (step.kind, step.content["lessons"]) == ("memory", ["Check the map"])


def test_a_request_is_priced_on_its_own_day():
    # o3 became five times cheaper on 2025-06-10.
    request = span(1, "call", attributes={**USAGE, "gen_ai.request.model": "o3"})
    earlier = replace(request, start_ns=START - 30 * 86_400 * 10**9)
    assert read(earlier).cost_usd == pytest.approx(5 * read(request).cost_usd)


REPLIED = flat("llm.output_messages.0.message", REPLY)


@pytest.mark.parametrize(
    ("stated", "factor"),
    [
        ({"openai.response.service_tier": "flex"}, 0.5),
        ({"gen_ai.openai.request.service_tier": "priority"}, 2),
        ({"openai.request.service_tier": "priority", "openai.response.service_tier": "default"}, 1),
        (as_json({"llm.invocation_parameters": {"service_tier": "flex"}}), 0.5),
        (as_json({"output.value": {"choices": [{"message": REPLY}], "service_tier": "priority"}}), 2),
        (as_json({"output.value": {"generations": [], "llm_output": {"service_tier": "flex"}}}), 0.5),
        (as_json({"ai.response.providerMetadata": {"openai": {"serviceTier": "flex"}}}), 0.5),
        (
            as_json(
                {"gcp.vertex.agent.llm_response": {"usage_metadata": {"traffic_type": "ON_DEMAND_FLEX"}}}
            ),
            0.5,
        ),
        (as_json({"request_data": {"service_tier": "flex"}}), 0.5),
    ],
)
def test_the_price_follows_the_service_tier(stated, factor):
    request = span(1, "call", attributes={**USAGE, "gen_ai.request.model": "gpt-5", **REPLIED, **stated})
    later = replace(request, start_ns=1_796_083_200 * 10**9)  # 2026-12-01, when the tiers had prices
    assert read(later).cost_usd == pytest.approx(factor * (1000 * 1.25 + 100 * 10) / 1e6)


HOURLY = {"usage": {"cache_creation": {"ephemeral_1h_input_tokens": 600}}}
WRITTEN = {"gen_ai.usage.cache_creation.input_tokens": 800}


@pytest.mark.parametrize(
    "stated",
    [
        WRITTEN | flat("gen_ai", HOURLY),
        WRITTEN | as_json({"output.value": HOURLY}),
        WRITTEN | as_json({"output.value": {"llm_output": HOURLY}}),
        WRITTEN | as_json({"response_data": HOURLY}),
        as_json({"ai.response.providerMetadata": {"anthropic": {**HOURLY, "cacheCreationInputTokens": 800}}}),
    ],
)
def test_writes_to_the_one_hour_cache_cost_more(stated):
    episode = read(
        span(
            1, "call", attributes={**USAGE, "gen_ai.request.model": "claude-sonnet-4-0", **REPLIED, **stated}
        )
    )
    assert episode.cost_usd == pytest.approx((200 * 3 + 200 * 3.75 + 600 * 6 + 100 * 15) / 1e6)


def test_input_tokens_include_the_cache():
    episode = read(span(1, "call", attributes={**USAGE, "gen_ai.usage.cache_read_input_tokens": 5000}))
    assert (episode.input_tokens, episode.usage.cache_read_tokens) == (6000, 5000)


def test_each_call_is_counted_once():
    episode = read(
        span(1, "agent", None, (0, 9), {**USAGE, "gen_ai.operation.name": "invoke_agent"}),
        span(2, "nested", 1, (0, 2), chat("a", "b")),
        span(3, "inside it", 2, (0, 2), {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}),
        span(4, "by the framework", 1, (3, 6), chat("a", "b"), scope="langchain"),
        span(5, "its twin, side by side", 1, (3, 6), chat("a", "b"), scope="langchain"),
        span(6, "by the client", 1, (4, 5), chat("a", "b"), scope="openai"),
    )
    assert (episode.input_tokens, episode.span_count, episode.usage.cost_partial) == (300, 6, False)


@pytest.mark.parametrize("inner", [{}, {"output_tokens": 10}, {"input_tokens": 0, "output_tokens": 0}])
def test_an_inner_span_that_lacks_the_tokens_does_not_hide_them(inner):
    client = {"gen_ai.operation.name": "chat", **flat("gen_ai.usage", inner)}
    usage = read(
        span(1, "framework", attributes=chat("a", "b")), span(2, "client", 1, attributes=client)
    ).usage
    assert (usage.tokens, usage.tokens_partial, usage.cost_usd) == (110, False, pytest.approx(0.000021))


def test_an_agents_tokens_count_where_no_request_has_a_span():
    hosted = {**USAGE, "gen_ai.operation.name": "invoke_agent", "output.value": "In Paris"}
    team = {"openinference.span.kind": "AGENT", "llm.token_count.prompt": 2000}
    episode = read(
        span(1, "team", attributes=team),
        span(2, "a", 1, attributes=hosted),
        span(3, "b", 1, attributes=hosted),
    )
    assert (episode.input_tokens, episode.cost_usd) == (2000, pytest.approx(0.00042))
    assert episode.steps[1].text == "In Paris"


def test_a_frameworks_own_operation_is_no_request_though_it_has_messages():
    turn = {"gen_ai.operation.name": "execute_event_loop_cycle", **as_json(NEW)}
    episode = read(span(1, "turn", attributes=turn), span(2, "call", 1, attributes=chat("a", "b")))
    assert [step.kind for step in episode.steps] == ["other", "llm"]


@pytest.mark.parametrize(
    ("stated", "kind"),
    [
        ({"openinference.span.kind": "PROMPT"}, "other"),
        ({"openinference.span.kind": "UNKNOWN"}, "other"),
        ({"llm.prompt_template.template": "Write about {topic}"}, "other"),
        ({"llm.prompt_template.template": "Write about {topic}", "llm.model_name": "o3"}, "llm"),
        ({"openinference.span.kind": "UNKNOWN", "llm.output_messages.0.message.content": "Wet"}, "llm"),
        ({"openinference.span.kind": "UNKNOWN", "llm.token_count.prompt": 5}, "llm"),
        ({}, "llm"),
    ],
)
def test_a_span_that_only_builds_a_prompt_is_no_request(stated, kind):
    prompt = span(2, "template", 1, attributes={**flat("llm.input_messages.0.message", CHAT[1]), **stated})
    episode = read(span(1, "chain"), prompt, span(3, "call", 1, (1, 2), chat("Where?", "Paris")))
    assert [step.kind for step in episode.steps] == ["other", kind, "llm"]
    assert episode.usage.tokens_partial == (kind == "llm")


@pytest.mark.parametrize("home", ["gen_ai.completion", "output.value"])
@pytest.mark.parametrize(
    "reply", ['["a", "b"]', '[{"n": 1}, {"n": 2}]', '{"role": "admin"}', '{"content": {"a": 1}}']
)
def test_a_reply_in_json_is_not_taken_for_messages(home, reply):
    assert read(span(1, "call", attributes={**USAGE, home: reply})).steps[0].text == reply


@pytest.mark.parametrize("prompt", [{"gen_ai.prompt.0.user": "Where?"}, {"llm.prompts": '["Where?"]'}])
def test_the_prompt_of_a_text_completion(prompt):
    assert read(span(1, "call", attributes=USAGE | prompt)).task == "Where?"


def test_messages_that_python_printed_give_their_text():
    def node(number, name, text):
        printed = f"content={text!r} additional_kwargs={{}} id='run-{number}'"
        return span(number, name, 1, (number, number + 1), as_json({"output.value": {"messages": [printed]}}))

    draft, notes = 'It\'s "flat"\nand short', "Needs a walrus"
    nodes = (node(2, "write", draft), node(3, "review", notes), node(4, "write", draft))
    episode = read(span(1, "graph", at=(0, 9)), *nodes, kinds=LOOP[1::2])
    assert [(one.output, one.feedback) for one in episode.attempts] == [(draft, notes), (draft, None)]


@pytest.mark.parametrize(
    ("earlier", "said", "pattern", "passed"),
    [
        ({}, {"notes": "Far too short"}, "APPROVED", False),
        ({}, {"notes": "APPROVED"}, "^APPROVED$", True),
        ({"grade": "APPROVED"}, {"notes": "Better still"}, "APPROVED", True),
        ({"messages": [{"role": "ai", "content": "I got APPROVED"}]}, {"notes": "No"}, "APPROVED", False),
    ],
)
def test_a_pass_is_not_looked_for_in_the_state_that_a_critic_only_hands_on(earlier, said, pattern, passed):
    state = {"task": "Write until you are APPROVED", "draft": "I was APPROVED at last", **earlier}
    critic = span(2, "review", 1, attributes=as_json({"input.value": state, "output.value": state | said}))
    [attempt] = read(span(1, "run"), critic, kinds=["critique=review"], passes=pattern).attempts
    assert attempt.passed is passed


def test_tools_errors_and_what_else_a_span_has():
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "look",
        "gen_ai.tool.call.arguments": '{"at": 1}',
    }
    events = (
        Event("exception", {"exception.type": "KeyError", "exception.message": "at"}),
        Event("note", {"a": 1}),
    )
    odd = {
        "http.response.status_code": "404",
        "gen_ai.usage.input_tokens": "many",
        "reflectrace.rerun": "fork",
    }
    episode = read(
        span(
            1, "execute_tool look", None, (0, 1), tool | odd, error="", events=events, resource={"host": "h"}
        )
    )
    [step] = episode.steps
    assert (step.kind, step.name, step.input, step.error) == ("tool", "look", {"at": 1}, "KeyError: at")
    assert (step.attributes["http.response.status_code"], episode.rerun) == (404, None)
    assert step.content["extra"] == {
        "resource": {"host": "h"},
        "events": [{"name": "note", "attributes": {"a": 1}}],
        "attributes": {"gen_ai.usage.input_tokens": "many", "reflectrace.rerun": "fork"},
    }


@pytest.mark.parametrize("ours", [{}, {"reflectrace.kind": "llm", "reflectrace.name": SECRET}])
def test_credentials_are_masked_everywhere(ours, monkeypatch):
    monkeypatch.setenv("REFLECTRACE_REDACT", "email")
    attributes = {
        **chat(SECRET, "a@example.org"),
        "db.password": "hunter",
        "list": [SECRET],
        SECRET: 1,
        **ours,
    }
    said = {"a": SECRET}
    episode = read(
        span(1, SECRET, None, (0, 1), attributes, error=SECRET, events=(Event("e", said),), resource=said)
    )
    assert not [text for text in (SECRET, "hunter", "example.org") if text in repr((episode, episode.steps))]


@pytest.mark.parametrize(
    ("returned", "options", "review"),
    [
        ("Score: 8/10", {"pass_at": 9}, (False, 8)),
        ('{"passed": true, "feedback": "fine", "rounds": 2}', {}, (True, None)),
        ('{"messages": [{"role": "user", "content": "VERDICT: FAIL"}], "rounds": 2}', {}, (False, None)),
        ('{"notes": "Ship it"}', {"passes": "^Ship"}, (True, None)),
        ('{"grade": "funny", "why": "puns"}', {"passes": '"grade": "funny"'}, (True, None)),
        ("PASS", {"passes": "^Ship"}, (False, None)),
    ],
)
def test_a_critics_output_is_read(returned, options, review):
    critic = span(2, "Review", 1, attributes={"output.value": returned})
    [attempt] = read(span(1, "run"), critic, kinds=["critique=review*"], **options).attempts
    assert (attempt.passed, attempt.score) == review


def test_a_request_that_is_given_a_kind_keeps_its_tokens():
    spans = [
        span(2, "write", 1, (0, 1), chat("Go", "A draft")),
        span(3, "review", 1, (1, 2), chat("Judge", "PASS")),
    ]
    episode = read(span(1, "run", at=(0, 2)), *spans, kinds=["generate=write", "critique=review"])
    assert (episode.verdict, episode.attempts[0].output) == ("first_try", "A draft")
    assert {kind: usage.tokens for kind, usage in episode.usage_by_kind.items()} == {
        "generate": 110,
        "critique": 110,
    }


def test_no_text_is_kept_where_that_is_asked_for(monkeypatch):
    monkeypatch.setenv("REFLECTRACE_CONTENT", "0")
    episode = read(*loop(), kinds=LOOP[1::2], passes="PASS")
    assert (episode.input_tokens, episode.results) == (400, (None, None))
    assert not [word for word in ("walrus", "please") if word in repr((episode, episode.steps))]


WORDS = """role content parts type text message messages tool_calls function id lc kwargs data update outputs choices
    function_call tool_call human contents config usage_metadata""".split()
words = st.sampled_from(WORDS)
shapes = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)
NAMES = sorted(
    {key for attributes, _ in CONVENTIONS.values() for key in attributes} | {"error.type", "events"}
)


@settings(max_examples=100)
@given(
    st.dictionaries(st.sampled_from(NAMES), shapes | shapes.map(json.dumps), max_size=4),
    st.sampled_from(["generate", "critique", "episode", "other"]),
    shapes,
)
def test_no_value_of_a_known_attribute_loses_its_span(attributes, kind, output):
    events = (Event("gen_ai.choice", {"message": output}),)
    request = span(2, "call", 1, attributes={**attributes, "reflectrace.kind": "llm"}, events=events)
    ends = {"input.value": output, "output.value": output}
    assert read(span(1, "node", attributes=ends), request, kinds=[f"{kind}=node"]).span_count == 2

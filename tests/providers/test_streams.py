import gc
import threading

import anthropic
import openai
import pytest

import reflectrace as rt
from reflectrace.providers.registry import reply_messages
from tests.support.model_server import Reply, chunk

CHAT = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "hello"}], "stream": True}
ABANDONED = "reflectrace.stream.abandoned"


def usage(output):
    return {"prompt_tokens": 7, "completion_tokens": output}


def test_chunks_reach_the_caller_before_the_rest_is_sent(client, server, last):
    gate = threading.Event()
    server.will_say(Reply("one two three", gate=gate))
    with rt.episode():
        stream = client.chat.completions.create(**CHAT, timeout=10)
        assert [next(stream).choices[0].delta.content for _ in range(2)] == ["", "one "]
        assert last().steps[1].status == "running"
        gate.set()
        assert "".join(part.choices[0].delta.content or "" for part in stream) == "two three"
    request = last().steps[1]
    assert (request.output, ABANDONED in request.attributes) == ("one two three", False)
    assert 0 < request.attributes["gen_ai.response.time_to_first_chunk"] < request.duration_s


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([chunk({"content": "a"}), chunk({}, "stop")], (None, None)),
        ([chunk({"content": "a"}, usage=usage(2)), chunk({}, "stop", usage=None)], (7, 2)),
        (
            [
                chunk({"content": "a"}, usage=usage(1)),
                chunk({}, "stop", usage=usage(2)),
                chunk(usage=usage(2)),
            ],
            (7, 2),
        ),
    ],
    ids=["absent", "early", "cumulative"],
)
def test_usage_in_any_chunk(events, expected, client, server, last):
    server.will_say(Reply(events=events))
    rt.episode(lambda: list(client.chat.completions.create(**CHAT)))()
    episode = last()
    assert (episode.input_tokens, episode.output_tokens) == expected
    assert (episode.cost_usd is None) == (expected[0] is None)


def test_tool_calls_are_put_together(client, server, last):
    def call(index, **function):
        return chunk(
            {
                "tool_calls": [
                    {"index": index, "id": function.get("name") and f"c{index}", "function": function}
                ]
            }
        )

    parts = [
        call(0, name="add", arguments=""),
        call(1, name="neg", arguments="{"),
        call(0, arguments='{"a":'),
        call(0, arguments="1}"),
        call(1, arguments="}"),
    ]
    server.will_say(Reply(events=[*parts, chunk({}, "tool_calls")]))
    rt.episode(lambda: list(client.chat.completions.create(**CHAT)))()
    [message] = reply_messages(last().steps[1].content["result"])
    assert [(one.id, one.name, one.arguments) for one in message.tool_calls] == [
        ("c0", "add", '{"a":1}'),
        ("c1", "neg", "{}"),
    ]


def test_anthropic_tool_input_is_put_together(server, last):
    message = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "content": [],
        "usage": {"input_tokens": 5, "output_tokens": 1},
    }
    deltas = [{"type": "input_json_delta", "partial_json": part} for part in ('{"a"', ": 1}")]
    events = [
        {"type": "message_start", "message": message},
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "tool_use", "id": "t", "name": "add", "input": {}},
        },
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 9}},
    ]
    server.will_say(Reply(events=events))
    rt.episode(lambda: list(anthropic.Anthropic().messages.create(**CHAT, max_tokens=9)))()
    assert (last().steps[1].output, last().output_tokens) == ('add({"a": 1})', 9)


@pytest.mark.parametrize("gzip", [False, True])
@pytest.mark.parametrize("how", ["closed", "dropped", "kept"])
def test_an_abandoned_stream_still_ends(how, gzip, client, server, last):
    gate = threading.Event()
    server.will_say(Reply("one two three", gate=gate, gzip=gzip))
    with rt.episode():
        stream = client.chat.completions.create(**CHAT)
        next(stream), next(stream)
        if how == "closed":
            stream.close()
        elif how == "dropped":
            del stream
            gc.collect()
    request = last().steps[1]
    gate.set()
    assert (request.status, request.output, request.attributes[ABANDONED]) == ("ok", "one ", True)
    assert request.usage.tokens is None


def test_a_stream_that_is_handed_out_of_the_episode_is_recorded_whole(client, server, last):
    server.will_say("one two three")
    stream = rt.episode(
        rt.generate(lambda: client.chat.completions.create(**CHAT, stream_options={"include_usage": True}))
    )()
    list(stream)
    episode = last()
    assert (episode.attempts[0].output, episode.input_tokens) == ("one two three", 100)
    assert ABANDONED not in episode.steps[2].attributes


def test_a_generator_that_relays_chunks_has_the_reply_as_its_output(client, server, last):
    server.will_say("one two three")
    with rt.episode():
        list(rt.generate(lambda: (yield from client.chat.completions.create(**CHAT)))())
    assert last().attempts[0].output == "one two three"


def test_a_broken_stream_raises_as_before_and_keeps_what_came(client, server, last):
    def read():
        server.will_say(Reply("one two three", breaks=True))
        with pytest.raises(Exception, match=r"(?i)connection") as raised:
            list(client.chat.completions.create(**CHAT))
        return raised.type

    assert read() is rt.episode(read)()
    request = last().steps[1]
    assert (request.status, request.output) == ("error", "one ")


def test_an_error_event(client, server, last):
    server.will_say(Reply(events=[chunk({"content": "a"}), {"error": {"message": "overloaded"}}]))
    with rt.episode(), pytest.raises(openai.APIError):
        list(client.chat.completions.create(**CHAT))
    assert last().steps[1].error == "APIError: overloaded"

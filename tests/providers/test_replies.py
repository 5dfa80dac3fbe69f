"""Replies that are easy to understand by halves: lists of parts, items of unknown types, and broken bodies."""

from contextlib import suppress

import anthropic
import pytest

import reflectrace as rt
from reflectrace.providers.registry import reply_text
from tests.support.model_server import Reply, ask, chunk

CHAT = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Judge."}]}
THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "APPROVED, or is it?"}]}


def text(words):
    return {"type": "text", "text": words}


def response(*output, **more):
    usage = {"input_tokens": 10, "output_tokens": 90}
    return {
        "id": "resp_7",
        "object": "response",
        "model": "gpt-5",
        "output": list(output),
        "usage": usage,
        **more,
    }


def said(words):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": words}]}


def judged(asking):
    with rt.episode():
        rt.generate(lambda: "A draft.")()
        with rt.critique(), suppress(ValueError):
            asking()
    with rt.open_store() as store:
        episode = store.episode("last")
    return episode.attempts[0], episode.steps[-1]


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
@pytest.mark.parametrize(
    "pieces",
    [
        [[THOUGHT], [THOUGHT], [text("NOT ")], [text("APPROVED")]],
        [[THOUGHT, text("NOT")], " APPRO", "VED"],
        ["", "NOT ", [text("APPROVED")], []],
    ],
)
def test_a_stream_of_lists_of_parts(pieces, client, server):
    server.will_say(Reply(events=[*(chunk({"content": piece}) for piece in pieces), chunk({}, "stop")]))
    attempt, request = judged(lambda: list(client.chat.completions.create(**CHAT, stream=True)))
    assert (attempt.passed, request.output) == (False, "NOT APPROVED")


ITEMS = {
    "custom": lambda code, n: {"type": "custom_tool_call", "call_id": f"c{n}", "name": "run", "input": code},
    "shell": lambda code, n: {
        "type": "shell_call",
        "id": f"s{n}",
        "call_id": f"c{n}",
        "action": {"commands": [code]},
    },
    "patch": lambda code, n: {"type": "apply_patch_call", "call_id": f"c{n}", "operation": {"diff": code}},
    "unheard of": lambda code, n: {"type": "sketch", "id": f"s{n}", "status": str(n), "lines": [code]},
}


@pytest.mark.parametrize("preamble", [[], [said("Let me try again.")]])
@pytest.mark.parametrize("item", ITEMS.values(), ids=ITEMS)
def test_items_are_compared_by_content_without_ids(item, preamble, client, server, last):
    def verdict(programs):
        with rt.episode():
            for number, code in enumerate(programs):
                server.will_say(Reply(body=response(*preamble, item(code, number))))
                with rt.generate():
                    client.responses.create(model="gpt-5", input="Go.")
                rt.review(passed=False)
        return last().verdict

    assert verdict(["return a + b", "return a * b", "return a - b"]) == "churning"
    assert verdict(["return a + b"] * 3) == "stalled"


def test_a_custom_tool_call_of_a_chat_completion():
    call = {"id": "c", "type": "custom", "custom": {"name": "run", "input": "print(1)"}}
    assert (
        reply_text({"choices": [{"message": {"role": "assistant", "tool_calls": [call]}}]}) == "run(print(1))"
    )


def test_the_searches_behind_an_answer_are_no_part_of_it():
    search = {"type": "web_search_call", "id": "w", "action": {"type": "search", "query": "capital"}}
    assert reply_text(response(search, said("Canberra."))) == "Canberra."


def test_streamed_citations_stay_apart(server, last):
    cited = [{"type": "char_location", "cited_text": words} for words in ("Rain is wet.", "Fog is grey.")]
    deltas = [
        *({"type": "citations_delta", "citation": one} for one in cited),
        {"type": "text_delta", "text": "wet."},
    ]
    events = [
        {"type": "message_start", "message": {"type": "message", "role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": text("It is ")},
        {"type": "content_block_start", "index": 1, "content_block": {**text(""), "citations": None}},
        *({"type": "content_block_delta", "index": 1, "delta": delta} for delta in deltas),
    ]
    server.will_say(Reply(events=events))
    rt.episode(lambda: list(anthropic.Anthropic().messages.create(**CHAT, max_tokens=9, stream=True)))()
    request = last().steps[1]
    assert (request.output, request.content["result"]["content"][1]["citations"]) == ("It is wet.", cited)


def test_an_incomplete_response_says_why(client, server, last):
    why = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    server.will_say(Reply(body=response(said("It was a"), **why)))
    rt.episode(lambda: client.responses.create(model="gpt-5", input="Go."))()
    assert last().steps[1].attributes["gen_ai.response.finish_reasons"] == ["max_output_tokens"]


def test_a_background_response_is_counted_once_and_replays(client, server, last):
    waiting = [response(status=status, background=True, usage=None) for status in ("queued", "in_progress")]
    done = response(said("Done."), status="completed", background=True)
    server.will_say(*(Reply(body=body) for body in (*waiting, done, done)))

    @rt.episode
    def solve():
        with rt.generate():
            states = [client.responses.create(model="gpt-5", input="Go.", background=True)]
            while states[-1].status != "completed":
                states.append(client.responses.retrieve(states[-1].id))
        return [state.status for state in (*states, client.responses.retrieve(states[0].id))]

    recorded, usage = solve(), last().usage
    assert (usage.tokens, usage.tokens_partial, last().attempts[0].output) == (100, False, "Done.")
    assert usage.cost_usd == pytest.approx((10 * 1.25 + 90 * 10) / 1e6)
    with rt.replay("last"):
        assert solve() == recorded
    assert (len(server.requests), last().cost_usd) == (4, 0)


def test_fetching_an_old_response_costs_nothing(client, server, last):
    server.will_say(Reply(body=response(said("Old."), id="resp_old")))
    rt.episode(lambda: client.responses.retrieve("resp_old"))()
    assert last().usage.tokens is None


def test_a_compaction_has_tokens_and_no_reply(client, server, last):
    server.will_say(Reply(body=response(said("Earlier."), object="response.compaction", model=None)))
    solve = rt.episode(lambda: client.responses.compact(model="gpt-5", input="A long talk.").id)
    solve()
    assert (last().usage.tokens, last().cost_usd > 0, last().steps[1].output) == (100, True, None)
    with rt.replay("last"):
        assert solve() == "resp_7"


@pytest.mark.parametrize(
    ("stream", "raw"),
    [
        (False, "<html>Bad gateway</html>"),
        (False, '["APPROVED"]'),
        (
            True,
            'data: {"choices": [{"delta": {"content": "NOT \n\n'
            'data: {"choices": [{"delta": {"content": "APPROVED"}}]}\n\n',
        ),
    ],
)
def test_a_reply_that_cannot_be_read_is_kept_and_decides_nothing(stream, raw, client, server):
    def asking():
        ask(client, "First this.")
        with client.chat.completions.with_streaming_response.create(**CHAT, stream=stream) as answer:
            answer.read()

    server.will_say("APPROVED", Reply(raw=raw))
    attempt, request = judged(asking)
    assert (attempt.passed, request.output, attempt.usage.tokens_partial) == (None, None, True)
    assert request.content["result"] in (raw, ["APPROVED"])

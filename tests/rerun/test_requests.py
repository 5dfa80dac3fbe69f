"""Model requests are answered from the recording, through the real clients."""

import asyncio
import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pydantic
import pytest

import reflectrace as rt
from tests.support.model_server import Reply, ask, chunk

CHAT = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "the prompt"}]}
RESPONSES = {"model": "gpt-4o-mini", "input": "the prompt"}
MESSAGES = {**CHAT, "model": "claude-haiku-4-5", "max_tokens": 50}


class Answer(pydantic.BaseModel):
    answer: str


def without_numbers(events):
    return [event.model_copy(update={"sequence_number": 0}) for event in events]


WAYS = {
    "chat": lambda c: c.chat.completions.create(**CHAT),
    "parse": lambda c: c.chat.completions.parse(**CHAT, response_format=Answer).choices[0].message.parsed,
    "stream": lambda c: list(
        c.chat.completions.create(**CHAT, stream=True, stream_options={"include_usage": True})
    ),
    "raw": lambda c: (
        (raw := c.chat.completions.with_raw_response.create(**CHAT)).elapsed is not None and raw.parse()
    ),
    "responses": lambda c: c.responses.create(**RESPONSES),
    "responses stream": lambda c: without_numbers(c.responses.create(**RESPONSES, stream=True)),
    "embeddings": lambda c: c.embeddings.create(model="e", input="text"),
    "anthropic": lambda c: anthropic.Anthropic().messages.create(**MESSAGES),
    "anthropic stream": lambda c: list(anthropic.Anthropic().messages.create(**MESSAGES, stream=True)),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_asking_gives_equal_objects(way, client, server, record):
    server.will_say('{"answer": "a reply that comes in many small pieces"}')
    got = []
    solve = rt.episode(lambda: got.append(WAYS[way](client)))
    _, episode_id = record(solve)
    with rt.replay(episode_id):
        solve()
    assert (got[1], type(got[1]), server.requests) == (got[0], type(got[0]), [])


def test_a_secret_that_came_in_pieces_is_in_no_chunk_on_disk(client, server, store_path):
    server.will_say("the key is sk-" + "Zq8xW3vK" * 4)
    rt.episode(lambda: len(list(client.chat.completions.create(**CHAT, stream=True))))()
    assert "xW3v" not in "".join(path.read_text() for path in store_path.glob("journal/*.jsonl"))


def test_streamed_tool_calls(client, server, record):
    calls = [
        {"index": n % 2, "function": {"arguments": piece}} for n, piece in enumerate(["{", "[", "}", "]"])
    ]
    server.will_say(
        Reply(events=[*(chunk({"tool_calls": [call]}) for call in calls), chunk({}, "tool_calls")])
    )
    got = []
    solve = rt.episode(lambda: got.append(list(client.chat.completions.create(**CHAT, stream=True))))
    with rt.replay(record(solve)[1]):
        solve()
    assert got[0] == got[1]


def test_async_with_no_key_and_no_server(server, record):
    @rt.episode
    async def solve():
        async with openai.AsyncOpenAI() as client:
            whole = await client.chat.completions.create(**CHAT)
            stream = await client.chat.completions.create(**CHAT, stream=True)
            return [
                whole.choices[0].message.content,
                [part.choices[0].delta.content async for part in stream],
            ]

    server.will_say("whole", "in pieces")
    result, episode_id = record(lambda: asyncio.run(solve()))
    server.__exit__()
    del os.environ["OPENAI_API_KEY"]
    with rt.replay(episode_id):
        assert asyncio.run(solve()) == result == ["whole", ["", "in p", "iece", "s", None]]
    assert "OPENAI_API_KEY" not in os.environ


def test_recorded_errors_and_retries(client, server, record):
    server.will_say(
        Reply("slow down", status=429),
        "fine",
        Reply("too long", status=400),
        Reply("cut off here", breaks=True),
    )

    @rt.episode
    def solve():
        seen = [ask(client, "first")]
        for call in (
            lambda: ask(client, "second"),
            lambda: list(client.chat.completions.create(**CHAT, stream=True)),
        ):
            try:
                call()
            except Exception as error:
                seen.append([type(error).__name__, str(error)])
        return seen

    result, episode_id = record(solve)
    with rt.replay(episode_id):
        assert solve() == result
    assert (result[1][0], len(result), server.requests) == ("BadRequestError", 3, [])


def test_identical_requests_come_in_order_and_parallel_ones_by_what_they_ask(client, server, record):
    numbers = itertools.count()
    server.answer = lambda request: f"{request['messages'][0]['content']} {next(numbers)}"
    write = rt.generate(lambda branch: [ask(client, branch), ask(client, "same")])

    @rt.episode(task="t")
    def solve(order):
        with ThreadPoolExecutor(3) as pool:
            drafts = dict(zip(order, pool.map(write, order), strict=True))
        return [drafts, ask(client, "same"), ask(client, "same")]

    result, episode_id = record(solve, "abc")
    with rt.replay(episode_id):
        assert solve("cba") == result


def test_a_changed_word_shows_the_nearest_request_and_nothing_goes_out(client, server, record):
    solve = rt.episode(
        lambda word: [ask(client, "Something else."), ask(client, f"Write a {word} poem.")], task="t"
    )
    _, episode_id = record(solve, "short")
    with pytest.raises(rt.DivergenceError) as raised, rt.replay(episode_id):
        solve("long")
    assert "messages[0].content: Write a [-short-]{+long+} poem." in str(raised.value)
    assert rt.open_store().episode(episode_id).steps[2].id[:6] in str(raised.value)
    assert server.requests == []


@pytest.mark.parametrize("ignore", [r"\d{4}-\d\d-\d\d", [lambda text: text.rstrip("0123456789-")]])
def test_text_that_varies_can_be_ignored(ignore, client, record):
    solve = rt.episode(lambda task: ask(client, task))
    _, episode_id = record(solve, "Today is 2026-01-01")
    with rt.replay(episode_id, ignore=ignore):
        assert solve("Today is 2026-02-02") == "ok"


@pytest.mark.parametrize("now", ["sk-" + "Other9key" * 3, "placeholder"])
def test_a_request_with_a_masked_secret_still_matches(now, client, record):
    solve = rt.episode(lambda key, verb: ask(client, f"{verb} {key} to log in"), task="t")
    _, episode_id = record(solve, "sk-" + "First8key" * 3, "Use")
    with rt.replay(episode_id):
        assert solve(now, "Use") == "ok"
    with pytest.raises(rt.DivergenceError), rt.replay(episode_id):
        solve(now, "Try")


@pytest.mark.parametrize(
    ("calls", "said"), [(0, "never asked for"), (2, "only 1 of those"), (1000, "only 1 of those")]
)
def test_more_or_fewer_calls_diverge_even_if_the_agent_swallows_the_error(
    calls, said, client, server, record
):
    @rt.episode(task="t")
    def solve(count):
        for _ in range(count):
            try:
                ask(client, "hello")
            except Exception:
                continue

    _, episode_id = record(solve, 1)
    with pytest.raises(rt.DivergenceError, match=said), rt.replay(episode_id):
        solve(calls)
    assert server.requests == []


def test_a_request_outside_every_step_is_refused(client, server, record):
    def stray():
        with pytest.raises(rt.DivergenceError):
            ask(client, "from a bare thread")

    @rt.episode(task="t")
    def solve(threaded):
        if threaded:
            (thread := threading.Thread(target=stray)).start()
            thread.join()

    _, episode_id = record(solve, False)
    with pytest.raises(rt.DivergenceError, match="outside every step"), rt.replay(episode_id):
        solve(True)
    with rt.replay(episode_id):
        solve(False), stray()
    assert server.requests == []
    assert ask(client, "afterwards") == "ok"


def test_a_client_that_we_cannot_see_does_not_get_out(client, server, record):
    import socket

    @rt.episode
    def solve():
        with rt.generate():
            socket.create_connection(server.server_address).close()

    _, episode_id = record(solve)
    with pytest.raises(rt.DivergenceError, match="network connection in generate"), rt.replay(episode_id):
        solve()
    with rt.replay(episode_id, allow_network=True):
        solve()


def test_a_replay_is_marked_costs_nothing_and_stops_at_the_same_budget(client, record, cli):
    @rt.episode
    def solve():
        while not rt.should_stop(max_tokens=300, patience=9):
            rt.generate(ask)(client, "again"), rt.review(passed=False)

    _, episode_id = record(solve)
    with rt.replay("last") as run:
        solve()
    store = rt.open_store()
    original, again = store.episode(episode_id), store.episode(run.episode_id)
    assert (again.rerun, again.origin, again.verdict, again.attempt_count) == (
        "replay",
        episode_id,
        "stalled",
        3,
    )
    assert (again.cost_usd, again.input_tokens) == (0, 0)
    assert store.sql("SELECT sum(cost_usd) FROM steps") == [(pytest.approx(original.cost_usd),)]
    assert f"A replay of {episode_id[:8]}" in cli("show", "last").out
    with rt.replay(run.episode_id):
        solve()


def test_neither_does_one_on_an_open_connection_in_a_program_or_under_a_new_name(client, server, record):
    def on_the_open_connection():
        with rt.generate():
            ask(client, "hello"), client.post("/search", body={"query": "a"}, cast_to=object)

    def through_a_program():
        with rt.generate():
            subprocess.run([sys.executable, "-c", ""], check=True)

    for work, said in ((on_the_open_connection, "HTTP request"), (through_a_program, "started a program")):
        solve = rt.episode(work)
        with pytest.raises(rt.DivergenceError, match=said), rt.replay(record(solve)[1]):
            solve()
        assert server.requests == []
    ran = []
    solve = rt.episode(lambda name: rt.generate(ran.append, name=name)(1), task="t")
    with pytest.raises(rt.DivergenceError), rt.replay(record(solve, "old")[1]):
        solve("new")
    assert ran == [1]

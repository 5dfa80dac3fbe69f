"""Unchanged code does not diverge, and a change to the task still does."""

import asyncio
import os
import random
import time
from datetime import UTC, date, datetime, timedelta
from uuid import uuid1, uuid4

import numpy as np
import openai
import pytest

import reflectrace as rt
from reflectrace.rerun.times import Period, are_both_now
from reflectrace.rerun.varying import outline
from tests.support.model_server import Reply, ask

FRESH = {
    "uuid": (lambda: str(uuid4()), "fresh UUIDs"),
    "hex": (lambda: f"run_{uuid4().hex}", "fresh UUIDs"),
    "short": (lambda: f"job-{uuid4().hex[:8]}", "fresh UUIDs"),
    "object": (uuid4, "fresh UUIDs"),
    "from the clock": (lambda: str(uuid1(node=1)), "fresh UUIDs"),
    "keys": (lambda: {str(uuid4()): number for number in range(9)}, "fresh UUIDs"),
    "now": (datetime.now, "the time of the run"),
    "iso": (lambda: datetime.now(UTC).isoformat(), "the time of the run"),
    "repr": (lambda: [datetime.now()], "the time of the run"),
    "seconds": (time.time, "the time of the run"),
    "nanoseconds": (time.time_ns, "the time of the run"),
}


@pytest.mark.parametrize(("make", "kind"), FRESH.values(), ids=FRESH)
def test_what_is_fresh_matches_everywhere_unless_strict(make, kind, client, record):
    look = rt.tool(lambda key: "found")
    inner = rt.episode(lambda key: look(key), agent="inner")
    solve = rt.episode(lambda given: [ask(client, f"Now:\n{make()}."), inner(make()), make()])
    record(solve, make())
    episode_id = rt.open_store().episodes()[1].id
    with rt.replay(episode_id) as run:
        solve(make())
    assert run.checked.varying == [kind]
    with pytest.raises(rt.DivergenceError), rt.replay(episode_id, strict=True):
        solve(make())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (uuid4(), uuid4()),
        ("c92f7842", "d97dd89b"),
        ("2024-03-01", "2024-03-02"),
        (date.today(), date.today() + timedelta(2)),
        (datetime.now().replace(microsecond=0), datetime.now().replace(microsecond=0) + timedelta(hours=2)),
        (1700000000, 1700000001),
    ],
    ids=["id", "commit", "date", "today", "later", "number"],
)
def test_an_id_or_date_of_the_task_counts(old, new, client, record):
    solve = rt.episode(lambda part: ask(client, f"Call {uuid4()}: book {part}"), task="t")
    with pytest.raises(rt.DivergenceError) as raised, rt.replay(record(solve, old)[1]):
        solve(new)
    assert str(raised.value).count("[-") <= 3
    assert "Call [-" not in str(raised.value)


@pytest.mark.parametrize(
    "form",
    [
        *(
            "%Y-%m-%d",
            "%Y-%m-%d %H:%M",
            "%Y-%m-%dT%H:%M:%S.%f%z",
            "%Y%m%d_%H%M%S",
            "%Y%m%d",
            "%d/%m/%Y",
            "%m/%d/%Y",
        ),
        *("%A, %B %d, %Y", "%B %d, %Y at %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT", "%c", "%H:%M:%S", "%A"),
    ],
)
def test_the_forms_of_a_time(form):
    then, now = datetime(2025, 3, 4, 15, 6, 7, tzinfo=UTC), datetime(2025, 11, 20, 9, 30, tzinfo=UTC)
    recorded, this = (Period(moment.timestamp() - 5, moment.timestamp() + 5) for moment in (then, now))
    assert outline(f"It is {then:{form}}.") == "It is \0."
    assert are_both_now(f"{then:{form}}", recorded, f"{now:{form}}", this)
    assert not are_both_now(f"{then:{form}}", recorded, f"{now + timedelta(days=2, hours=3):{form}}", this)


def test_a_frameworks_message_ids(record):
    ids = [uuid4(), uuid4()]
    solve = rt.episode(lambda: [{"type": "ai", "content": "A poem.", "id": f"run--{ids.pop()}-0"}])
    with rt.replay(record(solve)[1]) as run:
        solve()
    assert run.checked.varying == ["message ids"]


@pytest.mark.parametrize("draw", [random.random, lambda: random.gauss(0, 1), np.random.rand, np.random.randn])
def test_random_starts_from_its_recorded_state(draw, client, record):
    solve = rt.episode(lambda: [ask(client, f"Example {draw()}"), draw()])
    draw()
    result, episode_id = record(solve)
    own = random.getstate()
    with rt.replay(episode_id):
        assert solve() == result
    assert random.getstate() == own


@pytest.mark.parametrize("draw", [random.random, np.random.rand], ids=["random", "numpy"])
def test_numbers_after_a_served_step_that_drew_some(draw, client, record):
    sample = rt.tool(lambda: [draw() for _ in range(700)][-1], name="sample")

    @rt.tool
    def words():
        yield from "ab"

    @rt.episode
    def solve():
        between = [draw() for _ in words()]
        return [between, sample(), draw(), sample(), ask(client, f"Example {draw()}")]

    result, episode_id = record(solve)
    with rt.replay(episode_id):
        assert solve() == result


def test_numbers_around_served_steps_that_ran_at_the_same_time(record):
    @rt.tool
    async def fetch(turns, given):
        for _ in range(turns):
            await asyncio.sleep(0)
        return random.random()

    async def branch(turns):
        return await fetch(turns, random.random())

    @rt.episode
    async def solve():
        return [await asyncio.gather(branch(3), branch(1), branch(2)), random.random()]

    result, episode_id = record(lambda: asyncio.run(solve()))
    with rt.replay(episode_id):
        assert asyncio.run(solve()) == result


def test_recording_leaves_random_alone_and_stores_it_only_if_used(last):
    own = random.getstate()
    rt.episode(lambda: 1)()
    assert (random.getstate(), "random" in last().steps[0].content) == (own, False)
    drawn = rt.episode(lambda: random.random())()
    random.setstate(own)
    assert (random.random(), list(last().steps[0].content["random"])) == (drawn, ["random"])


@pytest.mark.parametrize("draw", [lambda: random.gauss(0, 1), np.random.randn], ids=["random", "numpy"])
def test_each_of_a_pair_of_normal_deviates_is_noticed(draw, last):
    for _ in range(3):
        rt.episode(lambda: draw())()
        assert "random" in last().steps[0].content


def test_the_live_parts_of_forks_draw_differently(record):
    write, drawn = rt.generate(lambda: random.random()), []
    solve = rt.episode(lambda: drawn.append((random.random(), write())))
    episode_id = record(solve)[1]
    for _ in range(2):
        with rt.fork(episode_id):
            solve()
    assert [len(set(part)) for part in zip(*drawn, strict=True)] == [1, 3]


def test_numpys_generator_loaded_inside_the_episode(script, cli):
    script("import reflectrace as rt\nrt.episode(lambda: __import__('numpy').random.rand())()")
    result = cli("replay", "last", "--json", "--strict").json
    assert (result["divergence"], result["requests_compared"], result["live_steps"]) == (None, 0, {})


def test_the_command_does_not_vouch_for_a_step_that_it_served(script, cli):
    script(
        """
        import uuid, reflectrace as rt
        write = rt.generate(lambda key: "a draft", name="write")
        rt.episode(lambda: write(uuid.uuid4()))()
        """
    )
    said = cli("replay", "last").out
    assert "same calls" not in said
    assert "by their arguments only: write.\nTreated as varying: fresh UUIDs." in said
    assert cli("replay", "last", "--strict").code == 1


def test_the_headers_that_clients_act_on_come_back(client, server, record):
    final = {"x-should-retry": "false", "Retry-After": "7", "x-request-id": "req_1", "set-cookie": "a=b"}
    server.will_say(Reply(status=400, headers={"x-should-retry": "true"}), Reply(status=500, headers=final))

    @rt.episode
    def solve():
        with pytest.raises(openai.InternalServerError) as raised:
            ask(client, "hi")
        # The client has drawn its wait from `random`.
        return [raised.value.request_id, raised.value.response.headers["retry-after"], random.random()]

    result, episode_id = record(solve)
    with rt.replay(episode_id) as run:
        assert solve() == result == ["req_1", "7", result[2]]
    assert run.checked.requests_compared == 2
    assert "set-cookie" not in rt.open_store().episode(episode_id).steps[2].content["headers"]


@pytest.mark.parametrize("keeps_its_key", [False, True])
@pytest.mark.parametrize("azure", [False, True])
def test_openais_module_level_client(azure, keeps_its_key, server, record, monkeypatch):
    def as_in_a_new_process():
        for name in ("api_type", "api_key", "_client", "base_url"):
            monkeypatch.setattr(openai, name, None)

    key = "AZURE_OPENAI_API_KEY" if azure else "OPENAI_API_KEY"
    os.environ[key] = os.environ.pop("OPENAI_API_KEY")
    if azure:
        monkeypatch.setattr(openai, "azure_endpoint", server.url)
        monkeypatch.setattr(openai, "api_version", "2024-10-21")
    solve = rt.episode(lambda: ask(openai, "hi"))
    as_in_a_new_process()
    episode_id = record(solve)[1]
    as_in_a_new_process()
    if not keeps_its_key:
        del os.environ[key]
    with rt.replay(episode_id):
        assert solve() == "ok"
    assert (server.requests, openai.api_type) == ([], None)
    assert openai.api_key != "replay"


ODD = [
    "half \ud83d an emoji",
    "\\ud83d \udc80",
    "a\0b\r\n\ufeff",
    "[masked]",
    "a [cut: 3 more items]",
    "$rt.type",
]


@pytest.mark.parametrize("text", ODD, ids=ascii)
def test_odd_text_comes_back_exactly(text, client, server, record):
    server.answer = lambda request: text
    messages = [{"role": "user", "content": "hi"}]

    @rt.tool
    def pieces():
        yield from text

    @rt.tool
    def fail():
        raise ValueError(text)

    @rt.episode
    def solve():
        stream = client.chat.completions.create(model="m", messages=messages, stream=True)
        streamed = "".join(chunk.choices[0].delta.content or "" for chunk in stream)
        with pytest.raises(ValueError) as raised:  # noqa: PT011
            fail()
        return [
            ask(client, "hi"),
            streamed,
            "".join(pieces()),
            str(raised.value),
            *rt.tool(lambda: {text: 1})(),
        ]

    episode_id = record(solve)[1]
    for _ in range(2):
        with rt.replay(episode_id) as run:
            assert solve() == [text] * 5
        episode_id = run.episode_id


@pytest.mark.parametrize(
    "value", [["\ud800", "\\ud800"], ["[masked]", {"password": "hunter2hunter2"}]], ids=ascii
)
def test_texts_that_were_recorded_alike_are_refused(value, record):
    solve = rt.episode(lambda: len(rt.tool(lambda: value)()))
    with pytest.raises(rt.DivergenceError, match="Cannot serve"), rt.replay(record(solve)[1]):
        solve()


def test_our_marker_in_the_agents_own_words_is_no_wildcard(client, record):
    solve = rt.episode(lambda word: ask(client, f"Fill in {word} here"), task="t")
    with pytest.raises(rt.DivergenceError), rt.replay(record(solve, "[masked]")[1]):
        solve("other")

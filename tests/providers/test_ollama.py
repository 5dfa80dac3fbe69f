import pytest

import reflectrace as rt
from tests.support.cloud_clients import CHAT, LLAMA, PROMPT, local
from tests.support.cloud_server import Say


def test_the_users_own_price(cloud, last, monkeypatch):
    monkeypatch.setenv("REFLECTRACE_PRICES", '{"deepseek*": [1, 2]}')
    with rt.episode():
        local(cloud.url).chat(LLAMA, CHAT)
    assert last().cost_usd == pytest.approx(140e-6)


def test_a_response_that_was_not_captured_is_counted_without_a_price(last):
    response = {"model": LLAMA, "response": "an egret", "done": True, "prompt_eval_count": 7, "eval_count": 2}
    rt.episode(rt.generate(lambda: response))()
    assert (last().input_tokens, last().cost_usd) == (7, None)


def test_embeddings(cloud, last):
    @rt.episode
    def agent():
        client = local(cloud.url)
        return client.embed("nomic", PROMPT).embeddings, client.embeddings("nomic", PROMPT).embedding

    cloud.will_say(Say(body={"embeddings": [[0.5]], "prompt_eval_count": 3}), Say(body={"embedding": [0.25]}))
    agent()
    assert last().input_tokens == 3
    with rt.replay(last().id):
        assert agent() == ([[0.5]], [0.25])


def test_a_stream_that_ends_after_one_event_is_not_a_whole_reply(cloud, last):
    cloud.will_say(Say(events=[{"model": LLAMA, "response": "a", "done": False}]))
    with rt.episode():
        next(local(cloud.url).generate(LLAMA, PROMPT, stream=True))
    assert last().steps[1].output == "a"
    assert "chunks" in last().steps[1].content

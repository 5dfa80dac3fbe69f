"""An agent that posts to a model's API with requests, and no SDK."""

import json

import pytest
import requests

import reflectrace as rt
from tests.support.model_server import Reply


def post(url, **options):
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Greet me."}], **options}
    return requests.post(f"{url}/v1/chat/completions", json=body, stream=bool(options), timeout=30)


@rt.episode
def whole(url):
    response = post(url)
    return response.json()["choices"][0]["message"]["content"] if response.ok else response.status_code


@rt.episode
def streamed(url):
    try:
        with post(url, stream=True, stream_options={"include_usage": True}) as response:
            events = [json.loads(line[6:]) for line in response.iter_lines() if line.startswith(b"data: {")]
    except requests.exceptions.ChunkedEncodingError:
        return "cut off"
    return "".join(choice["delta"].get("content", "") for event in events for choice in event["choices"])


@pytest.mark.parametrize(
    ("agent", "reply", "result", "tokens"),
    [
        (whole, Reply("Hello there.", gzip=True), "Hello there.", 120),
        (streamed, Reply("Hello there."), "Hello there.", 120),
        (whole, Reply(status=429), 429, None),
        (streamed, Reply("Hello there.", breaks=True), "cut off", None),
    ],
)
def test_it_is_recorded_and_replayed(server, last, agent, reply, result, tokens):
    server.will_say(reply)
    assert agent(server.url) == result
    [request] = [step for step in last().steps if step.kind == "llm"]
    assert (request.status, last().usage.tokens or None) == ("ok" if tokens else "error", tokens)
    with rt.replay("last"):
        assert agent(server.url) == result
    assert len(server.requests) == 1


def test_a_fork_changes_the_model(server):
    whole(server.url)
    with rt.fork("last", at=1, model="gpt-4o") as fork:
        whole(server.url)
    assert (server.requests[-1]["model"], fork.checked.live_connections) == ("gpt-4o", 0)


def test_a_refused_connection_is_replayed(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(requests.ConnectionError):
        whole(server.url)
    with rt.replay("last"), pytest.raises(requests.ConnectionError):
        whole(server.url)

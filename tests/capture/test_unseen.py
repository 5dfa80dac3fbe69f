"""A request to a model that cannot be read makes the totals a lower bound."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

import grpc
import httpx2
import pytest

import reflectrace as rt
from tests.support.model_server import ask

BODY = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Write. " * 5000}]}


def post(url, body=BODY):
    with urlopen(Request(url, json.dumps(body).encode())) as response:
        return json.load(response)


def over_asyncio(server):
    async def send():
        async with httpx2.AsyncClient() as client:
            await client.post(f"{server.url}/v2/chat", json=BODY)

    asyncio.run(send())


def over_websocket(server):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        for _ in range(3):
            ours.sendall(bytes([0x81, 0x80 | 2]) + b"mask" + b"hi")


def over_grpc(server):
    running = grpc.server(ThreadPoolExecutor(1))
    handlers = {"Ask": grpc.unary_unary_rpc_method_handler(lambda request, context: request)}
    running.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Model", handlers)])
    port = running.add_insecure_port("127.0.0.1:0")
    running.start()
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        assert channel.unary_unary("/Model/Ask")(b"hi") == b"hi"
    running.stop(None).wait()


ROUTES = {
    "a known path": lambda server: post(f"{server.url}/v1/chat/completions"),
    "another API": lambda server: post(f"{server.url}/v2/chat"),
    "async": over_asyncio,
    "WebSocket": over_websocket,
    "gRPC": over_grpc,
}


@pytest.mark.parametrize("send", ROUTES.values(), ids=ROUTES)
def test_totals_are_a_lower_bound_and_it_is_said_once(send, client, server, last, warnings):
    for _ in range(2):
        with rt.episode():
            with rt.generate():
                send(server)
            with rt.critique():
                ask(client, "Judge.")
    usage = last().usage
    assert (usage.tokens, usage.tokens_partial, usage.cost_partial) == (120, True, True)
    assert [step.kind for step in last().steps].count("llm") == 2
    [warning] = warnings()
    assert "lower bound" in warning


@pytest.mark.parametrize("how", ["returned", "stated inside", "stated afterwards"])
def test_tokens_that_the_agent_hands_over_fill_it_in(how, server, last, warnings):
    @rt.generate
    def write():
        response = post(f"{server.url}/v1/chat/completions")
        if how == "stated inside":
            rt.usage("gpt-4o-mini", 100, 20)
        return response if how == "returned" else "ok"

    with rt.episode():
        write()
        if how == "stated afterwards":
            rt.usage("gpt-4o-mini", 100, 20)
    [request] = [step for step in last().steps if step.kind == "llm"]
    assert (request.model, last().usage.tokens, last().usage.cost_partial) == ("gpt-4o-mini", 120, False)
    assert warnings() == []


def test_other_traffic_is_no_model_request(client, server, last, warnings):
    with rt.episode():
        with rt.generate():
            ask(client, "Write.")
            post(f"{server.url}/cars", {"model": "Corolla"})
            post(f"{server.url}/v1/messages/count_tokens")
        with rt.tool():
            over_websocket(server), over_grpc(server)
    assert (last().usage.tokens, last().usage.tokens_partial, warnings()) == (120, False, [])

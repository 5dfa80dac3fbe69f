"""aiohttp, used directly and under httpx."""

import json

import aiohttp
import httpx
import pytest

import reflectrace as rt
from tests.support.cloud_clients import CHAT, LLAMA

REQUEST = {"model": LLAMA, "messages": CHAT, "stream": True}


async def whole(response):
    return await response.read()


async def by_line(response):
    return b"".join([line async for line in response.content])


async def by_size(response):
    return b"".join([chunk async for chunk in response.content.iter_chunked(7)])


async def by_chunk(response):
    return b"".join([chunk async for chunk, _ in response.content.iter_chunks()])


@pytest.mark.parametrize("read", [whole, by_line, by_size, by_chunk])
async def test_each_way_of_reading_and_the_users_own_middleware(read, cloud, last):
    statuses = []

    async def middleware(request, send):
        statuses.append((response := await send(request)).status)
        return response

    @rt.episode
    async def agent():
        session = aiohttp.ClientSession(cloud.url, middlewares=[middleware], raise_for_status=True)
        async with session, session.post("/api/chat", json=REQUEST) as response:
            return [json.loads(line) for line in (await read(response)).splitlines()]

    cloud.will_say("a grey heron")
    received = await agent()
    assert (last().steps[1].output, last().input_tokens) == ("a grey heron", 100)
    with rt.replay(last().id):
        assert await agent() == received
    assert (statuses, len(cloud.requests)) == ([200, 200], 1)


async def test_a_request_that_httpx_sends_through_aiohttp_counts_once(cloud, last):
    class Transport(httpx.AsyncBaseTransport):
        async def handle_async_request(self, request):
            async with (
                aiohttp.ClientSession() as session,
                session.post(str(request.url), data=request.content) as got,
            ):
                return httpx.Response(got.status, content=await got.read())

    async with rt.episode(), httpx.AsyncClient(transport=Transport()) as client:
        await client.post(f"{cloud.url}/api/chat", json=REQUEST)
    assert [step.kind for step in last().steps[1:]] == ["llm"]

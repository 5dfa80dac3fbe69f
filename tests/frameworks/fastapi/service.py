"""Endpoints that stream a loop's drafts. It serves itself on the loopback address, and prints what one request got."""

import asyncio
import socket
import sys
import threading
import time

import httpx2
import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI, OpenAI

import reflectrace as rt

app = FastAPI()
closed = threading.Event()


def question(text):
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}


@rt.generate
async def write(topic):
    return (await AsyncOpenAI().chat.completions.create(**question(topic))).choices[0].message.content


@rt.generate
def write_now(topic):
    return OpenAI().chat.completions.create(**question(topic)).choices[0].message.content


@rt.critique
def is_short(draft):
    return len(draft) < 10


async def drafts(topic, wait=0):
    try:
        for _ in range(3):
            draft = await write(topic)
            passed = is_short(draft)
            yield f"{draft}\n"
            if passed:
                return
            await asyncio.sleep(wait)
    finally:
        closed.set()


@app.get("/async")
@rt.episode
async def asynchronous(topic: str):
    return StreamingResponse(drafts(topic))


@app.get("/sync")
@rt.episode
def synchronous(topic: str):
    def lines():
        while not is_short(draft := write_now(topic)):
            yield f"{draft}\n"
        yield f"{draft}\n"

    return StreamingResponse(lines())


@app.get("/slow")
@rt.episode
async def slow(topic: str):
    return StreamingResponse(drafts(topic, wait=60))


@app.get("/dropped")
async def dropped(topic: str):
    await asynchronous(topic)
    return "never streamed"


listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
thread = threading.Thread(target=server.run, args=([listener],))
thread.start()
while not server.started:
    time.sleep(0.01)
url = f"http://127.0.0.1:{listener.getsockname()[1]}/{sys.argv[1]}?topic=rain"
with httpx2.stream("GET", url, timeout=60) as response:
    print(next(response.iter_lines()) if sys.argv[1] == "slow" else response.read().decode().strip())
assert sys.argv[1] != "slow" or closed.wait(30)
server.should_exit = True
thread.join()

"""Usage: drive.py LOOP:WAY:TOPIC[,TOPIC...]..."""

import asyncio
import sys

import loops


def invoke(graph, inputs):
    return [graph.invoke(given) for given in inputs]


def batch(graph, inputs):
    return graph.batch(inputs)


def stream(graph, inputs):
    return [list(graph.stream(given, stream_mode="messages")) for given in inputs]


def leave(graph, inputs):
    for given in inputs:
        for number, _ in enumerate(graph.stream(given)):
            if number == 1:
                break


async def gather(graph, inputs):
    return await asyncio.gather(*map(graph.ainvoke, inputs))


async def astream(graph, inputs):
    return [item for given in inputs async for item in graph.astream(given)]


async def events(graph, inputs):
    return [event for given in inputs async for event in graph.astream_events(given, version="v2")]


async def leave_events(graph, inputs):
    for given in inputs:
        async for event in graph.astream_events(given, version="v2"):
            if event["event"] == "on_chain_end" and event["name"] == "beta":
                break


with asyncio.Runner() as runner:
    for job in sys.argv[1:]:
        loop, way, topics = job.split(":")
        graph, given_for = getattr(loops, loop)()
        result = globals()[way](graph, [given_for(topic) for topic in topics.split(",")])
        if asyncio.iscoroutine(result):
            runner.run(result)

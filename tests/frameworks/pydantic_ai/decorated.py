"""The same agents beside decorators and another tracer, with `rt.instrument()` after the import."""

import asyncio

import slogans
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent

import reflectrace as rt

trace.set_tracer_provider(TracerProvider())
Agent.instrument_all()
rt.instrument()
marked = Agent(slogans.MODEL, output_type=slogans.Slogan, retries=2, tools=[rt.tool(slogans.look_up)])


@rt.episode
async def solve(task):
    return (await marked.run(task)).output


asyncio.run(solve("equipped: a bakery that learns"))

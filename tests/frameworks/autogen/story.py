"""A primary agent and a critic. Usage: story.py WORDS TASK..., where the words choose how it is written."""

import asyncio
import sys
from pathlib import Path

import reflectrace as rt

HOW, TASKS = sys.argv[1].split(","), sys.argv[2:]
if "before" in HOW:
    rt.instrument()

from autogen_agentchat.agents import AssistantAgent  # noqa: E402
from autogen_agentchat.conditions import TextMentionTermination  # noqa: E402
from autogen_agentchat.teams import RoundRobinGroupChat  # noqa: E402
from autogen_agentchat.tools import AgentTool  # noqa: E402
from autogen_core import SingleThreadedAgentRuntime, code_executor  # noqa: E402
from autogen_ext.models.openai import OpenAIChatCompletionClient  # noqa: E402

if "changed" in HOW:
    del code_executor.CodeExecutor.execute_code_blocks
if "after" in HOW or "changed" in HOW:
    rt.instrument()
if "otel" in HOW:
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    trace.set_tracer_provider(TracerProvider())

client = OpenAIChatCompletionClient(model="gpt-4o-mini")
if "streamed" in HOW:
    client = OpenAIChatCompletionClient(model="gpt-4o-mini", stream_options={"include_usage": True})


def lookup(topic: str) -> dict:
    """Find a fact."""
    with Path("tool_calls").open("a") as log:
        log.write(f"{topic}\n")
    return {"fact": f"{topic} has a night shift"}


def new_team(runtime):
    archive = AssistantAgent("delta", client, system_message="Answer from the archive.")
    primary = AssistantAgent(
        "alpha",
        client,
        system_message="You are a helpful AI assistant.",
        tools=[rt.tool(lookup) if "decorated" in HOW else lookup, AgentTool(archive)],
        reflect_on_tool_use=True,
        model_client_stream="streamed" in HOW,
    )
    critic = AssistantAgent(
        "beta",
        client,
        system_message="Provide constructive feedback. Respond with 'APPROVE' when it has been addressed.",
        model_client_stream="streamed" in HOW,
    )
    stop = TextMentionTermination("APPROVE")
    return RoundRobinGroupChat([primary, critic], termination_condition=stop, max_turns=6, runtime=runtime)


async def main():
    runtime = SingleThreadedAgentRuntime() if "runtime" in HOW else None
    if runtime:
        runtime.start()
    shared = new_team(runtime)

    async def solve(task):
        team = new_team(runtime) if "together" in HOW else shared
        if "reset" in HOW:
            await team.reset()
        if "streamed" in HOW:
            *_, result = [item async for item in team.run_stream(task=task)]
        else:
            result = await team.run(task=task)
        return result.messages[-2].to_text()

    work = rt.episode(solve) if "decorated" in HOW else solve
    if "together" in HOW:
        return await asyncio.gather(*map(work, TASKS))
    return [await work(task) for task in TASKS]


try:
    print(*asyncio.run(main()), sep="\n")
except RuntimeError as error:
    print(str(error).partition(":")[0])

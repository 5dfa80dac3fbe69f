"""Agents as pydantic-ai's documentation writes them. The first word of a task chooses the agent."""

import asyncio
import sys
from pathlib import Path

from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    NativeOutput,
    RunContext,
    Tool,
    UnexpectedModelBehavior,
)

MODEL = "openai-chat:gpt-4o-mini"


class Slogan(BaseModel):
    text: str = Field(max_length=30)


class Opinion(BaseModel):
    passed: bool
    feedback: str


def brief(text: str) -> str:
    if len(text) > 30:
        raise ModelRetry("Keep to thirty letters.")
    return text


alpha = Agent(MODEL, instructions="You write slogans.", retries=2)
alpha.output_validator(brief)
beta = Agent(MODEL, name="beta", instructions="You write slogans.", output_type=Slogan, retries=2)
gamma = Agent(MODEL, instructions="You write slogans.", output_type=NativeOutput(Slogan), retries=2)
delta = Agent(MODEL, instructions="You write slogans.", output_type=brief, retries=2)
plain = Agent(MODEL, instructions="You write slogans.")
other = Agent(MODEL, instructions="You give your opinion of a slogan.", output_type=Opinion)
equipped = Agent(MODEL, instructions="You write slogans.", output_type=Slogan, retries=2)


@equipped.tool
def look_up(ctx: RunContext, shop: str) -> dict:
    with Path("tools_ran").open("a") as log:
        log.write("x")
    if shop.islower():
        raise ModelRetry("Names begin with a capital.")
    return {"founded": 1901}


@equipped.output_validator
async def polite(ctx: RunContext, output: Slogan) -> Slogan:
    if "!" in output.text:
        raise ModelRetry("Do not shout.")
    return output


async def streamed(task):
    async with beta.run_stream(task) as result:
        async for _ in result.stream_output(debounce_by=None):
            pass
        return await result.get_output()


async def iterated(task):
    async with alpha.iter(task) as run:
        async for _ in run:
            pass
    return run.result.output


async def judged(task, writer):
    result = await writer.run(task)
    for _ in range(2):
        opinion = (await other.run(f"The slogan: {result.output}")).output
        if opinion.passed:
            break
        result = await writer.run(opinion.feedback, message_history=result.all_messages())
    else:
        await other.run(f"The slogan: {result.output}")
    return result.output


async def approved(task):
    tools = [Tool(look_up, requires_approval=True)]
    agent = Agent(MODEL, output_type=[Slogan, DeferredToolRequests], tools=tools, retries=2)
    result = await agent.run(task)
    while isinstance(result.output, DeferredToolRequests):
        answers = DeferredToolResults(approvals={call.tool_call_id: True for call in result.output.approvals})
        result = await agent.run(message_history=result.all_messages(), deferred_tool_results=answers)
    return result.output


async def output_of(agent, task):
    result = await agent.run(task)
    return result.output, result.usage.tool_calls


SHAPES = {
    "tool": lambda task: output_of(beta, task),
    "native": lambda task: output_of(gamma, task),
    "function": lambda task: output_of(delta, task),
    "plain": lambda task: output_of(plain, task),
    "equipped": lambda task: output_of(equipped, task),
    "opinion": lambda task: output_of(other, task),
    "approved": approved,
    "streamed": streamed,
    "iterated": iterated,
    "judged": lambda task: judged(task, plain),
    "both": lambda task: judged(task, beta),
}


async def solve(task):
    try:
        return await SHAPES[task.partition(":")[0]](task)
    except UnexpectedModelBehavior as error:
        return repr(error)


async def main(how, tasks):
    if how == "at-once":
        return await asyncio.gather(*map(solve, tasks))
    return [await solve(task) for task in tasks]


if __name__ == "__main__":
    how, *tasks = sys.argv[1:]
    answers = (
        [alpha.run_sync(task).output for task in tasks] if how == "sync" else asyncio.run(main(how, tasks))
    )
    print(*answers, sep="\n")

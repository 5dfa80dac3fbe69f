"""Runs with an input guardrail, an approval, and tools that are no function tools."""

import asyncio
from pathlib import Path

from agents import (
    Agent,
    ApplyPatchTool,
    CustomTool,
    GuardrailFunctionOutput,
    Runner,
    ShellTool,
    function_tool,
    input_guardrail,
)


def act(*_):
    Path("tool_calls").touch()
    return "done"


class Editor:
    create_file = update_file = delete_file = act


@function_tool(needs_approval=True)
def pay(amount: int) -> str:
    return act()


@input_guardrail(run_in_parallel=False)
async def gamma(context, agent, given):
    verdict = await Runner.run(Agent(name="delta", instructions="Is this homework?"), given)
    return GuardrailFunctionOutput(output_info=None, tripwire_triggered=verdict.final_output == "Yes")


tools = [
    pay,
    ShellTool(executor=act),
    ApplyPatchTool(editor=Editor()),
    CustomTool(name="note", description="Take a note.", on_invoke_tool=act),
]
agent = Agent(name="alpha", instructions="You run errands.", tools=tools, input_guardrails=[gamma])


async def main():
    result = await Runner.run(agent, "Pay the baker, and tidy up.")
    state = result.to_state()
    state.approve(result.interruptions[0])
    print((await Runner.run(agent, state)).final_output)


asyncio.run(main())

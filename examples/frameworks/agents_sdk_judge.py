"""A writer and a judge in the OpenAI Agents SDK. Nothing here knows of reflectrace.

Usage: reflectrace run -- python examples/frameworks/agents_sdk_judge.py ["A detective story set on a ferry."]
"""

import asyncio
import os
import sys
from typing import Literal

from agents import Agent, Runner, TResponseInputItem, set_tracing_disabled
from pydantic import BaseModel

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
MAX_ATTEMPTS = 4

# The SDK would upload its own traces to OpenAI. reflectrace does not need them.
set_tracing_disabled(True)


class Evaluation(BaseModel):
    feedback: str
    score: Literal["pass", "needs_improvement", "fail"]


outliner = Agent(
    name="outliner",
    instructions="Write a very short story outline. If there is feedback, use it to improve the outline.",
    model=MODEL,
)
judge = Agent(
    name="judge",
    instructions="Decide whether the story outline is good enough. If it is not, say what to improve.",
    model=MODEL,
    output_type=Evaluation,
)


async def solve(task: str) -> str:
    items: list[TResponseInputItem] = [{"role": "user", "content": task}]
    for _ in range(MAX_ATTEMPTS):
        outline = await Runner.run(outliner, items)
        items = outline.to_input_list()
        evaluation = (await Runner.run(judge, items)).final_output
        if evaluation.score == "pass":
            break
        items.append({"role": "user", "content": f"Feedback: {evaluation.feedback}"})
    return outline.final_output


if __name__ == "__main__":
    print(asyncio.run(solve(" ".join(sys.argv[1:]) or "A detective story set on a ferry.")))

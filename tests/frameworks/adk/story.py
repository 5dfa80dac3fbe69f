"""A writer, a critic and a reviser. Usage: story.py URL WORDS TASK..., where the words choose how it is written."""

import asyncio
import sys
from pathlib import Path
from typing import Literal

import reflectrace as rt

URL, HOW, TASKS = sys.argv[1], sys.argv[2].split(","), sys.argv[3:]
if "before" in HOW:
    rt.instrument()

from google.adk import Event, Workflow  # noqa: E402
from google.adk.agents import LlmAgent, LoopAgent, RunConfig, SequentialAgent  # noqa: E402
from google.adk.agents.run_config import StreamingMode  # noqa: E402
from google.adk.models import Gemini  # noqa: E402
from google.adk.runners import InMemoryRunner  # noqa: E402
from google.adk.tools import ToolContext, exit_loop  # noqa: E402
from google.genai import types  # noqa: E402
from pydantic import BaseModel  # noqa: E402

if "changed" in HOW:
    del sys.modules["google.adk.workflow"].BaseNode.run
if "after" in HOW or "changed" in HOW:
    rt.instrument()
if "otel" in HOW:
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    trace.set_tracer_provider(TracerProvider())

MODEL = Gemini(model="gemini-2.5-flash", base_url=URL)


def lookup(topic: str, tool_context: ToolContext) -> dict:
    """Find a fact."""
    with Path("tool_calls").open("a") as log:
        log.write(f"{topic}\n")
    if topic == "nothing":
        raise LookupError(topic)
    tool_context.state["place"] = topic
    tool_context.state["seen"].append(topic)
    return {"fact": f"{topic} has a night shift"}


def agent(name, instruction, **more):
    contents = "default" if "history" in HOW else "none"
    return LlmAgent(name=name, model=MODEL, instruction=instruction, include_contents=contents, **more)


def loop():
    writer = agent(
        "alpha",
        "You write the first draft of a very short story.\nTopic: {topic}",
        tools=[rt.tool(lookup) if "decorated" in HOW else lookup],
        output_key="document",
    )
    shown = "**Document:**\n```\n{document}\n```\n"
    if "critic_exits" in HOW:
        task, tools = "If it is complete, call exit_loop. Otherwise say what it lacks.", [exit_loop]
    else:
        task, tools = 'Say what it lacks, or else respond exactly "No major issues found."', []
    critic = agent(
        "beta",
        f"You read a story set on a {{place}} {{seen}}.\n{shown}{task}",
        tools=tools,
        output_key="notes",
    )
    reviser = agent(
        "gamma",
        f"You refine a story.\n{shown}**Notes:**\n{{notes}}\n"
        "If the notes find nothing, call exit_loop. Otherwise apply them, and output only the story.",
        tools=[exit_loop],
        output_key="document",
    )
    rounds = LoopAgent(name="rounds", sub_agents=[critic, reviser], max_iterations=3)
    return SequentialAgent(name="pipeline", sub_agents=[writer, rounds])


class Grade(BaseModel):
    grade: Literal["pass", "fail"]
    feedback: str


def graph():
    def delta(node_input: str):
        return Event(state={"topic": node_input})

    def epsilon(node_input: Grade, ctx):
        ctx.state["rounds"] = ctx.state.get("rounds", 0) + 1
        return Event(route="done" if node_input.grade == "pass" or ctx.state["rounds"] == 3 else "again")

    writer = LlmAgent(
        name="alpha",
        model=MODEL,
        instruction="You write a very short story.\nTopic: {topic}\nNotes to apply, if any: {notes?}",
        tools=[lookup],
        output_key="document",
    )
    critic = LlmAgent(
        name="beta", model=MODEL, instruction="You read a story.", output_schema=Grade, output_key="notes"
    )
    edges = [("START", delta, writer, critic, epsilon), (epsilon, {"again": writer})]
    return Workflow(name="flow", edges=edges)


runner = InMemoryRunner(agent=graph() if "graph" in HOW else loop(), app_name="stories")
config = RunConfig(streaming_mode=StreamingMode.SSE if "streamed" in HOW else StreamingMode.NONE)


async def solve(task):
    ids = {"app_name": "stories", "user_id": "me"}
    session = await runner.session_service.create_session(**ids, state={"topic": task, "seen": []})
    message = types.Content(role="user", parts=[types.Part(text=task)])
    run = {"user_id": "me", "session_id": session.id, "new_message": message, "run_config": config}
    if "sync" in HOW:
        list(runner.run(**run))
    else:
        async for _ in runner.run_async(**run):
            pass
    return (await runner.session_service.get_session(**ids, session_id=session.id)).state["document"]


async def main():
    work = rt.episode(solve) if "decorated" in HOW else solve
    if "together" in HOW:
        return await asyncio.gather(*map(work, TASKS))
    return [await work(task) for task in TASKS]


try:
    print(*asyncio.run(main()), sep="\n")
except LookupError as error:
    print(repr(error))

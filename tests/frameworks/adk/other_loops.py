"""Loops that end in other ways. Usage: other_loops.py URL"""

import asyncio
import sys

from google.adk import Event, Workflow
from google.adk.agents import LlmAgent, LoopAgent, SequentialAgent
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.adk.tools import ToolContext
from google.genai import types

MODEL = Gemini(model="gemini-2.5-flash", base_url=sys.argv[1])


def leave(reason: str, tool_context: ToolContext):
    """End the loop. The model is asked once more after this."""
    tool_context.actions.escalate = True
    return {}


def writer():
    return LlmAgent(name="alpha", model=MODEL, instruction="You write a story.", output_key="document")


def pipeline():
    critic = LlmAgent(name="beta", model=MODEL, instruction="You read this: {document}", output_key="notes")
    told = "You refine this: {document}\nNotes: {notes}"
    reviser = LlmAgent(name="gamma", model=MODEL, instruction=told, tools=[leave], output_key="document")
    rounds = LoopAgent(name="rounds", sub_agents=[critic, reviser], max_iterations=2)
    return SequentialAgent(name="pipeline", sub_agents=[writer(), rounds])


def beta(node_input: str):
    passed = "confesses" in node_input
    feedback = "" if passed else "The outline has no ending. Say how the case is closed."
    return Event(output={"passed": passed, "feedback": feedback}, route="done" if passed else "again")


async def main():
    await InMemoryRunner(agent=pipeline()).run_debug("A story whose critic has words of its own.", quiet=True)

    first = writer()
    flow = Workflow(name="flow", edges=[("START", first, beta), (beta, {"again": first})])
    await InMemoryRunner(agent=flow).run_debug("A story whose critic is code.", quiet=True)

    runner, ids = InMemoryRunner(agent=pipeline()), {"user_id": "me", "session_id": "one"}
    await runner.session_service.create_session(app_name=runner.app_name, **ids)
    message = types.Content(role="user", parts=[types.Part(text="A story whose reader leaves.")])
    async for event in runner.run_async(new_message=message, **ids):
        if event.is_final_response():
            break


asyncio.run(main())

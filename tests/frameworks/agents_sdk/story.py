"""A writer and a judge. Usage: story.py WORDS TASK..., where the words choose how it is written."""

import asyncio
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

HOW, TASKS = sys.argv[1].split(","), sys.argv[2:]

if "before" in HOW:
    import reflectrace as rt

    rt.instrument()

import agents  # noqa: E402
from agents import Agent, GuardrailFunctionOutput, Runner, function_tool, output_guardrail  # noqa: E402

import reflectrace as rt  # noqa: E402

if "changed" in HOW:
    del agents.OutputGuardrail.run
if "after" in HOW or "changed" in HOW:
    rt.instrument()
if "chat" in HOW:
    agents.set_default_openai_api("chat_completions")
if "otel" in HOW:
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    trace.set_tracer_provider(TracerProvider())

spans = []
if "traced" in HOW:

    class Local(agents.TracingProcessor):
        on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = lambda *_: None

        def on_span_end(self, span):
            spans.append(span)

    agents.set_trace_processors([Local()])
    agents.set_tracing_disabled(False)


def lookup(topic: str) -> dict:
    """Find a fact."""
    with Path("tool_calls").open("a") as log:
        log.write(f"{topic}\n")
    if topic == "nothing":
        raise LookupError(topic)
    return {"fact": f"{topic} has a night shift"}


@dataclass
class Evaluation:
    feedback: str
    score: Literal["pass", "needs_improvement", "fail"]


@output_guardrail
def gamma(context, agent, output):
    return GuardrailFunctionOutput(
        output_info="Leave out the secret word.", tripwire_triggered="password" in output
    )


archive = Agent(name="delta", instructions="Answer from the archive.")
tools = [
    function_tool(rt.tool(lookup) if "decorated" in HOW else lookup),
    archive.as_tool(tool_name="ask_archive", tool_description="Ask the archive."),
]
writer = Agent(
    name="alpha",
    instructions="You write a very short story outline. If there is feedback, use it.",
    tools=tools,
    output_guardrails=[gamma] if "guarded" in HOW else [],
)
judge = Agent(name="beta", instructions="You decide if an outline is good enough.", output_type=Evaluation)
first = Agent(name="desk", instructions="Pass the request on.", handoffs=[writer])
first = first if "handoff" in HOW else writer


async def run(agent, items):
    if "streamed" not in HOW:
        return await Runner.run(agent, items)
    # Only of OpenAI's own address does the SDK ask for a stream's usage by itself.
    config = agents.RunConfig(model_settings=agents.ModelSettings(include_usage=True))
    result = Runner.run_streamed(agent, items, run_config=config)
    async for _ in result.stream_events():
        pass
    return result


async def solve(task):
    items = [{"role": "user", "content": task}]
    for _ in range(3):
        outline = await run(first, items)
        items = outline.to_input_list()
        evaluation = (await run(judge, items)).final_output
        if evaluation.score == "pass":
            break
        items.append({"role": "user", "content": f"Feedback: {evaluation.feedback}"})
    return outline.final_output


def solve_sync(task):
    """The judge is shown the draft alone."""
    prompt = task
    for _ in range(3):
        outline = Runner.run_sync(first, prompt).final_output
        evaluation = Runner.run_sync(judge, outline).final_output
        if evaluation.score == "pass":
            break
        prompt = f"{task}\nYour last outline: {outline}\nFeedback: {evaluation.feedback}"
    return outline


async def solve_guarded(task):
    prompt = task
    for _ in range(3):
        try:
            return (await run(first, prompt)).final_output
        except agents.OutputGuardrailTripwireTriggered as tripped:
            result = tripped.guardrail_result
            prompt = (
                f"{task}\nYour outline: {result.agent_output}\nIt was rejected: {result.output.output_info}"
            )
    return "gave up"


async def main():
    work = rt.episode(solve) if "decorated" in HOW else solve_guarded if "no_judge" in HOW else solve
    if "together" in HOW:
        return await asyncio.gather(*map(work, TASKS))
    return [await work(task) for task in TASKS]


try:
    print(*(map(solve_sync, TASKS) if "sync" in HOW else asyncio.run(main())), sep="\n")
except agents.OutputGuardrailTripwireTriggered:
    print("tripped")
if "traced" in HOW:
    print(sum(span.span_data.type == "agent" for span in spans), "agent spans")

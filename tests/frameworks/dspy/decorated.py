"""Beside decorators and another tracer, with `rt.instrument()` after the import."""

import answers
import dspy
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import reflectrace as rt

trace.set_tracer_provider(TracerProvider())
rt.instrument()
agent = dspy.ReAct("question -> answer", tools=[rt.tool(answers.look_up)])
program = dspy.BestOfN(agent, N=2, reward_fn=rt.critique(answers.brevity), threshold=1.0)


@rt.episode
def solve(question):
    return program(question=question).answer


solve("react: Peru, which knows")

"""Beside decorators and another tracer, with `rt.instrument()` after the import."""

import people
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import reflectrace as rt

trace.set_tracer_provider(TracerProvider())
rt.instrument()


@rt.generate
def write(task):
    return people.solve(task).name


@rt.critique
def judge(draft):
    return people.client.create(**people.asking(f"Your opinion, please: {draft.lower()}", people.Opinion))


rt.episode(people.solve)("tools: Ada, who learns")
rt.episode(lambda task: judge(write(task)))("tools: Bob, who learns")

"""Plan the tool calls, run them, answer, and check the answer. A failed check leads to a new plan.

Usage: python examples/plan_execute.py ["What do 2 tents and a stove cost?"]
"""

import os
import sys
from typing import Annotated, Literal

from openai import OpenAI
from pydantic import BaseModel, Field

import reflectrace as rt

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
MAX_ATTEMPTS = 3
SHOP = {
    "tent": {"price": 120, "stock": 3, "grams": 1900},
    "stove": {"price": 45, "stock": 0, "grams": 350},
    "lantern": {"price": 18, "stock": 12, "grams": 200},
    "kettle": {"price": 22, "stock": 5, "grams": 150},
}

client = OpenAI()


@rt.tool
def price(item: str) -> str:
    return f"${SHOP[item]['price']}"


@rt.tool
def stock(item: str) -> str:
    return f"{SHOP[item]['stock']} in stock"


@rt.tool
def weight(item: str) -> str:
    return f"{SHOP[item]['grams']} g"


TOOLS = {"price": price, "stock": stock, "weight": weight}

# A small model rambles until its JSON is cut off, unless the schema limits it.
ShortText = Annotated[str, Field(max_length=160)]


class Call(BaseModel):
    tool: Literal["price", "stock", "weight"]
    item: ShortText


class Plan(BaseModel):
    calls: list[Call] = Field(min_length=1, max_length=4)


class Answer(BaseModel):
    working: ShortText
    number: int


class Check(BaseModel):
    passed: bool
    feedback: ShortText


def ask(prompt: str, shape: type[BaseModel]):
    messages = [{"role": "user", "content": f"{prompt}\nReply in JSON, briefly."}]
    reply = client.chat.completions.parse(
        model=MODEL, messages=messages, response_format=shape, max_completion_tokens=250
    )
    return reply.choices[0].message.parsed


@rt.plan(output=lambda plan: ", ".join(f"{call.tool}({call.item})" for call in plan.calls))
def make_plan(task: str, feedback: str) -> Plan:
    tools = f"The tools price, stock and weight each look up one item of: {', '.join(SHOP)}."
    return ask(f"{tools}\nQuestion: {task}\n{feedback}List the tool calls that the question needs.", Plan)


def execute(call: Call) -> str:
    try:
        result = TOOLS[call.tool](call.item)
    except KeyError:
        result = "no such item"
    return f"{call.tool} of {call.item}: {result}"


@rt.generate(output=lambda answer: f"{answer.working}\nAnswer: {answer.number}")
def answer(task: str, facts: str, feedback: str) -> Answer:
    return ask(f"{facts}\nQuestion: {task}\n{feedback}Give one line of working, then the number.", Answer)


@rt.critique
def self_check(task: str, facts: str, result: Answer) -> Check:
    claim = f"Question: {task}\nAnswer: {result.number} ({result.working})"
    return ask(f"{facts}\n{claim}\nDo the facts prove the answer? If not, say what is wrong.", Check)


@rt.episode(agent="plan_execute", task=lambda task: task, max_attempts=MAX_ATTEMPTS)
def solve(task: str, expected: int | None = None) -> int:
    feedback = ""
    for _ in range(MAX_ATTEMPTS):
        plan = make_plan(task, feedback)
        facts = "\n".join(execute(call) for call in plan.calls)
        result = answer(task, facts, feedback)
        check = self_check(task, facts, result)
        if expected is not None:
            # A model that checks itself can be wrong both ways. The outcome shows when.
            rt.outcome(correct=result.number == expected)
        if check.passed:
            break
        feedback = f"The last answer was rejected: {check.feedback}\n"
    return result.number


if __name__ == "__main__":
    task = " ".join(sys.argv[1:])
    print(solve(task) if task else solve("What do 2 tents and a stove cost?", expected=285))

"""Reflexion around a ReAct loop: search, answer, be graded, and keep a lesson for later attempts and tasks.

Usage: python examples/reflexion.py ["Which island does the Petrel sail to?" "Skarra"]
"""

import os
import re
import sys
from typing import Annotated, Literal

from openai import OpenAI
from pydantic import BaseModel, Field

import reflectrace as rt

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
MAX_ATTEMPTS = 4
MAX_ACTIONS = 4
# Made up, so that a model has to search.
PAGES = {
    "Petrel": "The Petrel is a ferry, built in 1987. It sails from Port Ember to Skarra.",
    "Curlew": "The Curlew is a ferry, built in 2004. It sails from Skarra to Little Onsay.",
    "Port Ember": "Port Ember is a mainland town on the river Tull. It exports slate.",
    "Skarra": "Skarra is an island that exports wool. Its lighthouse is Gannet Light.",
    "Little Onsay": "Little Onsay is an island that exports salt. It has no lighthouse.",
    "Gannet Light": "Gannet Light is a red lighthouse, first lit in 1871.",
}
INSTRUCTIONS = (
    "Answer from an encyclopedia. Reply in JSON with a short thought and one action:"
    ' "search" with the title of a page, or "finish" with the answer.'
)
# A small model searches only when it has seen how.
WORKED_EXAMPLE = [
    {"role": "user", "content": "How tall is Mount Orra?"},
    {
        "role": "assistant",
        "content": '{"thought": "Look it up.", "action": "search", "argument": "Mount Orra"}',
    },
    {"role": "user", "content": "Page: Mount Orra is 812 m tall."},
    {
        "role": "assistant",
        "content": '{"thought": "The page says.", "action": "finish", "argument": "812 m"}',
    },
]

client = OpenAI()
memory: list[str] = []

# A small model rambles until its JSON is cut off, unless the schema limits it.
ShortText = Annotated[str, Field(max_length=160)]


class Move(BaseModel):
    thought: ShortText
    action: Literal["search", "finish"]
    argument: ShortText


@rt.tool
def search(title: str) -> str:
    pages = (page for name, page in PAGES.items() if name.lower() in title.lower())
    return next(pages, "No page has that title.")


@rt.memory("read")
def recall() -> list[str]:
    return memory[-3:]


@rt.memory("write")
def remember(lesson: str) -> None:
    memory.append(lesson)


@rt.generate(output=lambda result: result[0])
def react(question: str, lessons: list[str]) -> tuple[str, list[str]]:
    """The answer, and what was done to reach it."""
    system = "\n".join([INSTRUCTIONS, *(f"Lesson: {lesson}" for lesson in lessons)])
    messages = [{"role": "system", "content": system}, *WORKED_EXAMPLE, {"role": "user", "content": question}]
    trail = []
    for _ in range(MAX_ACTIONS):
        reply = client.chat.completions.parse(
            model=MODEL, messages=messages, response_format=Move, max_completion_tokens=200
        ).choices[0]
        move = reply.message.parsed
        if move.action == "finish":
            return move.argument, trail
        page = search(move.argument)
        trail.append(f"Searched for {move.argument}: {page}")
        messages += [
            {"role": "assistant", "content": reply.message.content},
            {"role": "user", "content": f"Page: {page}"},
        ]
    return "(no answer)", trail


@rt.critique
def grade(answer: str, expected: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(expected)}(?!\w)", answer, re.IGNORECASE))


@rt.reflect
def draw_lesson(question: str, trail: list[str], answer: str) -> str:
    request = "That was wrong. In one sentence, how should you search next time?"
    prompt = "\n".join([f"Question: {question}", *trail, f"Your answer: {answer}", request])
    reply = client.chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": prompt}], max_completion_tokens=60
    )
    return (reply.choices[0].message.content or "").strip()


@rt.episode(agent="reflexion", task=lambda question: question, max_attempts=MAX_ATTEMPTS)
def solve(question: str, expected: str) -> str:
    for _ in range(MAX_ATTEMPTS):
        answer, trail = react(question, recall())
        if grade(answer, expected):
            break
        remember(draw_lesson(question, trail, answer))
    return answer


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(solve(*sys.argv[1:]))
    elif len(sys.argv) == 1:
        # The second question starts with the lessons of the first.
        print(solve("What does the island that the Petrel sails to export?", "wool"))
        print(solve("When was the lighthouse of Skarra first lit?", "1871"))
    else:
        sys.exit("Give a question and its answer, each in quotes: Reflexion needs a grade to learn from.")

"""Extraction as instructor's documentation writes it. The first word of a task chooses the client."""

import asyncio
import sys
from typing import Annotated

import instructor
import openai
from instructor.core import InstructorRetryException
from pydantic import BaseModel, BeforeValidator, field_validator

MODEL = "gpt-4o-mini"
client = instructor.from_openai(openai.OpenAI())


class Person(BaseModel):
    name: str

    @field_validator("name")
    @classmethod
    def capitals(cls, name):
        if not name.isupper():
            raise ValueError("Use capitals.")
        return name


class Checked(BaseModel):
    name: Annotated[str, BeforeValidator(instructor.llm_validator("In capitals", client=client, model=MODEL))]


class Opinion(BaseModel):
    passed: bool
    feedback: str


def asking(task, response_model=Person):
    messages = [{"role": "user", "content": task}]
    return {"model": MODEL, "response_model": response_model, "messages": messages, "max_retries": 2}


def judged(task):
    messages = [{"role": "user", "content": task}]
    for _ in range(3):
        draft = openai.chat.completions.create(model=MODEL, messages=messages).choices[0].message.content
        opinion = client.create(**asking(f"Your opinion, please: {draft}", Opinion))
        if opinion.passed:
            break
        messages += [{"role": "assistant", "content": draft}, {"role": "user", "content": opinion.feedback}]
    return draft


def in_mode(mode):
    return lambda task: instructor.from_openai(openai.OpenAI(), mode=mode).create(**asking(task))


SHAPES = {
    "tools": lambda task: client.chat.completions.create(**asking(task)),
    "json": in_mode(instructor.Mode.JSON),
    "fenced": in_mode(instructor.Mode.MD_JSON),
    "provider": lambda task: instructor.from_provider(f"openai/{MODEL}").create(**asking(task)),
    "patched": lambda task: instructor.patch(openai.OpenAI()).chat.completions.create(**asking(task)),
    "checked": lambda task: client.create(**asking(task, Checked)),
    "judged": judged,
}


def solve(task):
    try:
        return SHAPES[task.partition(":")[0]](task)
    except InstructorRetryException as error:
        return error.n_attempts


async def at_once(tasks):
    client = instructor.from_openai(openai.AsyncOpenAI())
    return await asyncio.gather(*(client.create(**asking(task)) for task in tasks), return_exceptions=True)


if __name__ == "__main__":
    how, *tasks = sys.argv[1:]
    print(asyncio.run(at_once(tasks)) if how == "at-once" else [*map(solve, tasks)])

"""Score a draft by dimension, as JSON, and improve it until the mean reaches a threshold.

Usage: python examples/score_improve.py ["Describe a folding bicycle in one sentence, for a shop."]
"""

import os
import sys
from statistics import fmean

from openai import OpenAI
from pydantic import BaseModel, Field

import reflectrace as rt

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
MAX_ATTEMPTS = 4
THRESHOLD = 8.5

client = OpenAI()


class Scores(BaseModel):
    clarity: int = Field(ge=1, le=10)
    brevity: int = Field(ge=1, le=10)
    relevance: int = Field(ge=1, le=10)


class Grade(BaseModel):
    scores: Scores
    # A small model rambles until its JSON is cut off, unless the schema limits it.
    feedback: str = Field(max_length=160)


@rt.generate
def write(task: str, draft: str | None = None, feedback: str | None = None) -> str:
    prompt = task
    if draft is not None:
        prompt += f"\nLast draft: {draft}\nFeedback: {feedback}\nReply with a better draft only."
    reply = client.chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": prompt}], max_completion_tokens=100
    )
    return (reply.choices[0].message.content or "").strip()


# The scores and the feedback are read from the returned model. `pass_at` says which mean is a pass.
@rt.critique(pass_at=THRESHOLD)
def grade(task: str, draft: str) -> Grade:
    prompt = (
        f"Task: {task}\nDraft: {draft}\n"
        "Score the draft from 1 to 10 for clarity, brevity and relevance."
        " As feedback, say in one short sentence what to change. Reply in JSON."
    )
    reply = client.chat.completions.parse(
        model=MODEL,
        messages=[{"role": "user", "content": prompt}],
        response_format=Grade,
        max_completion_tokens=200,
    )
    return reply.choices[0].message.parsed


@rt.episode(
    agent="score_improve",
    variant=lambda keep_best: "keep-best" if keep_best else "keep-last",
    task=lambda task: task,
    max_attempts=MAX_ATTEMPTS,
)
def solve(task: str, keep_best: bool = True) -> str:
    draft = feedback = None
    for _ in range(MAX_ATTEMPTS):
        draft = write(task, draft, feedback)
        result = grade(task, draft)
        if fmean(result.scores.model_dump().values()) >= THRESHOLD:
            break
        feedback = result.feedback
    # A revision can be worse than the draft before it.
    return rt.best(default=draft) if keep_best else draft


if __name__ == "__main__":
    print(solve(" ".join(sys.argv[1:]) or "Describe a folding bicycle in one sentence, for a shop."))

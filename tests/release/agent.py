"""The agent behind the files in `format_1/`. The recordings replay against it, so what it does must not change."""

import json
from dataclasses import dataclass

import anthropic
import openai

import reflectrace as rt


@dataclass
class Page:
    title: str
    number: int


@rt.tool
def look_up(topic):
    return Page(topic, 7), ["wet", "grey"]


@rt.memory("read")
def recall(topic):
    return [f"A poem about {topic} needs a season in it."]


@rt.memory("write")
def remember(lesson):
    return None


@rt.generate
def write(topic, notes):
    messages = [{"role": "user", "content": f"Write a line about {topic}. {' '.join(notes)}"}]
    with openai.OpenAI() as client:
        stream = client.chat.completions.create(
            model="gpt-4o-mini", messages=messages, stream=True, stream_options={"include_usage": True}
        )
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)


@rt.critique
def measure(draft):
    """It asks no model, so a replay has to rebuild the `Review` from the recording."""
    return rt.Review(
        passed="autumn" in draft, scores={"length": 1.0}, feedback="Name the season in the line."
    )


@rt.critique(pass_at=7)
def grade(draft):
    with openai.OpenAI() as client:
        return json.loads(client.responses.create(model="gpt-4o-mini", input=f"Grade: {draft}").output_text)


@rt.reflect
def reflect(feedback):
    with anthropic.Anthropic() as client:
        messages = [{"role": "user", "content": f"What should change? {feedback}"}]
        return client.messages.create(model="claude-haiku-4-5", max_tokens=50, messages=messages)


@rt.episode(agent="poet", max_attempts=3, labels={"tenant": "a"})
def solve(topic):
    page, _ = look_up(topic)
    notes = recall(page.title)
    for _ in range(3):
        draft = write(topic, notes)
        review, _ = measure(draft), grade(draft)
        if review.passed:
            break
        notes = [*notes, reflect(review.feedback).content[0].text]
        remember(notes[-1])
    rt.outcome(correct=review.passed)
    return draft

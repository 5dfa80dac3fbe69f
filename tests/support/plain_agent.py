"""An agent with no trace of reflectrace in it, and a model for it to talk to."""

import re

TASKS = ("rain on a tin roof", "snow in the old harbour", "wind over dry grass")

SOURCE = """
import json, os, sys
import httpx

def ask(system, prompt):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    response = CLIENT.post(url, json={"model": "gpt-4o-mini", "messages": messages})
    response.raise_for_status()
    return response.json()["choices"][0]["message"]["content"]

CLIENT = httpx.Client(verify=False)

def write(task, draft, feedback):
    again = f"\\nYour draft: {draft}\\nThe editor: {feedback}" if draft else ""
    return ask("You are a poet.", f"Write a line about {task}.{again}")

def judge(draft):
    return ask("You are an editor.", f"Judge this line: {draft}")

def solve(task):
    draft = feedback = None
    for _ in range(4):
        draft = write(task, draft, feedback)
        feedback = judge(draft)
        if feedback.startswith("APPROVED"):
            break
    return draft
"""
BATCH = f"{SOURCE}\nfor task in {TASKS}:\n    print(solve(task))\n"


def answer(request):
    """The line about rain passes at its second attempt. The others never change, and never pass."""
    system, prompt = (message["content"] for message in request["messages"])
    if "editor" in system:
        return "APPROVED" if "drums" in prompt else "NOT APPROVED. Give the reader a sound to hear."
    task = re.search(r"about (.*)\.", prompt)[1]
    return (
        f"All night the {task} drums" if "rain" in task and "editor" in prompt else f"I saw the {task} today"
    )

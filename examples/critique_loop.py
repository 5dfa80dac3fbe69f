"""Write, ask an editor, and revise until the editor says APPROVED. The whole loop is one function.

Usage: python examples/critique_loop.py ["Write a one-sentence apology for a late delivery."]
"""

import os
import sys

from openai import OpenAI

import reflectrace as rt

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
MAX_ATTEMPTS = 4
EDITOR = [
    {"role": "system", "content": "You are an editor. Reply APPROVED, or NOT APPROVED and what to fix."},
    # A small model keeps to the format only when it has seen it.
    {"role": "user", "content": "Task: Thank a customer.\nDraft: Thank you for your order!"},
    {"role": "assistant", "content": "APPROVED"},
    {"role": "user", "content": "Task: Invite the team to lunch.\nDraft: Food is good."},
    {"role": "assistant", "content": "NOT APPROVED. Say when and where the lunch is."},
]

client = OpenAI()


def ask(messages: list) -> str:
    reply = client.chat.completions.create(model=MODEL, messages=messages, max_completion_tokens=100)
    return (reply.choices[0].message.content or "").strip()


@rt.episode(agent="critique_loop", max_attempts=MAX_ATTEMPTS)
def solve(task: str) -> str:
    conversation = [{"role": "user", "content": task}]
    for _ in range(MAX_ATTEMPTS):
        # A block's output is the reply of the model call inside it.
        with rt.generate("write"):
            draft = ask(conversation)
        with rt.critique("edit"):
            feedback = ask([*EDITOR, {"role": "user", "content": f"Task: {task}\nDraft: {draft}"}])
        # Not `"APPROVED" in feedback`, which is true of "NOT APPROVED" too.
        if feedback.lstrip("*").upper().startswith("APPROVED"):
            break
        conversation += [
            {"role": "assistant", "content": draft},
            {"role": "user", "content": f"An editor says: {feedback}\nReply with the revised text only."},
        ]
    return draft


if __name__ == "__main__":
    print(solve(" ".join(sys.argv[1:]) or "Write a one-sentence apology for a late delivery."))

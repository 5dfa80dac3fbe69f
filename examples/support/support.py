"""Answers support tickets: one model writes a reply, and another reviews it. It has no reflectrace in it.

Usage: reflectrace run -- python support.py ["Order 1001: the kettle leaks. I want a refund."]

It asks a scripted stand-in, unless SUPPORT_MODEL names a real model. That also needs OPENAI_API_KEY.
"""

import os
import sys
from pathlib import Path

import requests
import scripted_model

WRITER = "You answer customers of a kitchen shop. Be brief."
REVIEWER = """You review replies to customers. Answer APPROVED, or NOT APPROVED and a list of what to fix.
A reply apologises, quotes the order number, and gives the figure that the customer needs.
Do not write any of the reply yourself.
Refunds take 5 days. The warranty lasts 24 months."""
MAX_ATTEMPTS = 3

MODEL = os.environ.get("SUPPORT_MODEL", "scripted")
URL = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1")
KEY = os.environ.get("OPENAI_API_KEY", "")
if MODEL == "scripted":
    URL, KEY = scripted_model.serve(), "unused"


def ask(system: str, *turns: str) -> str:
    messages = [{"role": "system", "content": system}]
    messages += [{"role": ("user", "assistant")[at % 2], "content": turn} for at, turn in enumerate(turns)]
    response = requests.post(
        f"{URL}/chat/completions",
        json={"model": MODEL, "messages": messages},
        headers={"Authorization": f"Bearer {KEY}"},
        timeout=60,
    )
    response.raise_for_status()
    return response.json()["choices"][0]["message"]["content"]


def answer(ticket: str) -> str | None:
    """The approved reply, or None if a person has to take over."""
    turns = [ticket]
    for _ in range(MAX_ATTEMPTS):
        reply = ask(WRITER, *turns)
        review = ask(REVIEWER, f"Ticket: {ticket}\nReply: {reply}")
        if review.startswith("APPROVED"):
            return reply
        turns += [reply, f"{review}\nWrite the reply again."]
    return None


if __name__ == "__main__":
    tickets = sys.argv[1:] or Path(__file__).with_name("tickets.txt").read_text("utf-8").splitlines()
    replies = [answer(ticket) for ticket in tickets]
    print(f"The {MODEL} model answered {sum(map(bool, replies))} of {len(tickets)} tickets.")

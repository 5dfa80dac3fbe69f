"""A scripted stand-in for a model, behind OpenAI's chat API. It is a few rules, and no language model.

As a writer, it is careless at first and mends what a review names. It gives a figure only if its prompt
holds one, and is vague otherwise. As a reviewer, it checks the reply against the figures in its own prompt.
So an instruction helps only if it supplies the right figure. Token counts are estimates.
"""

import json
import os
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from typing import NamedTuple

CHARACTERS_PER_TOKEN = 4


class Topic(NamedTuple):
    word: str  # in a ticket about it, and in the sentence of a prompt that has its figure
    figure: str  # a pattern
    exact: str
    vague: tuple[str, ...]
    complaint: str


TOPICS = [
    Topic(
        "refund",
        r"\d+ (?:\w+ )?days",
        "Your refund will reach you in {}.",
        ("Your refund is on its way.", "Your refund will reach you soon.", "Your refund will reach you very soon."),
        "Say how many days the refund takes.",
    ),
    Topic(
        "warranty",
        r"\d+ months",
        "The warranty lasts {}.",
        ("It may be under warranty.", "Our warranty is a generous one.", "It may be under warranty."),
        "State the length of the warranty.",
    ),
    Topic(
        "parcel",
        r"\w+day\b",
        "Your parcel arrives on {}.",
        ("Your parcel is with the courier.",),
        "Give the delivery date.",
    ),
]  # fmt: skip


def topic_of(ticket: str) -> Topic | None:
    return next((topic for topic in TOPICS if topic.word in ticket.lower()), None)


def figure_in(text: str, topic: Topic) -> str | None:
    found = re.search(rf"{topic.word}[^.\n]*?({topic.figure})", text, re.IGNORECASE)
    return found[1] if found else None


def order_in(ticket: str) -> str:
    found = re.search(r"order \d+", ticket, re.IGNORECASE)
    return found[0].lower() if found else "your order"


def write(system: str, ticket: str, reviews: list[str]) -> str:
    told = " ".join([system, *reviews]).lower()
    # Which slip it makes depends on the ticket alone, so every run is the same.
    slip = zlib.crc32(ticket.encode()) % 2
    sentences = []
    if slip or "apologise" in told:
        sentences.append("We are sorry for the trouble.")
    if not slip or "order number" in told:
        sentences.append(f"We have looked at {order_in(ticket)}.")
    if (topic := topic_of(ticket)) is None:
        sentences.append("We will put it right at no charge.")
    elif figure := figure_in(system, topic):
        sentences.append(topic.exact.format(figure))
    else:
        sentences.append(topic.vague[len(reviews) % len(topic.vague)])
    return " ".join(sentences)


def review(system: str, ticket: str, reply: str) -> str:
    faults = []
    if "sorry" not in reply:
        faults.append("Apologise to the customer.")
    if order_in(ticket) not in reply:
        faults.append("Quote the order number.")
    if topic := topic_of(ticket):
        given = figure_in(reply, topic)
        if given is None or given != figure_in(system, topic):
            faults.append(topic.complaint)
    return "\n- ".join(["NOT APPROVED", *faults]) if faults else "APPROVED"


def reply_to(messages: list[dict]) -> str:
    system = "\n".join(message["content"] for message in messages if message["role"] == "system")
    first, *later = (message["content"] for message in messages if message["role"] == "user")
    ticket, is_review, reply = first.partition("\nReply: ")
    return review(system, ticket, reply) if is_review else write(system, ticket, later)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        text = reply_to(messages)
        read = sum(len(message["content"]) for message in messages) // CHARACTERS_PER_TOKEN
        written = len(text) // CHARACTERS_PER_TOKEN
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        body = json.dumps({"model": "scripted", "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: object) -> None:
        """Requests are not printed."""


def serve() -> str:
    """Starts it in a thread, on a free port of this machine, and returns its base URL."""
    os.environ["no_proxy"] = "127.0.0.1"  # A proxy could not reach it.
    server = TCPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_address[1]}/v1"

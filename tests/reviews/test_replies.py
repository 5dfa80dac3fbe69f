import json
from types import SimpleNamespace

import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion, ParsedChatCompletion
from openai.types.responses import Response
from pydantic import BaseModel

from reflectrace.model import Review
from reflectrace.recorded.snapshot import Snapshots
from reflectrace.reviews import read_review

TEXT = "Score: 4/10\nNOT APPROVED"
FIELDS = {"passed": False, "score": 4, "feedback": "Cite the second claim."}


class Verdict(BaseModel):
    passed: bool
    score: int
    feedback: str


def read(value):
    return read_review(Snapshots().take(value))


def completion(kind=ChatCompletion, **message):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    return kind(id="c", created=1, model="m", object="chat.completion", choices=[choice])


def calling(name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return completion(tool_calls=[{"id": "t", "type": "function", "function": function}])


def response(item):
    return Response.construct(object="response", status="completed", output=[item])


def anthropic_message(*content):
    usage = {"input_tokens": 1, "output_tokens": 1}
    return Message(id="m", model="m", role="assistant", type="message", content=content, usage=usage)


@pytest.mark.parametrize(
    "reply",
    [
        completion(content=TEXT),
        completion(content=TEXT).choices[0],
        completion(content=TEXT).choices[0].message,
        response(
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": TEXT}]}
        ),
        anthropic_message(
            {"type": "thinking", "thinking": "PASS", "signature": ""}, {"type": "text", "text": TEXT}
        ),
        SimpleNamespace(type="ai", content=TEXT, tool_calls=[], response_metadata={"status": "ok"}),
        SimpleNamespace(content=TEXT),
        {"done": True, "message": {"role": "assistant", "content": TEXT}},
        {"done": True, "model": "m", "response": TEXT},
        {"candidates": [{"content": {"parts": [{"text": "PASS", "thought": True}, {"text": TEXT}]}}]},
        [{"role": "user", "content": "APPROVED"}, {"role": "assistant", "content": TEXT}],
        {"messages": [{"role": "assistant", "content": TEXT}]},
    ],
)
def test_a_reply_is_read_as_its_text(reply):
    assert read(reply) == Review(False, 4, feedback=TEXT)


@pytest.mark.parametrize(
    "reply",
    [
        completion(content=json.dumps(FIELDS)),
        completion(ParsedChatCompletion[Verdict], parsed=FIELDS),
        calling("submit_review", FIELDS),
        response({"type": "function_call", "call_id": "t", "name": "grade", "arguments": json.dumps(FIELDS)}),
        anthropic_message({"type": "tool_use", "id": "t", "name": "grade", "input": FIELDS}),
        SimpleNamespace(type="ai", content="", tool_calls=[{"name": "Grade", "args": FIELDS}]),
    ],
)
def test_structured_output_and_tool_calls(reply):
    assert read(reply) == Review(**FIELDS)


@pytest.mark.parametrize(
    ("name", "passed"), [("approve", True), ("exit_loop", True), ("request_changes", False), ("search", None)]
)
def test_the_name_of_a_tool_may_be_the_verdict(name, passed):
    assert read(calling(name, {})) == Review(passed)


def test_a_refusal_is_no_rejection():
    assert read(completion(refusal="I cannot approve this.")) == Review()

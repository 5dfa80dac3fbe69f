"""One answer is one draft, whichever piece of a response holds it."""

import json

import pytest
from anthropic.types import TextBlock, ThinkingBlock, ToolUseBlock
from google.genai.types import Candidate, Content, Part

from reflectrace.core.values import plain
from reflectrace.providers.replies import thinking_in
from reflectrace.recorded.snapshot import Snapshots
from reflectrace.reviews import read_review
from reflectrace.reviews.drafts import as_draft, output_in

THOUGHT, ANSWER, CALL = "Verdict: PASS", "Verdict: FAIL", 'look({"page": 1})'
BLOCKS = [
    ThinkingBlock(type="thinking", thinking=THOUGHT, signature="s"),
    TextBlock(type="text", text=ANSWER),
]
PARTS = [Part(text=THOUGHT, thought=True), Part(text=ANSWER, thought_signature=b"s")]
RESPONSE = {"id": "c1", "choices": [{"message": {"role": "assistant", "content": ANSWER}}]}
PIECES = {
    "anthropic": BLOCKS,
    "gemini": PARTS,
    "candidate": Candidate(content=Content(role="model", parts=PARTS), avg_logprobs=-1),
    "bedrock": [{"reasoningContent": {"reasoningText": {"text": THOUGHT}}}, {"text": ANSWER}],
    "responses": [
        {"id": "r1", "type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
        {"id": "m1", "type": "message", "content": [{"type": "output_text", "text": ANSWER}]},
    ],
    "fenced": f"```thinking\n{THOUGHT}\n```\n{ANSWER}",
    "details": f'<details type="reasoning" done="true">{THOUGHT}</details>\n{ANSWER}',
    "tokens": f"<|think|>{THOUGHT}<|/think|>{ANSWER}",
}


@pytest.mark.parametrize("name", PIECES)
def test_a_piece_of_a_response_is_read_without_its_thinking(name):
    recorded = Snapshots().take(PIECES[name])
    assert (as_draft(recorded), thinking_in(recorded)) == (ANSWER, [THOUGHT])
    assert read_review(recorded).passed is False


@pytest.mark.parametrize(
    ("result", "draft"),
    [
        (ToolUseBlock(type="tool_use", id="t1", name="look", input={"page": 1}), CALL),
        ([{"id": "t1", "type": "function", "function": {"name": "look", "arguments": '{"page": 1}'}}], CALL),
        ((ANSWER, RESPONSE), [ANSWER, ANSWER]),
        ({"draft": f"<think>{THOUGHT}</think>{ANSWER}", "words": 2}, {"draft": ANSWER, "words": 2}),
        ([{"role": "user", "content": "Again"}, {"role": "assistant", "content": ANSWER}], ANSWER),
    ],
)
def test_calls_and_replies_inside_a_draft(result, draft):
    assert plain(as_draft(Snapshots().take(result))) == draft


@pytest.mark.parametrize(
    "result",
    [
        [{"text": "a"}, {"text": "b"}],
        {"thought": "Look it up", "text": "Paris"},
        {"type": "text", "text": "Name", "required": True},
        {"type": "function", "name": "main"},
        "Intro\n```\ncode\n```\nMore</details>\nEnd",
    ],
)
def test_the_agents_own_data_stays_whole(result):
    assert output_in(result) is None


def test_a_response_as_json_text_is_its_reply():
    assert as_draft(json.dumps(RESPONSE)) == ANSWER
    own = json.dumps({"id": 1, "role": "admin", "content": "Hello"})
    assert as_draft(own) == own

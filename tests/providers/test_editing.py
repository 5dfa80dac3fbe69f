"""Where each API takes an instruction, and which parts of a request are its words."""

import json

import pytest

from reflectrace.providers.editing import with_texts
from reflectrace.providers.http import Request
from reflectrace.providers.registry import CONVERSATION_KEYS, recognise

USER = {"role": "user", "content": "u"}
BLOCKS = [{"role": "user", "content": [{"text": "u"}]}]
PARTS = [{"role": "user", "parts": [{"text": "u"}]}]
CACHED = {"type": "text", "text": "s", "cache_control": {"type": "ephemeral"}}
GEMINI = "/v1beta/models/gemini-2.5-flash:generateContent"


def system(content, role="system"):
    return {"role": role, "content": content}


@pytest.mark.parametrize(
    ("path", "body", "changed"),
    [
        ("/chat/completions", {"messages": [USER]}, {"messages": [system("I"), USER]}),
        (
            "/chat/completions",
            {"messages": [system("a"), system("b", "developer"), USER, system("c")]},
            {"messages": [system("a"), system("b\n\nI", "developer"), USER, system("c")]},
        ),
        ("/completions", {"prompt": ["a", "b"]}, {"prompt": ["I\n\na", "I\n\nb"]}),
        ("/responses", {"input": "u", "previous_response_id": "r"}, {"instructions": "I"}),
        ("/responses", {"input": "u", "instructions": "s"}, {"instructions": "s\n\nI"}),
        ("/responses", {"input": "u", "prompt": {"id": "p"}}, {"input": [system("I", "developer"), USER]}),
        ("/messages", {"messages": [USER]}, {"system": "I"}),
        ("/messages", {"system": [CACHED]}, {"system": [CACHED, {"type": "text", "text": "I"}]}),
        (GEMINI, {"contents": PARTS}, {"systemInstruction": {"parts": [{"text": "I"}]}}),
        (
            GEMINI,
            {"system_instruction": {"parts": {"text": "s"}}},
            {"system_instruction": {"parts": [{"text": "s"}, {"text": "I"}]}},
        ),
        (
            GEMINI,
            {"contents": PARTS, "cachedContent": "c"},
            {"contents": [{"role": "user", "parts": [{"text": "u"}, {"text": "I"}]}]},
        ),
        ("/interactions", {"input": "u"}, {"system_instruction": "I"}),
        ("/model/nova/converse", {"system": [{"text": "s"}]}, {"system": [{"text": "s"}, {"text": "I"}]}),
        (
            "/model/amazon.titan-text/converse",
            {"messages": BLOCKS},
            {"messages": [{"role": "user", "content": [{"text": "u"}, {"text": "I"}]}]},
        ),
        ("/model/nova/invoke", {"messages": BLOCKS}, {"system": [{"text": "I"}]}),
        ("/model/claude/invoke", {"anthropic_version": "v", "messages": [USER]}, {"system": "I"}),
        ("/model/gpt-oss/invoke", {"messages": [USER]}, {"messages": [system("I"), USER]}),
        ("/model/mistral/invoke", {"prompt": "<s>[INST] u [/INST]"}, {"prompt": "<s>[INST] I\n\nu [/INST]"}),
        ("/model/titan/invoke", {"inputText": "u"}, {"inputText": "I\n\nu"}),
        ("/model/cohere/invoke", {"message": "u"}, {"preamble": "I"}),
        ("/api/chat", {"messages": [system("s"), USER]}, {"messages": [system("s\n\nI"), USER]}),
        ("/api/generate", {"prompt": "u"}, {"system": "I"}),
        ("/api/generate", {"prompt": "u", "raw": True}, {"prompt": "I\n\nu"}),
    ],
)
def test_an_instruction_goes_where_the_api_reads_it_and_only_once(path, body, changed):
    body = {"model": "m", **body}
    asked = recognise(Request("POST", f"http://127.0.0.1{path}", {}, json.dumps(body).encode()))
    once = asked.api.with_instruction(body, "I", asked.target.model)
    assert once == body | changed
    assert asked.api.with_instruction(once, "I", asked.target.model) == once
    assert body == asked.http.json


def test_only_the_words_of_a_prompt_are_edited():
    def request(words):
        parts = [
            {"type": "text", "text": words},
            {"type": "thinking", "thinking": "x", "signature": "x"},
            {"type": "tool_use", "id": "x", "name": "x", "input": {"text": "x"}},
            {"type": "tool_result", "tool_use_id": "x", "content": [{"type": "text", "text": words}]},
            {"type": "image_url", "image_url": {"url": "x"}},
            {"reasoningContent": {"reasoningText": {"text": "x"}}},
            {"toolResult": {"toolUseId": "x", "content": [{"json": {"x": words}}]}},
            {"text": "x", "thought": True},
            {"functionResponse": {"name": "x", "response": {"x": words}}},
        ]
        items = [
            {"type": "reasoning", "id": "x", "content": [{"text": "x"}]},
            {"type": "function_call_output", "call_id": "x", "output": words},
        ]
        messages = [{"role": "x", "name": "x", "content": parts}, *items]
        return {"model": "x", "tools": [{"name": "x"}], "system": words, "messages": messages}

    assert with_texts(request("x"), CONVERSATION_KEYS, lambda text: text.replace("x", "y")) == request("y")

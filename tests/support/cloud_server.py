"""A scripted model behind Gemini's, Bedrock's and Ollama's APIs, for the real clients to talk to."""

import base64
import json
from dataclasses import dataclass, field
from itertools import count
from struct import pack
from urllib.parse import unquote
from zlib import crc32

from tests.support import model_server
from tests.support.loopback import ApiHandler, ScriptedServer

INPUT_TOKENS, OUTPUT_TOKENS = 100, 20
_ids = count(1)


@dataclass
class Say:
    text: str = "ok"
    thinking: str = ""
    # A tool's name and its arguments.
    call: tuple[str, dict] | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    # Given, these are sent in place of what `text` would make.
    body: dict | None = None
    events: list | None = None
    # The connection is cut after the second event.
    breaks: bool = False


@dataclass
class Received:
    # As it was sent, with its escapes and its query.
    path: str
    headers: dict
    body: bytes


class CloudServer(ScriptedServer):
    def __init__(self):
        super().__init__(_Handler, answer=lambda request: Say())

    def will_say(self, *replies):
        self.replies.extend(Say(reply) if isinstance(reply, str) else reply for reply in replies)


class _Handler(ApiHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(Received(self.path, {k.lower(): v for k, v in self.headers.items()}, raw))
        path, request = unquote(self.path), json.loads(raw) if raw.startswith(b"{") else {}
        say = self.server.replies.popleft() if self.server.replies else self.server.answer(request)
        make, encode = next(api for sign, *api in _APIS if sign in path)
        body, events = make(path, request, say)
        streams = say.status == 200 and ("stream" in path.partition("?")[0] or request.get("stream"))
        parts = [*map(encode, say.events or events)] if streams else [json.dumps(say.body or body).encode()]
        self.send_response(say.status)
        headers = {
            "content-type": "text/event-stream" if streams else "application/json",
            "transfer-encoding": "chunked",
            "x-amzn-requestid": f"request-{next(_ids)}",
        }
        for name, value in (headers | say.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = say.breaks
        for part in parts[:2] if say.breaks else [*parts, b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))


def pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def _gemini(path, request, say):
    about = {"responseId": f"gemini-{next(_ids)}", "modelVersion": path.rpartition("/")[2].partition(":")[0]}
    thought = 5 if say.thinking else 0
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS - thought,
        "thoughtsTokenCount": thought,
    }

    def parts(split):
        return [
            *({"text": piece, "thought": True} for piece in split(say.thinking)),
            *({"text": piece} for piece in split(say.text)),
            *([{"functionCall": {"name": say.call[0], "args": say.call[1]}}] if say.call else []),
        ]

    def response(parts, **ending):
        candidate = {"content": {"role": "model", "parts": parts}, **ending}
        counts = usage if ending else {"promptTokenCount": INPUT_TOKENS}
        return {"candidates": [candidate], "usageMetadata": counts, **about}

    signature = {"thoughtSignature": base64.b64encode(about["responseId"].encode()).decode()}
    *whole, last = parts(lambda text: [text] if text else [])
    return response([*whole, last | signature], finishReason="STOP"), [
        *(response([part]) for part in parts(pieces)),
        response([{"text": "", **signature}], finishReason="STOP"),
    ]


def _ollama(path, request, say):
    def response(text, thinking, calls, **ending):
        said = {"thinking": thinking} if thinking else {}
        if path.endswith("/chat"):
            said = {"message": {"role": "assistant", "content": text, **said}}
            said["message"] |= {"tool_calls": calls} if calls else {}
        else:
            said["response"] = text
        now = f"2026-01-01T00:00:00.{next(_ids):06}Z"
        return {"model": request["model"], "created_at": now, **said, "done": bool(ending), **ending}

    calls = [{"function": {"name": say.call[0], "arguments": say.call[1]}}] if say.call else []
    ending = {"done_reason": "stop", "prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
    return response(say.text, say.thinking, calls, **ending), [
        *(response("", piece, []) for piece in pieces(say.thinking)),
        *(response(piece, "", []) for piece in pieces(say.text)),
        *([response("", "", calls)] if calls else []),
        response("", "", [], **ending),
    ]


def _converse(path, request, say):
    content, events = [], [{"messageStart": {"role": "assistant"}}]

    def add(block, deltas, start=None):
        at = {"contentBlockIndex": len(content)}
        content.append(block)
        events.extend([{"contentBlockStart": {**at, "start": start}}] if start else [])
        events.extend({"contentBlockDelta": {**at, "delta": delta}} for delta in deltas)
        events.append({"contentBlockStop": at})

    if say.thinking:
        deltas = [*({"text": piece} for piece in pieces(say.thinking)), {"signature": "signed"}]
        block = {"reasoningContent": {"reasoningText": {"text": say.thinking, "signature": "signed"}}}
        add(block, [{"reasoningContent": delta} for delta in deltas])
    if say.text:
        add({"text": say.text}, [{"text": piece} for piece in pieces(say.text)])
    if say.call:
        use = {"toolUseId": f"tool-{next(_ids)}", "name": say.call[0]}
        deltas = [{"toolUse": {"input": piece}} for piece in pieces(json.dumps(say.call[1]))]
        add({"toolUse": {**use, "input": say.call[1]}}, deltas, {"toolUse": use})
    stop = {"stopReason": "tool_use" if say.call else "end_turn"}
    usage = {"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS, "totalTokens": 120}
    about = {"usage": usage, "metrics": {"latencyMs": next(_ids)}}
    body = {"output": {"message": {"role": "assistant", "content": content}}, **stop, **about}
    return body, [*events, {"messageStop": stop}, {"metadata": about}]


def _as_given(path, request, say):
    return say.body, say.events


def _claude(path, request, say):
    return model_server._messages({"model": "claude-haiku-4-5-20251001"}, model_server.Reply(say.text))


def _openai(path, request, say):
    return model_server._chat(request, model_server.Reply(say.text))


def _invoke(path, request, say):
    body, events = (_converse if "nova" in path else _openai if "openai" in path else _claude)(
        path, request, say
    )
    events = [event for event in events if event != "[DONE]"]
    return body, [*events[:-1], events[-1] | METRICS]


METRICS = {
    "amazon-bedrock-invocationMetrics": {"inputTokenCount": INPUT_TOKENS, "outputTokenCount": OUTPUT_TOKENS}
}


def _aws_frame(event):
    [(name, payload)] = event.items()
    kind = "exception" if name.endswith("Exception") else "event"
    headers = b""
    for key, value in {":message-type": kind, f":{kind}-type": name}.items():
        headers += pack("B", len(key)) + key.encode() + pack(">BH", 7, len(value)) + value.encode()
    data = json.dumps({**payload, "p": "abcdefgh"[: next(_ids) % 8]}).encode()
    frame = pack(">II", 16 + len(headers) + len(data), len(headers))
    frame += pack(">I", crc32(frame)) + headers + data
    return frame + pack(">I", crc32(frame))


def _aws_chunk(event):
    return _aws_frame({"chunk": {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}})


def _sse(event):
    return event if isinstance(event, bytes) else model_server._event(event).encode()


# By a sign in the path: what makes the body and the events, and what makes bytes of an event.
_APIS = (
    ("/converse", _converse, _aws_frame),
    ("/invoke", _invoke, _aws_chunk),
    ("/publishers/anthropic/", _claude, _sse),
    ("/interactions", _as_given, _sse),
    ("/token", _as_given, _sse),
    ("/models/", _gemini, _sse),
    ("/api/", _ollama, lambda event: json.dumps(event).encode() + b"\n"),
)

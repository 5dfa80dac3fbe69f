"""A scripted model behind the OpenAI and Anthropic APIs, for the real clients to talk to."""

import json
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from tests.support.loopback import ApiHandler, ScriptedServer

INPUT_TOKENS, OUTPUT_TOKENS = 100, 20
_ids = count(1)


@dataclass
class Reply:
    text: str = "ok"
    status: int = 200
    # Tools to call, as pairs of a name and its arguments. Only OpenAI's two APIs send them.
    calls: tuple = ()
    # Given, these are sent in place of what `text` would make.
    body: dict | None = None
    events: list | None = None
    raw: str | None = None
    usage: dict | None = None
    gzip: bool = False
    headers: dict | None = None
    # A stream stops after its second event until this is set, or is cut off there.
    gate: threading.Event | None = None
    breaks: bool = False


class ModelServer(ScriptedServer):
    """A reply is a text or a `Reply`."""

    def __init__(self):
        super().__init__(_Handler, answer=lambda request: "ok")
        self.headers = []

    def will_say(self, *replies):
        self.replies.extend(replies)


class _Handler(ApiHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        self.server.requests.append(request)
        self.server.headers.append(dict(self.headers))
        reply = self.server.replies.popleft() if self.server.replies else self.server.answer(request)
        reply = Reply(reply) if isinstance(reply, str) else reply
        api = next(
            (name for name in _APIS if self.path.partition("?")[0].endswith(name)), "/chat/completions"
        )
        body, events = _APIS[api](request, reply)
        if reply.raw is not None:
            self._send(reply, "text/event-stream" if request.get("stream") else "text/html", [reply.raw])
        elif reply.status != 200:
            self._send(
                reply, "application/json", [json.dumps(reply.body or {"error": {"message": reply.text}})]
            )
        elif request.get("stream"):
            self._send(reply, "text/event-stream", [_event(event) for event in reply.events or events])
        else:
            self._send(reply, "application/json", [json.dumps(reply.body or body)])

    def _send(self, reply, content_type, parts):
        self.send_response(reply.status)
        headers = {"content-type": content_type, "transfer-encoding": "chunked"}
        headers |= {"retry-after-ms": "1"} if reply.headers is None else reply.headers
        for name, value in (headers | ({"content-encoding": "gzip"} if reply.gzip else {})).items():
            self.send_header(name, value)
        self.end_headers()
        packer = zlib.compressobj(wbits=31)
        with suppress(OSError):
            for position, part in enumerate(parts):
                if position == 2 and reply.breaks:
                    self.close_connection = True
                    return
                if position == 2 and reply.gate:
                    reply.gate.wait(30)
                data = part.encode()
                self._chunk(packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH) if reply.gzip else data)
            if reply.gzip:
                self._chunk(packer.flush())
            self._chunk(b"")

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


def _pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def _chat_usage(reply):
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    return reply.usage or {**usage, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}


def chunk(delta=None, finish=None, **more):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    return {
        "id": "chunk",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "gpt-4o-mini",
        "choices": choices,
        **more,
    }


def _chat(request, reply):
    about = {"id": f"chatcmpl-{next(_ids)}", "created": 1, "model": request.get("model")}
    choice = {"index": 0, "message": {"role": "assistant", "content": reply.text}, "finish_reason": "stop"}
    events = [chunk({"role": "assistant", "content": ""}, **about)]
    events += [chunk({"content": piece}, **about) for piece in _pieces(reply.text)]
    if calls := [
        {
            "id": f"call_{next(_ids)}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given)},
        }
        for name, given in reply.calls
    ]:
        choice["message"] |= {"content": reply.text or None, "tool_calls": calls}
        choice["finish_reason"] = "tool_calls"
        events += [chunk({"tool_calls": [{"index": at, **call}]}, **about) for at, call in enumerate(calls)]
    events.append(chunk({}, choice["finish_reason"], **about))
    if request.get("stream_options"):
        events.append(chunk(usage=_chat_usage(reply), **about))
    return {**about, "object": "chat.completion", "choices": [choice], "usage": _chat_usage(reply)}, [
        *events,
        "[DONE]",
    ]


def _completions(request, reply):
    about = {"id": f"cmpl-{next(_ids)}", "object": "text_completion", "created": 1, "model": request["model"]}
    events = [
        {**about, "choices": [{"index": 0, "text": piece, "finish_reason": None}]}
        for piece in _pieces(reply.text)
    ]
    choice = {"index": 0, "text": reply.text, "finish_reason": "stop"}
    return {**about, "choices": [choice], "usage": _chat_usage(reply)}, [*events, "[DONE]"]


def _embeddings(request, reply):
    data = [{"object": "embedding", "index": 0, "embedding": [0.25, 0.5]}]
    usage = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
    return {"object": "list", "model": request["model"], "data": data, "usage": usage}, []


def _responses(request, reply):
    part = {"type": "output_text", "text": reply.text, "annotations": []}
    item = {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": [part]}
    usage = reply.usage or {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    begun = {"id": f"resp_{next(_ids)}", "object": "response", "model": request["model"], "output": []}
    body = {**begun, "status": "completed", "output": [item], "usage": usage}
    if reply.calls:
        return _function_calls(reply, begun, body)
    at = {"output_index": 0, "content_index": 0, "item_id": "msg", "sequence_number": 0}
    return body, [
        {"type": "response.created", "response": {**begun, "status": "in_progress"}},
        {"type": "response.output_item.added", **at, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **at, "part": {**part, "text": ""}},
        *(
            {"type": "response.output_text.delta", **at, "delta": piece, "logprobs": []}
            for piece in _pieces(reply.text)
        ),
        {"type": "response.output_item.done", **at, "item": item},
        {"type": "response.completed", "response": body},
    ]


def _function_calls(reply, begun, body):
    items = [
        {
            "type": "function_call",
            "call_id": f"call_{next(_ids)}",
            "name": name,
            "arguments": json.dumps(given),
        }
        for name, given in reply.calls
    ]
    body = {**body, "output": items}
    return body, [
        {"type": "response.created", "response": {**begun, "status": "in_progress"}},
        *(
            {"type": f"response.output_item.{stage}", "output_index": at, "item": item, "sequence_number": 0}
            for at, item in enumerate(items)
            for stage in ("added", "done")
        ),
        {"type": "response.completed", "response": body},
    ]


def _messages(request, reply):
    usage = reply.usage or {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    begun = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": request.get("model")}
    deltas = ({"type": "text_delta", "text": piece} for piece in _pieces(reply.text))
    return {
        **begun,
        "content": [{"type": "text", "text": reply.text}],
        "stop_reason": "end_turn",
        "usage": usage,
    }, [
        {
            "type": "message_start",
            "message": {**begun, "content": [], "usage": {**usage, "output_tokens": 1}},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": usage["output_tokens"]},
        },
        {"type": "message_stop"},
    ]


_APIS = {
    "/chat/completions": _chat,
    "/completions": _completions,
    "/embeddings": _embeddings,
    "/responses": _responses,
    "/messages": _messages,
}


def ask(client, prompt, model="gpt-4o-mini", **options):
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    return (
        client.chat.completions.create(model=model, messages=messages, **options).choices[0].message.content
    )

"""Amazon Bedrock: Converse, which is alike for every model, and InvokeModel, which has each maker's own bodies."""

import re
from collections.abc import Mapping
from dataclasses import replace

from reflectrace.core.numbers import count
from reflectrace.core.values import Json, first, is_opaque, structured
from reflectrace.providers.anthropic import Anthropic
from reflectrace.providers.api import BEDROCK, Api, Assembled, Reply, Target
from reflectrace.providers.editing import appended, before_prompt, in_user_message
from reflectrace.providers.event_stream import MODEL_CHUNKS, NAMED_EVENTS
from reflectrace.providers.http import Request
from reflectrace.providers.messages import read_messages
from reflectrace.providers.openai_chat import OpenAIChat
from reflectrace.providers.streams import add_delta, objects_in
from reflectrace.providers.usage import Tokens

# The model may be an ARN, which has slashes of its own.
_PATH = re.compile(r"/model/(?P<model>.+)/(?P<action>[a-z-]+)$")
# Older models, and a prompt that is stored at AWS.
_TAKES_NO_SYSTEM_PROMPT = re.compile(r"titan|mistral-7b|mixtral|command-(?:light-)?text|:prompt/")
_REFUSALS = ("guardrail_intervened", "content_filtered")
_COUNT_HEADERS = ("x-amzn-bedrock-input-token-count", "x-amzn-bedrock-output-token-count")
# What Bedrock adds to the last of a model's own chunks.
_METRICS = "amazon-bedrock-invocationMetrics"

# Of the models that answer with a plain text, the keys that tell each one's response from an agent's own data.
_TEXT_RESPONSES = (
    {"generation", "generation_token_count"},  # Llama
    {"results", "inputTextTokenCount"},  # Titan
    {"completion", "stop_reason"},  # Claude's text completions
    {"generations", "id", "prompt"},  # Cohere's Command
    {"text", "generation_id", "finish_reason"},  # Cohere's Command R
)
_CHOICE_KEYS = ("results", "outputs", "generations")
_TEXT_KEYS = ("generation", "outputText", "completion", "text")
_REASON_KEYS = ("stop_reason", "completionReason", "finish_reason")


class Converse(Api):
    system_keys = ("system",)
    prompt_keys: tuple[str, ...] = ("messages",)
    # boto3 takes the class of an error from the first.
    kept_headers = ("x-amzn-errortype", *_COUNT_HEADERS)
    transport_keys = ("ResponseMetadata",)
    framing = NAMED_EVENTS
    # The ends of the path, without and with streaming.
    actions = ("converse", "converse-stream")

    def recognise(self, request: Request) -> Target | None:
        path = _PATH.search(request.path)
        if request.method != "POST" or not path or path["action"] not in self.actions or not request.json:
            return None
        operation = "embeddings" if "embed" in path["model"] else "chat"
        return Target.from_url(operation, path["model"], BEDROCK, streamed=path["action"] == self.actions[1])

    def with_model(self, request: Request, model: str) -> Request:
        if "model" in request.json:
            request = super().with_model(request, model)
        return request.with_path_part(r"(?<=/model/).+(?=/[a-z-]+$)", model)

    def with_instruction(self, body: dict[str, Json], text: str, model: str) -> dict[str, Json]:
        if not body.get("system") and _TAKES_NO_SYSTEM_PROMPT.search(model):
            return {**body, "messages": in_user_message(body.get("messages", []), "content", text)}
        return {**body, "system": appended(body.get("system") or [], text, typed=False)}

    def is_response(self, body: dict[str, Json]) -> bool:
        return "stopReason" in body and isinstance(first(body.get("output"), "message"), dict)

    def unread_body(self, returned: dict[str, Json]) -> Json:
        body = first(returned, "stream", "body")
        return body if "ResponseMetadata" in returned and is_opaque(body) else None

    def read(self, body: dict[str, Json]) -> Reply:
        reason, said = (
            body.get("stopReason"),
            read_messages(first(body.get("output"), "message"), "assistant"),
        )
        messages = [replace(message, refused=reason in _REFUSALS) for message in said[-1:]]
        return Reply(messages, _tokens(body), finish_reasons=[reason], provider=BEDROCK)

    def assemble(self, events: list[Json]) -> Assembled:
        body: dict[str, Json] = {"stopReason": None}
        blocks: dict[str, dict[str, Json]] = {}
        for event in objects_in(events):
            if isinstance(piece := first(event, "contentBlockStart", "contentBlockDelta"), dict):
                block = blocks.setdefault(str(piece.get("contentBlockIndex")), {})
                add_delta(block, first(piece, "start", "delta"))
            elif isinstance(ending := first(event, "messageStop", "metadata"), dict):
                body |= ending
        message = {
            "role": "assistant",
            "content": [_whole_block(block) for block in blocks.values() if block],
        }
        return Assembled({"output": {"message": message}, **body}, body["stopReason"] is not None)


class InvokeModel(Converse):
    """Amazon's Nova models answer as in Converse, Claude as at Anthropic, and several others as at OpenAI."""

    prompt_keys = ("messages", "prompt", "inputText", "message")
    framing = MODEL_CHUNKS
    actions = ("invoke", "invoke-with-response-stream")

    def with_instruction(self, body: dict[str, Json], text: str, model: str) -> dict[str, Json]:
        if key := next((key for key in ("prompt", "inputText") if key in body), None):
            return {**body, key: before_prompt(body[key], text)}
        if "message" in body:  # Cohere's Command R
            return {**body, "preamble": appended(body.get("preamble"), text)}
        if "anthropic_version" in body:
            return Anthropic().with_instruction(body, text, model)
        if "nova" in model or not body.keys().isdisjoint(("schemaVersion", "inferenceConfig", "system")):
            return super().with_instruction(body, text, model)
        return OpenAIChat().with_instruction(body, text, model)

    def is_response(self, body: dict[str, Json]) -> bool:
        is_mistral = any({"text", "stop_reason"} <= item.keys() for item in objects_in(body.get("outputs")))
        return is_mistral or any(keys <= body.keys() for keys in _TEXT_RESPONSES)

    def read(self, body: dict[str, Json]) -> Reply:
        given = count(first(body, "prompt_token_count", "inputTextTokenCount"))
        if key := next((key for key in ("embedding", "embeddings") if key in body), None):
            return Reply(tokens=Tokens(given, None if given is None else 0), vectors_key=key)
        choices = _choices(body)
        counts = [count(first(choice, "generation_token_count", "tokenCount")) for choice in choices]
        made = None if None in counts else sum(filter(None, counts))
        return Reply(
            read_messages([first(choice, *_TEXT_KEYS) for choice in choices], "assistant"),
            _tokens(body) if "usage" in body else Tokens(given, made),
            finish_reasons=[first(choice, *_REASON_KEYS) for choice in choices],
            provider=BEDROCK,
        )

    def tokens_in(self, headers: Mapping[str, str]) -> Tokens:
        given, made = (
            int(text) if (text := headers.get(name, "")).isdecimal() else None for name in _COUNT_HEADERS
        )
        # An embedding has no output to count.
        return Tokens() if given is None else Tokens(given, made or 0)

    def assemble(self, events: list[Json]) -> Assembled:
        chunks = objects_in(events)
        metrics = next((chunk.pop(_METRICS) for chunk in chunks if _METRICS in chunk), None)
        given, made = first(metrics, "inputTokenCount"), first(metrics, "outputTokenCount")
        if any(chunk.get("type") == "message_start" for chunk in chunks):
            return Anthropic().assemble(events)
        if any("messageStart" in chunk or "contentBlockDelta" in chunk for chunk in chunks):
            stream, usage = super().assemble(events), {"inputTokens": given, "outputTokens": made}
        elif any("choices" in chunk for chunk in chunks):
            stream, usage = OpenAIChat().assemble(events), {"prompt_tokens": given, "completion_tokens": made}
        else:
            stream, usage = _as_completion(chunks), {"inputTokens": given, "outputTokens": made}
        return Assembled({"usage": usage, **stream.body}, True) if metrics else stream


def _whole_block(block: dict[str, Json]) -> dict[str, Json]:
    """A block that was joined from its pieces, as it would have come without streaming."""
    if isinstance(call := block.get("toolUse"), dict):
        return {"toolUse": {**call, "input": structured(call.get("input") or {})}}
    if isinstance(thought := block.get("reasoningContent"), dict) and "text" in thought:
        return {"reasoningContent": {"reasoningText": thought}}
    return block


def _choices(body: dict[str, Json]) -> list[dict[str, Json]]:
    return objects_in(first(body, *_CHOICE_KEYS)) or [body]


def _as_completion(chunks: list[dict[str, Json]]) -> Assembled:
    """A stream of plain text, in the simplest of the shapes that `InvokeModel.read` knows."""
    pieces = [_choices(chunk)[0] for chunk in chunks]
    text = "".join(text for piece in pieces if isinstance(text := first(piece, *_TEXT_KEYS), str))
    reason = next(filter(None, (first(piece, *_REASON_KEYS) for piece in pieces)), None)
    return Assembled({"completion": text, "stop_reason": reason}, reason is not None)


def _tokens(body: dict[str, Json]) -> Tokens:
    usage = body.get("usage")
    given, made = count(first(usage, "inputTokens")), count(first(usage, "outputTokens"))
    read, written = (
        count(first(usage, f"cache{what}InputTokens", f"cache{what}InputTokenCount"))
        for what in ("Read", "Write")
    )
    details = objects_in(first(usage, "cacheDetails"))
    for_an_hour = sum(count(entry.get("inputTokens")) or 0 for entry in details if entry.get("ttl") == "1h")
    tier = first(body.get("serviceTier"), "type")
    return Tokens(
        # Bedrock's count of input tokens leaves out the cached ones.
        None if given is None else given + (read or 0) + (written or 0),
        made,
        read,
        written,
        others={"cache_write_1h_tokens": for_an_hour} if for_an_hour else {},
        service_tier=tier if isinstance(tier, str) else None,
    )

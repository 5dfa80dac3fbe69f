"""Google's Gemini API, at its own address and on Vertex AI."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache
from urllib.parse import parse_qs, urlsplit

from reflectrace.core.numbers import count
from reflectrace.core.values import Json, first, known
from reflectrace.providers.api import GEMINI, VERTEX, Api, Assembled, Reply, Target
from reflectrace.providers.editing import appended, in_user_message
from reflectrace.providers.http import Request
from reflectrace.providers.messages import Message, read_messages
from reflectrace.providers.streams import objects_in
from reflectrace.providers.usage import Tokens

# A tuned model is named by the id of its endpoint.
_PATH = re.compile(r"/(?:models|tunedModels|endpoints)/(?P<model>[^/]+):(?P<method>\w+)$")
_OPERATIONS = {
    "generateContent": "generate_content",
    "streamGenerateContent": "generate_content",
    "embedContent": "embeddings",
    "batchEmbedContents": "embeddings",
}
_VECTOR_KEYS = ("embeddings", "embedding", "predictions")
_REFUSALS = ("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "RECITATION")
# By Google's name for a medium, genai-prices' name for it.
_MEDIA = {"AUDIO": "audio", "IMAGE": "image", "DOCUMENT": "image", "VIDEO": "video"}


class Gemini(Api):
    system_keys = ("systemInstruction", "system_instruction")
    prompt_keys = ("contents",)
    history_keys = ("cachedContent",)
    key_headers = ("authorization", "x-goog-api-key")
    transport_keys = ("sdk_http_response", "sdkHttpResponse")

    def recognise(self, request: Request) -> Target | None:
        if request.method != "POST" or not (path := _PATH.search(request.path)) or not request.json:
            return None
        model, method = path["model"], path["method"]
        # On Vertex AI, `predict` serves embeddings and much that is no language model.
        operation = "embeddings" if method == "predict" and "embedding" in model else _OPERATIONS.get(method)
        streamed = method == "streamGenerateContent"
        # Without `alt=sse`, which Google's client always sends, a stream is one JSON array.
        if operation is None or (streamed and _query(request, "alt") != ["sse"]):
            return None
        is_vertex = "/publishers/" in request.path or "/locations/" in request.path
        return Target.from_url(operation, model, VERTEX if is_vertex else GEMINI, streamed=streamed)

    def secrets(self, request: Request) -> list[str]:
        return [*super().secrets(request), *_query(request, "key"), *_query(request, "access_token")]

    def with_model(self, request: Request, model: str) -> Request:
        return with_google_model(request, model)

    def with_instruction(self, body: dict[str, Json], text: str, model: str) -> dict[str, Json]:
        key = next((key for key in self.system_keys if body.get(key)), self.system_keys[0])
        # Google refuses a system prompt beside a cache, and for Gemma.
        if key not in body and (_field(body, "cachedContent") or "gemma" in model):
            return {**body, "contents": in_user_message(body.get("contents"), "parts", text)}
        system = body.get(key) or {}
        system = system if isinstance(system, dict) else {"parts": {"text": system}}
        parts = system.get("parts") or []
        listed = parts if isinstance(parts, list) else [parts]
        return {**body, key: {**system, "parts": appended(listed, text, typed=False)}}

    def is_response(self, body: dict[str, Json]) -> bool:
        # A search or an election has candidates too.
        has_parts = any(first(found.get("content"), "parts") for found in objects_in(body.get("candidates")))
        return has_parts or _field(_field(body, "usageMetadata"), "promptTokenCount") is not None

    def read(self, body: dict[str, Json]) -> Reply:
        tokens = _tokens(_field(body, "usageMetadata"))
        if key := next((key for key in _VECTOR_KEYS if body.get(key) is not None), None):
            return Reply(tokens=_embedded(body[key], tokens), vectors_key=key)
        candidates = objects_in(body.get("candidates"))
        messages = [replace(_message(found), parsed=body.get("parsed")) for found in candidates]
        reasons = [_field(found, "finishReason") for found in candidates]
        if not candidates and (blocked := _field(_field(body, "promptFeedback"), "blockReason")):
            messages, reasons = [Message("assistant", "", refused=True)], [blocked]
        model = _field(body, "modelVersion")
        if searches := _searches(candidates, str(model)):
            tokens = replace(tokens, others={**tokens.others, "web_searches": searches})
        return Reply(messages, tokens, _field(body, "responseId"), model, reasons, body.get("error"))

    def assemble(self, events: list[Json]) -> Assembled:
        body: dict[str, Json] = {}
        candidates: dict[str, dict[str, Json]] = {}
        for event in objects_in(events):
            body |= event
            for piece in objects_in(event.get("candidates")):
                whole = candidates.setdefault(str(piece.get("index", 0)), {})
                parts = [*_parts(whole), *_parts(piece)]
                whole |= {**piece, "content": {"role": "model", "parts": _joined(parts)}}
        body["candidates"] = list(candidates.values())
        finished = bool(candidates) and all(found.get("finishReason") for found in candidates.values())
        complete = finished or bool(first(body.get("promptFeedback"), "blockReason"))
        if not complete:
            # Each event counts the tokens so far, which are fewer than will be billed.
            body.pop("usageMetadata", None)
        return Assembled(body, complete)


def with_google_model(request: Request, model: str) -> Request:
    """The request with another model in its path, where Google's servers expect it."""
    name = model.rpartition("/")[2]
    return request.with_path_part(r"[^/]+(?=(?::|%3A)\w+$)", name, safe="@")


def _query(request: Request, name: str) -> list[str]:
    return parse_qs(urlsplit(request.url).query).get(name, [])


@cache
def _spellings(name: str) -> tuple[str, str]:
    return name, re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _field(record: Json, name: str) -> Json:
    """Fields are in camelCase on the wire, and in snake_case in the client's objects."""
    return first(record, *_spellings(name))


def _parts(candidate: dict[str, Json]) -> list[dict[str, Json]]:
    return objects_in(first(candidate.get("content"), "parts"))


def _joined(parts: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """Neighbouring texts are one text, as the client shows them. Thoughts are kept apart from the answer."""
    joined: list[dict[str, Json]] = []
    for part in parts:
        last = joined[-1] if joined else {}
        are_texts = isinstance(last.get("text"), str) and isinstance(part.get("text"), str)
        if are_texts and bool(last.get("thought")) == bool(part.get("thought")):
            joined[-1] = {**last, **part, "text": last["text"] + part["text"]}
        else:
            joined.append(part)
    return joined


def _message(candidate: dict[str, Json]) -> Message:
    # A signature is new in every reply, and a part may hold nothing else.
    ignored = _spellings("thoughtSignature")
    parts = [known({key: part[key] for key in part if key not in ignored}) for part in _parts(candidate)]
    said = [part for part in parts if part and part.get("text") != ""]
    message = read_messages({"role": "assistant", "parts": said})[-1]
    return replace(message, refused=_field(candidate, "finishReason") in _REFUSALS)


def _tokens(usage: Json) -> Tokens:
    def counted(name: str) -> int | None:
        return count(_field(usage, f"{name}TokenCount"))

    if (prompt := counted("prompt")) is None:
        return Tokens()
    others = tokens_by_medium(
        *(_field(usage, f"{name}TokensDetails") for name in ("prompt", "cache", "candidates"))
    )
    # Google leaves out a count that is zero, and counts thoughts and the results of its own tools apart.
    given = prompt + (counted("toolUsePrompt") or 0)
    made = (counted("candidates") or 0) + (counted("thoughts") or 0)
    # Vertex AI writes "ON_DEMAND_FLEX" or "PROVISIONED_THROUGHPUT".
    stated = _field(usage, "serviceTier") or _field(usage, "trafficType")
    tier = stated.rpartition("_")[2].lower() if isinstance(stated, str) else None
    return Tokens(given, made, counted("cachedContent"), None, counted("thoughts"), others, tier)


def tokens_by_medium(given: Json, cached: Json, made: Json) -> dict[str, int]:
    """From Google's lists of counts by medium, those that have prices of their own."""
    counts = Counter[str]()
    for entries, name in (
        (given, "input_{}_tokens"),
        (cached, "cache_{}_read_tokens"),
        (made, "output_{}_tokens"),
    ):
        for entry in objects_in(entries):
            if medium := _MEDIA.get(str(entry.get("modality")).upper()):
                counts[name.format(medium)] += count(_field(entry, "tokenCount") or entry.get("tokens")) or 0
    return dict(counts)


def _searches(candidates: list[dict[str, Json]], model: str) -> int:
    """How many are billed: before Gemini 3, one for a request however many it made."""
    queries = [_field(_field(found, "groundingMetadata"), "webSearchQueries") for found in candidates]
    made = sum(len(asked) for asked in queries if isinstance(asked, list))
    return min(made, 1) if model.startswith(("gemini-1", "gemini-2")) else made


def _embedded(vectors: Json, stated: Tokens) -> Tokens:
    """Vertex AI counts the tokens beside each vector."""
    statistics = [first(item.get("embeddings"), "statistics") for item in objects_in(vectors)]
    counts = [found for item in statistics if (found := count(_field(item, "tokenCount"))) is not None]
    return Tokens(sum(counts), 0) if counts else stated

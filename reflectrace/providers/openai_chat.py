"""OpenAI's chat completions, completions and embeddings, and the many servers that follow them."""

import re
from dataclasses import replace
from urllib.parse import quote

from reflectrace.core.values import Json, first
from reflectrace.providers.api import Api, Assembled, Reply, Target
from reflectrace.providers.editing import before_prompt, with_system_message
from reflectrace.providers.http import Request
from reflectrace.providers.messages import read_messages
from reflectrace.providers.streams import DONE, add_delta, objects_in
from reflectrace.providers.usage import read_tokens

# Azure names the model in the path.
_DEPLOYMENT = re.compile(r"(?<=/openai/deployments/)[^/]+(?=/)")


class OpenAIChat(Api):
    prompt_keys = ("messages", "input", "prompt")
    key_headers = ("authorization", "api-key")
    # By the end of the path.
    operations: tuple[tuple[str, str], ...] = (
        ("/chat/completions", "chat"),
        ("/completions", "text_completion"),
        ("/embeddings", "embeddings"),
    )

    def recognise(self, request: Request) -> Target | None:
        operation = next((name for ending, name in self.operations if request.path.endswith(ending)), None)
        if request.method != "POST" or operation is None or not (body := request.json):
            return None
        deployment = _DEPLOYMENT.search(request.path)
        # A prompt that is stored at OpenAI brings its own model.
        is_stored_prompt = "prompt" in body and "x-stainless-lang" in request.headers
        if not (deployment or "model" in body or is_stored_prompt):
            return None
        model = body.get("model") or (deployment and deployment[0])
        is_azure = deployment or request.host.endswith(".openai.azure.com")
        return Target(operation, str(model) if model else None, "azure.ai.openai" if is_azure else "openai")

    def with_model(self, request: Request, model: str) -> Request:
        return replace(super().with_model(request, model), url=_DEPLOYMENT.sub(quote(model), request.url))

    def with_instruction(self, body: dict[str, Json], text: str, model: str) -> dict[str, Json]:
        if "prompt" in body and "messages" not in body:
            return {**body, "prompt": before_prompt(body["prompt"], text)}
        return {**body, "messages": with_system_message(body.get("messages", []), text)}

    def is_response(self, body: dict[str, Json]) -> bool:
        # A quiz has choices too, and a list of files is also a "list".
        if body.get("object") == "list":
            return "usage" in body
        has_message = any("message" in choice for choice in objects_in(body.get("choices")))
        return has_message or ("choices" in body and not body.keys().isdisjoint(("object", "model", "usage")))

    def read(self, body: dict[str, Json]) -> Reply:
        choices, tokens = objects_in(body.get("choices")), read_tokens(body)
        replies = [first(choice, "message", "text") for choice in choices]
        # These models search the web for every request, and the response does not say so.
        searches = "-search-" in str(body.get("model"))
        # xAI charges for each source that a search used.
        tokens = replace(
            tokens, has_other_fees=searches or bool(first(body.get("usage"), "num_sources_used"))
        )
        embeds = "data" in body and not choices
        return Reply(
            [message for reply in replies for message in read_messages(reply, "assistant")],
            replace(tokens, output=tokens.output or 0) if embeds and tokens.input is not None else tokens,
            body.get("id"),
            body.get("model"),
            [choice.get("finish_reason") for choice in choices],
            body.get("error"),
            "data" if embeds else None,
        )

    def assemble(self, events: list[Json]) -> Assembled:
        body: dict[str, Json] = {}
        choices: dict[str, dict[str, Json]] = {}
        for event in objects_in(events):
            # Usage may be in any chunk, and where it is in several it is cumulative: the last one counts.
            skipped = ("choices", "obfuscation", "error")
            body |= {key: value for key, value in event.items() if value and key not in skipped}
            for choice in objects_in(event.get("choices")):
                if usage := choice.pop("usage", None):
                    body["usage"] = usage
                if "delta" in choice:
                    choice["message"] = choice.pop("delta")
                add_delta(choices.setdefault(str(choice.get("index", 0)), {}), choice)
        if body.get("object") == "chat.completion.chunk":
            body["object"] = "chat.completion"
        body["choices"] = [choices[index] for index in sorted(choices, key=lambda index: (len(index), index))]
        finished = bool(choices) and all(choice.get("finish_reason") for choice in choices.values())
        return Assembled(body, finished or DONE in events[-1:])

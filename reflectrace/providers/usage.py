"""Token counts, from whichever API reported them."""

from dataclasses import dataclass, field
from typing import Any

from reflectrace.core import attributes as attr
from reflectrace.core.numbers import count
from reflectrace.core.values import Json, first


@dataclass(frozen=True, slots=True)
class Tokens:
    """Input includes the cached tokens, and output the reasoning ones."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    # Whatever else has a price of its own, under the names that genai-prices gives it.
    others: dict[str, int] = field(default_factory=dict)
    service_tier: str | None = None

    def attributes(self) -> dict[str, Any]:
        return {
            attr.INPUT_TOKENS: self.input,
            attr.OUTPUT_TOKENS: self.output,
            attr.CACHE_READ_TOKENS: self.cache_read,
            attr.CACHE_WRITE_TOKENS: self.cache_write,
            attr.REASONING_TOKENS: self.reasoning,
        }


def read_tokens(response: Json) -> Tokens:
    """From a `usage` in OpenAI's or Anthropic's words. Proxies and compatible servers mix the two."""
    usage = first(response, "usage")

    def at(*paths: str) -> int | None:
        return next((found for path in paths if (found := count(_dig(usage, path))) is not None), None)

    given, made = at("prompt_tokens", "input_tokens"), at("completion_tokens", "output_tokens")
    inputs, outputs = (
        ("prompt_tokens_details", "input_tokens_details"),
        ("completion_tokens_details", "output_tokens_details"),
    )
    read = at(
        *(f"{name}.cached_tokens" for name in inputs), "cache_read_input_tokens", "prompt_cache_hit_tokens"
    )
    written = at(*(f"{name}.cache_write_tokens" for name in inputs), "cache_creation_input_tokens")
    reasoning = at(*(f"{name}.{what}_tokens" for name in outputs for what in ("reasoning", "thinking")))
    if (
        given is not None
        and made is not None
        and reasoning
        and at("total_tokens") == given + made + reasoning
    ):
        made += reasoning  # some compatible servers count reasoning apart
    others = {
        "cache_write_1h_tokens": at("cache_creation.ephemeral_1h_input_tokens"),
        "input_audio_tokens": at("prompt_tokens_details.audio_tokens"),
        "output_audio_tokens": at("completion_tokens_details.audio_tokens"),
        "web_searches": at("server_tool_use.web_search_requests"),
    }
    tier = first(response, "service_tier") or first(usage, "service_tier")
    others_used = {name: found for name, found in others.items() if found}
    return Tokens(given, made, read, written, reasoning, others_used, tier if isinstance(tier, str) else None)


def _dig(value: Json, path: str) -> Json:
    for key in path.split("."):
        value = first(value, key)
    return value

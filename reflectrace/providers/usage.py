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
    speed: str | None = None
    # Work that the counts above leave out and that is priced by itself, each with its model if that is another.
    extra: tuple[tuple[str | None, "Tokens"], ...] = ()
    # The request also used something that has a fee and no count, such as a code interpreter.
    has_other_fees: bool = False

    def attributes(self) -> dict[str, Any]:
        counted = [self, *(tokens for _, tokens in self.extra)]

        def total(name: str) -> int | None:
            known = [found for tokens in counted if (found := getattr(tokens, name)) is not None]
            return None if getattr(self, name) is None else count(sum(known))

        return {
            attr.INPUT_TOKENS: total("input"),
            attr.OUTPUT_TOKENS: total("output"),
            attr.CACHE_READ_TOKENS: total("cache_read"),
            attr.CACHE_WRITE_TOKENS: total("cache_write"),
            attr.REASONING_TOKENS: total("reasoning"),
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
    # Some compatible servers leave the thinking out of the output, or the cache out of the input, but not of the total.
    if given is not None and made is not None and (missing := (at("total_tokens") or 0) - given - made) > 0:
        if missing != reasoning and missing == (read or 0) + (written or 0):
            given += missing
        else:
            made, reasoning = made + missing, reasoning or missing
    others = {
        "cache_write_1h_tokens": at("cache_creation.ephemeral_1h_input_tokens"),
        "input_audio_tokens": at("prompt_tokens_details.audio_tokens"),
        "output_audio_tokens": at("completion_tokens_details.audio_tokens"),
        "web_searches": at("server_tool_use.web_search_requests"),
    }
    tier, speed = first(response, "service_tier") or first(usage, "service_tier"), first(usage, "speed")
    tier, speed = (name if isinstance(name, str) else None for name in (tier, speed))
    used = {name: found for name, found in others.items() if found}
    return Tokens(given, made, read, written, reasoning, used, tier, speed)


def _dig(value: Json, path: str) -> Json:
    for key in path.split("."):
        value = first(value, key)
    return value

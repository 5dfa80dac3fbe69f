"""A model request's names, tokens and cost, under the names that reflectrace uses."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from reflectrace.core import attributes as attr
from reflectrace.core.numbers import count, number
from reflectrace.core.values import Json, first, structured
from reflectrace.importers.conventions import conversation
from reflectrace.importers.conventions.conversation import Attributes
from reflectrace.model import moment
from reflectrace.providers.prices import Billing, PriceTable
from reflectrace.providers.registry import reply_text
from reflectrace.providers.usage import Tokens
from reflectrace.reviews import READER_VERSION
from reflectrace.spans.span import Span


def _usage(*names: str) -> tuple[str, ...]:
    return tuple(f"{prefix}.usage.{name}" for prefix in ("gen_ai", "llm", "ai") for name in names)


# In the order of the fields of `Tokens`.
_TOKENS = (
    (
        *_usage("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "tokens"),
        "llm.token_count.prompt",
    ),
    (
        *_usage("output_tokens", "completion_tokens", "outputTokens", "completionTokens"),
        "llm.token_count.completion",
    ),
    (
        *_usage(
            "cache_read.input_tokens", "cache_read_input_tokens", "input_tokens.cached", "cachedInputTokens"
        ),
        "llm.token_count.prompt_details.cache_read",
    ),
    (
        *_usage("cache_write.input_tokens", "cache_creation.input_tokens"),
        *_usage("cache_write_input_tokens", "cache_creation_input_tokens"),
        "llm.token_count.prompt_details.cache_write",
    ),
    (
        *_usage("reasoning.output_tokens", "reasoning_tokens", "output_tokens.reasoning", "reasoningTokens"),
        "llm.token_count.completion_details.reasoning",
    ),
)
_MODELS = (attr.REQUEST_MODEL, "llm.request.model", "ai.model.id", "embedding.model_name")
_PROVIDERS = (attr.PROVIDER, "gen_ai.system", "llm.provider", "llm.system", "llm.vendor", "ai.model.provider")
_COSTS = (attr.COST, attr.OPENINFERENCE_COST, "gen_ai.usage.cost", "operation.cost")
_COST_PARTS = ("gen_ai.usage.input_cost", "gen_ai.usage.output_cost")


def has_tokens(attributes: Attributes) -> bool:
    return first(attributes, *_TOKENS[0], *_TOKENS[1]) is not None


def names_model(attributes: Attributes) -> bool:
    return bool(first(attributes, *_MODELS, "llm.model_name") and first(attributes, *_PROVIDERS))


def take_request(span: Span, attributes: Attributes, prices: PriceTable) -> dict[str, Json]:
    """Returns the step's content, and leaves in `attributes` what is not part of that."""
    embeds = _is_embedding(attributes)
    prompt = conversation.take_prompt(attributes, span.events)
    replies = [] if embeds else conversation.take_replies(attributes, span.events)
    attributes.update(take_usage(attributes, span.start_ns, prices))
    attributes[attr.OUTPUT_READER] = READER_VERSION if replies else None
    model = attributes[attr.REQUEST_MODEL]
    response = {"choices": [{"message": reply} for reply in replies]} if replies else None
    request = {**({"model": model} if model else {}), "messages": prompt} if prompt else None
    return {"input": request, "result": response, "output": reply_text(response)}


def take_usage(attributes: Attributes, start_ns: int, prices: PriceTable) -> Attributes:
    """A request's attributes under our names. The tokens and the cost are taken out of `attributes`."""
    embeds = _is_embedding(attributes)
    asked = first(structured(attributes.get("llm.invocation_parameters")), "model", "model_name")
    answered = _name(first(attributes, attr.RESPONSE_MODEL, "llm.response.model", "llm.model_name"))
    model = _name(first(attributes, *_MODELS) or asked) or answered
    provider = _name(first(attributes, *_PROVIDERS))
    tokens = _take_tokens(attributes, embeds)
    # A gateway puts the provider before the model's name.
    models = [
        form for name in (answered, model) if name for form in dict.fromkeys((name, name.rpartition("/")[2]))
    ]
    billing = Billing(models, provider and provider.lower(), moment(start_ns))
    cost = _stated_cost(attributes)
    return {
        attr.OPERATION: "embeddings" if embeds else _name(attributes.get(attr.OPERATION)) or "chat",
        attr.PROVIDER: provider,
        attr.REQUEST_MODEL: model,
        attr.RESPONSE_MODEL: answered,
        attr.FINISH_REASONS: structured(attributes.get(attr.FINISH_REASONS)),
        attr.COST: number(prices.cost(tokens, billing)) if cost is None else cost,
        **tokens.attributes(),
    }


def _is_embedding(attributes: Attributes) -> bool:
    said = (
        attributes.get(key)
        for key in (attr.OPERATION, attr.OPENINFERENCE_KIND, "llm.request.type", "ai.operationId")
    )
    return any("embed" in str(word).lower() for word in said)


def _name(value: Json) -> str | None:
    return value if isinstance(value, str) and value else None


def _take_tokens(attributes: Attributes, embeds: bool) -> Tokens:
    given, made, read, written, reasoning = (_take(attributes, keys, count) for keys in _TOKENS)
    if given is None and (
        stated := first(structured(attributes.get(conversation.ADK_RESPONSE)), "usage_metadata")
    ):
        given, made, read = (
            count(first(stated, f"{name}_token_count")) for name in ("prompt", "candidates", "cached_content")
        )
    tokens = Tokens(given, 0 if embeds and given is not None else made, read, written, reasoning)
    cached = (read or 0) + (written or 0)
    # More cached than sent: this instrumentation follows Anthropic, which counts the cache apart.
    return replace(tokens, input=count(given + cached)) if given is not None and cached > given else tokens


def _stated_cost(attributes: Attributes) -> float | None:
    total = _take(attributes, _COSTS, number)
    parts = [part for key in _COST_PARTS if (part := number(attributes.get(key))) is not None]
    cost = number(sum(parts)) if total is None and parts else total
    return cost if cost is not None and cost >= 0 else None


def _take(attributes: Attributes, keys: tuple[str, ...], read: Callable[[Json], Any]) -> Any:
    """The other names go too: exported again beside ours, a backend would add them up."""
    found = [
        (key, value) for key in keys if key in attributes and (value := read(attributes[key])) is not None
    ]
    for key, _ in found:
        del attributes[key]
    return found[0][1] if found else None

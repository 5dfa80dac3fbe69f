"""A model request's names, tokens and cost, under the names that reflectrace uses."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import reduce
from typing import Any

from reflectrace.core import attributes as attr
from reflectrace.core.numbers import count, number
from reflectrace.core.values import Json, first, structured
from reflectrace.importers.conventions import genai
from reflectrace.importers.conventions.table import ALL
from reflectrace.importers.steps import conversation
from reflectrace.importers.steps.conversation import Attributes
from reflectrace.model import moment
from reflectrace.providers.endings import finish_reasons_in
from reflectrace.providers.prices import Billing, PriceTable
from reflectrace.providers.registry import reply_text
from reflectrace.providers.usage import Tokens
from reflectrace.reviews import READER_VERSION
from reflectrace.spans.span import Span

_TOKENS = (
    ALL.input_tokens,
    ALL.output_tokens,
    ALL.cache_read_tokens,
    ALL.cache_write_tokens,
    ALL.reasoning_tokens,
)
_PATHS = [
    name
    for field in fields(ALL)
    for name in getattr(ALL, field.name)
    if isinstance(name, str) and "/" in name
]


def has_tokens(attributes: Attributes) -> bool:
    return first(attributes, *ALL.input_tokens, *ALL.output_tokens) is not None


def take_request(span: Span, attributes: Attributes, prices: PriceTable) -> dict[str, Json]:
    """Returns the step's content, and leaves in `attributes` what is not part of that."""
    embeds = _is_embedding(attributes)
    prompt = conversation.take_prompt(attributes, span.events)
    # With the prompt taken out, no earlier reply is left to be mistaken for this one.
    reasons = _finish_reasons(span, attributes)
    replies = [] if embeds else conversation.take_replies(attributes, span.events)
    attributes.update(take_usage(attributes, span.start_ns, prices))
    attributes[attr.FINISH_REASONS] = attributes[attr.FINISH_REASONS] or reasons
    attributes[attr.OUTPUT_READER] = READER_VERSION if replies else None
    model = attributes[attr.REQUEST_MODEL]
    response = {"choices": [{"message": reply} for reply in replies]} if replies else None
    request = {**({"model": model} if model else {}), "messages": prompt} if prompt else None
    return {"input": request, "result": response, "output": reply_text(response)}


def _finish_reasons(span: Span, attributes: Attributes) -> list[str] | None:
    if attributes.get(attr.FINISH_REASONS):
        return None
    prompts = (*ALL.request_bodies, *ALL.fallback_inputs)
    events = [dict(event.attributes) for event in span.events if event.name in genai.REPLY_EVENTS]
    return finish_reasons_in(
        [{key: value for key, value in attributes.items() if key not in prompts}, events]
    )


def take_usage(attributes: Attributes, start_ns: int, prices: PriceTable) -> Attributes:
    """A request's attributes under our names. The tokens and the cost are taken out of `attributes`."""
    embeds = _is_embedding(attributes)
    stated = _values_in_json(attributes) | attributes
    answered = _name(first(stated, *ALL.response_models))
    model = _name(first(stated, *ALL.request_models)) or answered
    provider = _name(first(stated, *ALL.providers))
    tokens = _tokens(stated, embeds)
    # Exported again beside our names, these would be added to them by a backend.
    for names, read in (*((names, count) for names in _TOKENS), (ALL.costs, number)):
        for name in names:
            if read(attributes.get(name)) is not None:
                del attributes[name]
    # A gateway puts the provider before the model's name.
    models = [
        form for name in (answered, model) if name for form in dict.fromkeys((name, name.rpartition("/")[2]))
    ]
    billing = Billing(models, provider and provider.lower(), moment(start_ns))
    cost = _stated_cost(stated)
    return {
        attr.OPERATION: "embeddings" if embeds else _name(attributes.get(attr.OPERATION)) or "chat",
        attr.PROVIDER: provider,
        attr.REQUEST_MODEL: model,
        attr.RESPONSE_MODEL: answered,
        attr.FINISH_REASONS: structured(attributes.get(attr.FINISH_REASONS)),
        **(prices.attributes(tokens, billing) if cost is None else {attr.COST: cost}),
        **tokens.attributes(),
    }


def _values_in_json(attributes: Attributes) -> Attributes:
    """The values of the conventions' names that have the form `name/key/key`."""
    parsed = {name: structured(attributes.get(name)) for name in {path.partition("/")[0] for path in _PATHS}}
    return {path: reduce(first, path.split("/"), parsed) for path in _PATHS}


def _is_embedding(attributes: Attributes) -> bool:
    return any("embed" in str(attributes.get(name)).lower() for name, _ in (*ALL.span_kinds, *ALL.operations))


def _name(value: Json) -> str | None:
    return value if isinstance(value, str) and value else None


def _tokens(stated: Attributes, embeds: bool) -> Tokens:
    given, made, read, written, reasoning = (_first_valid(stated, names, count) for names in _TOKENS)
    tier = _name(first(stated, *ALL.service_tiers, *ALL.requested_tiers))
    tier = tier and tier.rpartition("_")[2].lower()  # Google writes `ON_DEMAND_FLEX` for `flex`
    others = {}
    if for_an_hour := _first_valid(stated, ALL.one_hour_cache_tokens, count):
        written, others = max(written or 0, for_an_hour), {"cache_write_1h_tokens": for_an_hour}
    tokens = Tokens(
        given, 0 if embeds and given is not None else made, read, written, reasoning, others, tier
    )
    compaction = Tokens(
        *(_first_valid(stated, names, count) for names in (ALL.extra_input, ALL.extra_output))
    )
    if compaction.input is not None:
        tokens = replace(tokens, extra=((None, compaction),))
    tokens = replace(tokens, speed=_name(first(stated, *ALL.speeds)))
    cached = (read or 0) + (written or 0)
    # More cached than sent: this instrumentation follows Anthropic, which counts the cache apart.
    return replace(tokens, input=count(given + cached)) if given is not None and cached > given else tokens


def _stated_cost(attributes: Attributes) -> float | None:
    total = _first_valid(attributes, ALL.costs, number)
    parts = [part for key in ALL.cost_parts if (part := number(attributes.get(key))) is not None]
    cost = number(sum(parts)) if total is None and parts else total
    return cost if cost is not None and cost >= 0 else None


def _first_valid(stated: Attributes, names: tuple[str, ...], read: Callable[[Json], Any]) -> Any:
    return next((value for name in names if (value := read(stated.get(name))) is not None), None)

"""What a request cost: by the user's own prices, or else by genai-prices on the day of the call."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from reflectrace.core import attributes as attr
from reflectrace.core import signals
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.import_lock import importing
from reflectrace.core.numbers import number
from reflectrace.providers.api import BEDROCK, GEMINI, OLLAMA, VERTEX
from reflectrace.providers.usage import Tokens

_RATES = ("input", "output", "cache_read", "cache_write")
_EXAMPLE = '{"my-model": {"input": 0.1, "output": 0.4}}, in US dollars for a million tokens'
_MOST_BYTES = 1024 * 1024
# What is paid for by the call and not by the token.
_FEES = ("web_searches", "storage_searches")
# Service tiers and speeds at which the standard price is wrong.
_OTHER_RATES = {"flex", "priority", "fast", "ultrafast", "scale", "batch", "throughput"}
# Where the conventions' name for a provider is not genai-prices' own.
_PROVIDER_IDS = {"azure.ai.openai": "azure"}
# These have APIs of their own, so the seller is known whatever the address.
_CLOUDS = {BEDROCK: "aws", GEMINI: "google", VERTEX: "google"}

_SOLD_BY_ITS_MAKER = re.compile(
    r"gpt-(?!oss)|chatgpt|o\d|text-|davinci|babbage|codex|ft:|claude|gemini|grok", re.I
)


@dataclass(frozen=True, slots=True)
class Billing:
    """Who was asked, and when. Of the model's names, the likeliest to have a price comes first."""

    models: Sequence[str]
    provider: str | None
    when: datetime
    url: str | None = None


@dataclass(frozen=True, slots=True)
class PriceTable:
    # By model name, or by a pattern with `*`.
    rates: Mapping[str, Mapping[str, float]]

    def as_json(self) -> str:
        return json.dumps(self.rates)

    def attributes(self, tokens: Tokens, billing: Billing) -> dict[str, Any]:
        """The cost of a request, flagged as a lower bound if it leaves out a fee or a part of the work."""
        cost = self.cost(tokens, billing)
        if cost is None:
            return {attr.COST: None, attr.COST_PARTIAL: None}
        extras = [
            self.cost(extra, replace(billing, models=[model]) if model else billing)
            for model, extra in tokens.extra
        ]
        without_each_fee = (
            replace(tokens, others={**tokens.others, fee: 0}) for fee in _FEES if fee in tokens.others
        )
        lacks_a_fee = any(self.cost(fewer, billing) == cost for fewer in without_each_fee)
        is_partial = tokens.has_other_fees or lacks_a_fee or None in extras
        return {attr.COST: number(cost + sum(filter(None, extras))), attr.COST_PARTIAL: is_partial or None}

    def cost(self, tokens: Tokens, billing: Billing) -> float | None:
        if tokens.input is None or tokens.output is None:
            return None
        exact = (self.rates[model] for model in billing.models if model in self.rates)
        alike = (
            own for name, own in self.rates.items() for model in billing.models if fnmatchcase(model, name)
        )
        rates = next(exact, None) or next(alike, None)
        if rates is None:
            # A model that runs on the user's machine is not sold at the price of its hosted namesake.
            return None if billing.provider == OLLAMA else _listed_cost(tokens, billing)
        read, written = tokens.cache_read or 0, tokens.cache_write or 0
        counts = (max(0, tokens.input - read - written), tokens.output, read, written)
        return sum(n * rates.get(name, rates["input"]) for name, n in zip(_RATES, counts, strict=True)) / 1e6


@cache
def _genai_prices() -> ModuleType:
    with importing:
        import genai_prices

        genai_prices.data_snapshot.get_snapshot()
    return genai_prices


def _listed_cost(tokens: Tokens, billing: Billing) -> float | None:
    prices = _genai_prices()
    counts = {
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "cache_read_tokens": tokens.cache_read,
        "cache_write_tokens": tokens.cache_write,
        "output_reasoning_tokens": tokens.reasoning,
        **tokens.others,
    }
    tier = "processing" if tokens.service_tier == "batch" else "service_tier"
    stated = {tier: tokens.service_tier, "speed": tokens.speed}
    context = {name: value for name, value in stated.items() if value in _OTHER_RATES}
    for seller, model in _listings(billing):
        try:
            usage = prices.Usage(**counts)
            found = prices.calc_price(
                usage, model, genai_request_timestamp=billing.when, price_context=context, **seller
            )
        except (LookupError, ValueError) as error:
            signals.let_through(error)
            continue
        # Where the table has no rate for a tier on that day, it gives the standard one.
        is_standard = context and found.model_price == found.model.get_prices(billing.when)
        return None if is_standard else float(found.total_price)
    return None


def _listings(billing: Billing) -> Iterator[tuple[dict[str, str], str]]:
    """The sellers and names under which genai-prices may have the model, the likeliest first."""
    if cloud := _CLOUDS.get(billing.provider or ""):
        # On Bedrock the price depends on the region, which only the name in the request has. It may end an ARN.
        for model in reversed(billing.models) if billing.provider == BEDROCK else billing.models:
            yield {"provider_id": cloud}, model.rpartition("/")[2]
        return
    sellers: list[dict[str, str]] = [{"provider_api_url": billing.url}] if billing.url else []
    sellers += (
        [{"provider_id": _PROVIDER_IDS.get(billing.provider, billing.provider)}] if billing.provider else []
    )
    for seller in (*sellers, {}):
        for model in billing.models:
            # An unknown address may be a proxy, but a model that anyone can host is likelier to be hosted there.
            if not billing.url or "provider_api_url" in seller or _SOLD_BY_ITS_MAKER.match(model):
                yield seller, model


def read_prices(given: Mapping[str, Any] | str | os.PathLike[str]) -> PriceTable:
    """From a mapping, its JSON, or the path of a file that holds that."""
    table: object = given
    if not isinstance(given, Mapping):
        try:
            table = json.loads(
                given if isinstance(given, str) and given.lstrip().startswith("{") else _read(Path(given))
            )
        except (OSError, ValueError, RecursionError) as error:
            signals.let_through(error)
            raise ReflectraceError(f"Cannot read the prices ({error}): give {_EXAMPLE}.") from None
    if not isinstance(table, Mapping):
        raise ReflectraceError(f"The prices are not by model: give {_EXAMPLE}.")
    return PriceTable({str(model): _rates(model, rates) for model, rates in table.items()})


def _read(path: Path) -> bytes:
    with path.expanduser().open("rb") as file:
        if len(data := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
            raise ValueError(f"{path} is larger than 1 MB")
    return data


def _rates(model: str, given: object) -> dict[str, float]:
    if isinstance(given, list | tuple) and len(given) == 2:
        given = dict(zip(_RATES, given, strict=False))
    named = given.items() if isinstance(given, Mapping) else ()
    rates = {str(name).removesuffix("_mtok"): number(rate) for name, rate in named}
    valid = {name: rate for name, rate in rates.items() if name in _RATES and rate is not None and rate >= 0}
    if len(valid) < len(rates) or not {"input", "output"} <= valid.keys():
        raise ReflectraceError(
            f"The price of {model} is not valid: give {_EXAMPLE}; cache_read and cache_write are optional."
        )
    return valid

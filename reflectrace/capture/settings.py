"""Settings live in `REFLECTRACE_*` variables, and `configure` sets those, so child processes have them too."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from reflectrace.core import faults, signals
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.values import digest
from reflectrace.journal import location
from reflectrace.providers.prices import PriceTable, read_prices
from reflectrace.recorded.masking import READY_PATTERNS, Rule, mask_credentials, masker

_STORE = "REFLECTRACE_STORE"
_CONTENT = "REFLECTRACE_CONTENT"
_SHARE = "REFLECTRACE_SHARE_CONTENT"
_REDACT = "REFLECTRACE_REDACT"
_PRICES = "REFLECTRACE_PRICES"
_VARIANT = "REFLECTRACE_VARIANT"
_LABELS = "REFLECTRACE_LABELS"
_OTLP = "REFLECTRACE_OTLP"
_DISABLED = "REFLECTRACE_DISABLED"
_VARIABLES = (_STORE, _CONTENT, _SHARE, _REDACT, _PRICES, _VARIANT, _LABELS, _OTLP)
_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
# Stands in REFLECTRACE_REDACT for rules that only the process that was given them has.
_IN_PROCESS = "<function>"
# A longer variable would keep the agent from starting any process. Such a table of prices stays in this one.
_LONGEST_VARIABLE = 8000
_TOO_LONG = "<too many prices for a variable: give a file> "


class Settings(NamedTuple):
    store: str | None
    # A URL, or True for the endpoint that the `OTEL_*` variables name.
    otlp: str | bool
    content: bool
    # When it is not set, text goes to the `otlp` endpoint, and not to the application's own provider.
    share_content: bool | None
    mask: Callable[[str], str]
    prices: PriceTable
    variant: str | None
    labels: Mapping[str, str]


_own_rules: list[Rule] = []
_own_prices: dict[str, PriceTable] = {}
_latest: tuple[tuple[str | None, ...], Settings] | None = None


def configure(
    *,
    store: str | os.PathLike[str] | None = None,
    otlp: str | bool | None = None,
    content: bool | None = None,
    share_content: bool | None = None,
    redact: Rule | Iterable[Rule] | None = None,
    prices: Mapping[str, Mapping[str, float] | Sequence[float]] | str | os.PathLike[str] | None = None,
    variant: str | None = None,
    labels: Mapping[str, object] | None = None,
) -> None:
    """Change how episodes that start from now on are recorded. What is not given stays as it is.

    Args:
        store: The folder to record into.
        otlp: Also send each episode, text included, to this OTLP endpoint when it ends. True takes the endpoint
            from the `OTEL_EXPORTER_OTLP_*` variables, and False turns sending off.
        content: False keeps no text, only digests by which exact repeats are still found.
        share_content: True puts text on the spans that the application's own `TracerProvider` exports.
            False keeps it off those, and off what `otlp` sends.
        redact: What to mask besides credentials: "email", "phone", patterns, functions from text to text.
        prices: US dollars for a million tokens, as `{"model": {"input": 0.1, "output": 0.4}}` or a JSON file.
        variant: The variant of episodes that name none.
        labels: Labels for every episode, such as the deployment.

    Raises:
        ReflectraceError: A pattern, price or endpoint is not valid. Nothing has then been changed.
    """
    global _latest
    changes = {
        name: str(int(bool(on)))
        for name, on in ((_CONTENT, content), (_SHARE, share_content))
        if on is not None
    }
    if store is not None:
        changes[_STORE] = location.url_of(store or os.curdir) or str(Path(store).expanduser().absolute())
    if otlp is not None:
        changes[_OTLP] = _checked_endpoint(otlp)
    if prices is not None:
        table = read_prices(prices)
        fits = len(table.as_json()) <= _LONGEST_VARIABLE
        named = None if isinstance(prices, Mapping) else str(Path(prices).expanduser().absolute())
        changes[_PRICES] = table.as_json() if fits else named or f"{_TOO_LONG}{digest(table.as_json())}"
        _own_prices[changes[_PRICES]] = table
    if variant is not None:
        changes[_VARIANT] = str(variant)
    if labels is not None:
        changes[_LABELS] = ",".join(f"{quote(str(name))}={quote(str(labels[name]))}" for name in labels)
    if redact is not None:
        rules = [redact] if isinstance(redact, str | re.Pattern) or callable(redact) else list(redact)
        changes[_REDACT] = _rules_as_text(rules)
        _own_rules[:] = rules
        _latest = None
    os.environ.update(changes)


def disabled() -> bool:
    return os.environ.get(_DISABLED, "").strip().lower() not in ("", *_NO)


def current() -> Settings:
    """The same object for as long as the variables stay the same."""
    global _latest
    values, latest = tuple(map(os.environ.get, _VARIABLES)), _latest
    if latest is not None and latest[0] == values:
        return latest[1]
    mask = _mask_from(os.environ.get(_REDACT, "").strip())
    settings = Settings(
        store=os.environ.get(_STORE) or None,
        otlp=_otlp_from(os.environ.get(_OTLP, "")),
        content=_flag(_CONTENT) is not False and mask is not None,
        share_content=_flag(_SHARE),
        mask=mask or mask_credentials,
        prices=_prices_from(os.environ.get(_PRICES, "").strip()),
        variant=os.environ.get(_VARIANT) or None,
        labels=_labels_from(os.environ.get(_LABELS, "")),
    )
    _latest = values, settings
    return settings


def _otlp_from(text: str) -> str | bool:
    word = text.strip().lower()
    return word in _YES if word in ("", *_YES, *_NO) else text.strip()


def _checked_endpoint(otlp: str | bool) -> str:
    from reflectrace_exporters.otlp.endpoint import resolve

    if endpoint := _otlp_from(str(otlp)):
        resolve(None if endpoint is True else endpoint)
    return str(otlp).strip()


def _flag(name: str) -> bool | None:
    value = os.environ.get(name, "").strip().lower()
    if value and value not in (*_YES, *_NO):
        faults.warn_once(f"reflectrace takes {name} as 0", f"{value!r} is neither 1 nor 0")
    return value in _YES if value else None


def _rules_as_text(rules: list[Rule]) -> str:
    if not all(isinstance(rule, str | re.Pattern) or callable(rule) for rule in rules):
        raise ReflectraceError("redact= takes patterns and functions.")
    try:
        masker(rules)
    except re.error as error:
        raise ReflectraceError(
            f"redact= has a pattern that does not compile, {error.pattern!r}: {error}."
        ) from None
    portable = [
        rule.pattern if isinstance(rule, re.Pattern) and rule.flags == re.UNICODE else rule for rule in rules
    ]
    return json.dumps(portable) if all(isinstance(rule, str) for rule in portable) else _IN_PROCESS


def _mask_from(spelled: str) -> Callable[[str], str] | None:
    """None when the rules cannot be applied. It is then safer to keep no text at all."""
    if spelled == _IN_PROCESS and _own_rules:
        return masker(_own_rules)
    if spelled == _IN_PROCESS:
        faults.warn_once("reflectrace keeps no text in this process", "call configure(redact=...) here too")
        return None
    names = [name.strip() for name in spelled.split(",") if name.strip()]
    try:
        if spelled == "[]" or spelled.startswith('["'):
            return masker(map(str, json.loads(spelled)))
        return masker(names if set(names) <= READY_PATTERNS.keys() else [spelled])
    except (re.error, ValueError) as error:
        signals.let_through(error)
        faults.warn_once(f"reflectrace keeps no text, since {_REDACT} is not valid", str(error))
        return None


def _labels_from(spelled: str) -> dict[str, str]:
    """`name=value,name=value`, with `%2C` for a comma, as in OTEL_RESOURCE_ATTRIBUTES."""
    pairs = (pair.partition("=") for pair in spelled.split(",") if pair.strip())
    return {unquote(name.strip()): unquote(value.strip()) for name, _, value in pairs}


def _prices_from(spelled: str) -> PriceTable:
    try:
        return _own_prices.get(spelled) or read_prices(spelled or {})
    except ReflectraceError as error:
        faults.warn_once(f"reflectrace ignores {_PRICES}", str(error))
        return read_prices({})

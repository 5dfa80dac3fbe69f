"""A learned policy, and the JSON file that holds it. docs/formats.md has the format."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from math import exp
from operator import mul
from os import PathLike
from pathlib import Path

from reflectrace.analysis.stopping.features import PLAIN_TERMS, TERMS, Features
from reflectrace.core import signals
from reflectrace.core.errors import NewerFormatError, ReflectraceError
from reflectrace.core.values import Json

FORMAT = 2
_FORMAT_KEY = "reflectrace_stop_policy"
# A variant takes about 250 bytes, so anything larger is some other file.
MOST_BYTES = 8 * 2**20
# Learned weights stay in single figures. The bound keeps out NaN and sums that overflow.
_LARGEST_WEIGHT = 1e6
_REMEDY = "make one with `reflectrace tune -o FILE`"

Weights = tuple[float, ...]


def chance_of(weights: Weights, terms: tuple[float, ...]) -> float:
    log_odds: float = sum(map(mul, weights, terms))
    return 1 / (1 + exp(min(-log_odds, 700)))


@dataclass(frozen=True, slots=True)
class Forecast:
    """The chance that the next attempt passes. A loop that records no feedback has weights of its own."""

    weights: Weights
    with_feedback: Weights | None = None

    def chance(self, features: Features) -> float:
        if self.with_feedback is not None and features.repeated_feedback is not None:
            return chance_of(self.with_feedback, features.terms(feedback=True))
        return chance_of(self.weights, features.terms(feedback=False))


@dataclass(frozen=True, slots=True)
class AgentPolicy:
    # The most failures after which the history shows another attempt.
    most_failures: int
    new_variant: Forecast
    variants: Mapping[str | None, Forecast]
    # No episode passed after more failures than `late_after`, which bounds the chance there.
    # The weights draw a smooth curve, and would miss such a cliff.
    late_after: int = 0
    late_chance: float = 1.0
    # Its own threshold, where it has the history for one.
    stop_below: float | None = None

    def chance(self, variant: str | None, features: Features) -> float:
        chance = self.variants.get(variant, self.new_variant).chance(features)
        return min(chance, self.late_chance) if features.failures > self.late_after else chance


@dataclass(frozen=True, slots=True)
class Policy:
    """Stop when the chance that the next attempt passes is below the agent's `stop_below`, or else this one."""

    max_loss: float
    stop_below: float
    agents: Mapping[str | None, AgentPolicy]

    def threshold(self, agent: AgentPolicy) -> float:
        return self.stop_below if agent.stop_below is None else agent.stop_below


def policy_text(policy: Policy) -> str:
    """The file's text: ASCII, with one variant a line, so that two policies diff well."""
    head = {_FORMAT_KEY: FORMAT, "max_loss": policy.max_loss, "stop_below": policy.stop_below}
    fields = "".join(f"  {json.dumps(key)}: {json.dumps(value)},\n" for key, value in head.items())
    agents = ",".join(_agent_text(name, agent) for name, agent in policy.agents.items())
    return f'{{\n{fields}  "agents": [{agents}\n  ]\n}}\n'


def _agent_text(name: str | None, agent: AgentPolicy) -> str:
    variants = ",\n".join(
        f"        {json.dumps({'variant': variant, **_forecast_json(forecast)})}"
        for variant, forecast in agent.variants.items()
    )
    own = "" if agent.stop_below is None else f'\n      "stop_below": {agent.stop_below},'
    return f"""
    {{
      "agent": {json.dumps(name)},{own}
      "most_failures": {agent.most_failures},
      "late_after": {agent.late_after},
      "late_chance": {agent.late_chance},
      "new_variant": {json.dumps(_forecast_json(agent.new_variant))},
      "variants": [\n{variants}
      ]
    }}"""


def _forecast_json(forecast: Forecast) -> dict[str, Json]:
    parts = {"weights": forecast.weights, "with_feedback": forecast.with_feedback}
    return {key: dict(zip(TERMS, weights, strict=False)) for key, weights in parts.items() if weights}


def save_policy(policy: Policy, path: str | PathLike[str]) -> None:
    """Replaces the file whole, since running agents may be reading it."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(policy_text(policy).encode())  # a pipe or device must stay what it is
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.new")
        try:
            draft.write_bytes(policy_text(policy).encode())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ReflectraceError(f"Cannot write the policy to {path}: {error.strerror}.") from None


def load_policy(path: str | PathLike[str]) -> Policy:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        raise ReflectraceError(f"There is no policy at {path}: {_REMEDY}.") from None
    except (OSError, ValueError) as error:
        signals.let_through(error)
        why = getattr(error, "strerror", None) or error
        raise ReflectraceError(f"Cannot read the policy at {path}: {why}.") from None
    try:
        return _policy(_document(data), path)
    except _MalformedError as error:
        raise ReflectraceError(f"{path} is not a stop policy ({error}): {_REMEDY}.") from None


class _MalformedError(Exception):
    """The message goes in brackets after the file's name."""


def _document(data: bytes) -> Json:
    if len(data) > MOST_BYTES:
        raise _MalformedError(f"it is larger than {MOST_BYTES // 2**20} MB")
    try:
        return json.loads(data)  # given bytes, it knows every UTF and skips a BOM
    except json.JSONDecodeError as error:
        raise _MalformedError(f"line {error.lineno} is not valid JSON") from None
    except (ValueError, RecursionError) as error:
        signals.let_through(error)
        raise _MalformedError("it is not valid JSON") from None


def _policy(document: Json, path: object) -> Policy:
    version = _field(document, _FORMAT_KEY, int, "a whole number")
    if version > FORMAT:
        raise NewerFormatError.of(path, version, FORMAT)
    if version < 1:
        raise _MalformedError(f"there is no format {version}")
    return Policy(
        _number(document, "max_loss", 0, 1),
        _number(document, "stop_below", 0, 1),
        {_name(agent, "agent"): _agent(agent) for agent in _field(document, "agents", list, "a list")},
    )


def _agent(record: Json) -> AgentPolicy:
    return AgentPolicy(
        _field(record, "most_failures", int, "a whole number"),
        _forecast(_field(record, "new_variant", dict, "an object")),
        {_name(item, "variant"): _forecast(item) for item in _field(record, "variants", list, "a list")},
        _field(record, "late_after", int, "a whole number"),
        _number(record, "late_chance", 0, 1),
        _number(record, "stop_below", 0, 1) if "stop_below" in record else None,
    )


def _forecast(record: Json) -> Forecast:
    def weights(key: str, terms: tuple[str, ...]) -> Weights:
        # Format 1 has no weight for a crash.
        named = {"crashed": 0} | _field(record, key, dict, "an object")
        return tuple(_number(named, term, -_LARGEST_WEIGHT, _LARGEST_WEIGHT) for term in terms)

    return Forecast(
        weights("weights", PLAIN_TERMS),
        weights("with_feedback", TERMS) if "with_feedback" in record else None,
    )


def _name(record: Json, key: str) -> str | None:
    name: str | None = _field(record, key, (str, type(None)), "text or null")
    return name


def _number(record: Json, key: str, low: float, high: float) -> float:
    value = _field(record, key, (int, float), "a number")
    if not low <= value <= high:
        raise _MalformedError(f'"{key}" must be from {low:,.0f} to {high:,.0f}')
    return float(value)


def _field(record: Json, key: str, kind: type | tuple[type, ...], wanted: str) -> Json:
    if not isinstance(record, dict) or key not in record:
        raise _MalformedError(f'"{key}" is missing')
    if isinstance(record[key], bool) or not isinstance(record[key], kind):
        raise _MalformedError(f'"{key}" must be {wanted}')
    return record[key]

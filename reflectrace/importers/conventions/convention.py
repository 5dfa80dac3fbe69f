"""The record in which an instrumentation's module declares its attribute names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

from reflectrace.model import Kind

Names = tuple[str, ...]
# An attribute's name, and the kind of step for its value in lower case, or None for an unknown value.
KindAttribute = tuple[str, Callable[[str], Kind | None]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Convention:
    """Of several names in a field, the first that a span has is read."""

    # What a span is. A span kind counts for more than an operation, and that for more than a marker's presence.
    span_kinds: tuple[KindAttribute, ...] = ()
    operations: tuple[KindAttribute, ...] = ()
    tool_markers: Names = ()
    request_markers: Names = ()
    template_markers: Names = ()  # on a span that only builds a prompt, and on some requests
    agent_names: Names = ()
    workflow_names: Names = ()
    tool_names: Names = ()

    # The input and result of a span that is no model request, in order of preference.
    tool_arguments: Names = ()
    tool_results: Names = ()
    inputs: Names = ()
    outputs: Names = ()
    fallback_inputs: Names = ()
    fallback_outputs: Names = ()

    # A request's messages: in one attribute, or in many with an index, such as `gen_ai.prompt.0.role`.
    prompts: Names = ()
    replies: Names = ()
    # Where else they may be: in a JSON list of events, as a reply's two parts, or in the provider's own JSON.
    event_lists: Names = ()
    reply_texts: Names = ()
    reply_tool_calls: Names = ()
    request_bodies: Names = ()
    response_bodies: Names = ()

    # What a request used. Here `name/key/key` stands for a value inside the JSON of the attribute `name`.
    providers: Names = ()
    request_models: Names = ()
    response_models: Names = ()
    input_tokens: Names = ()
    output_tokens: Names = ()
    cache_read_tokens: Names = ()
    cache_write_tokens: Names = ()
    reasoning_tokens: Names = ()
    one_hour_cache_tokens: Names = ()  # the part of the cache writes that is kept for an hour, and costs more
    service_tiers: Names = ()
    requested_tiers: Names = ()  # read only where the span does not say which tier served it
    speeds: Names = ()
    extra_input: Names = ()  # tokens that the counts above leave out, such as those of a compaction
    extra_output: Names = ()
    costs: Names = ()
    cost_parts: Names = ()  # added up where there is no total


def kinds(attribute: str, **values: str) -> KindAttribute:
    """Each keyword is a kind of step, and lists the attribute's values that mean it."""
    by_value: dict[str, Kind] = {
        value: kind for kind in get_args(Kind) for value in values.get(kind, "").split()
    }
    return attribute, by_value.get


def usage_under(prefix: str, **more: str) -> dict[str, Any]:
    """The token fields of a `Convention`. Instrumentations borrow each other's spellings, so all are listed.

    `more` adds a full name to a field.
    """
    spellings = {
        "input_tokens": "input_tokens prompt_tokens inputTokens promptTokens tokens",
        "output_tokens": "output_tokens completion_tokens outputTokens completionTokens",
        "cache_read_tokens": "cache_read.input_tokens cache_read_input_tokens input_tokens.cached cachedInputTokens",
        "cache_write_tokens": "cache_write.input_tokens cache_creation.input_tokens"
        " cache_write_input_tokens cache_creation_input_tokens",
        "one_hour_cache_tokens": "cache_creation.ephemeral_1h_input_tokens cache_creation.ephemeral_1h.input_tokens",
        "reasoning_tokens": "reasoning.output_tokens reasoning_tokens output_tokens.reasoning reasoningTokens",
    }
    return {
        field: (*(prefix + name for name in names.split()), *more.get(field, "").split())
        for field, names in spellings.items()
    }

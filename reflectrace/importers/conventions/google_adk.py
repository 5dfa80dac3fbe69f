"""Google's Agent Development Kit."""

from reflectrace.importers.conventions.convention import Convention

_PREFIX = "gcp.vertex.agent"
_USAGE = f"{_PREFIX}.llm_response/usage_metadata"

CONVENTION = Convention(
    tool_markers=(f"{_PREFIX}.tool_call_args",),
    request_markers=(f"{_PREFIX}.llm_request",),
    tool_arguments=(f"{_PREFIX}.tool_call_args",),
    tool_results=(f"{_PREFIX}.tool_response",),
    request_bodies=(f"{_PREFIX}.llm_request",),
    response_bodies=(f"{_PREFIX}.llm_response",),
    service_tiers=(f"{_USAGE}/service_tier", f"{_USAGE}/traffic_type"),
    requested_tiers=(f"{_PREFIX}.llm_request/config/service_tier",),
    input_tokens=(f"{_USAGE}/prompt_token_count",),
    output_tokens=(f"{_USAGE}/candidates_token_count",),
    cache_read_tokens=(f"{_USAGE}/cached_content_token_count",),
)

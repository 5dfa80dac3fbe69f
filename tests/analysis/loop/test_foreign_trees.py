"""Trees that only other instrumentations make."""

from reflectrace.analysis.episode import analyse
from reflectrace.core import attributes as attr
from reflectrace.model import Step

TRACE = "0" * 32


def chain(*kinds_and_attributes):
    """Each step inside the one before it. The first one's parent is missing."""
    return [
        Step(f"s{n}", TRACE, f"s{n - 1}", TRACE, kind, kind, n, 100 - n, "ok", attributes=attributes)
        for n, (kind, attributes) in enumerate(kinds_and_attributes)
    ]


def request(tokens):
    return "llm", {attr.INPUT_TOKENS: tokens, attr.OUTPUT_TOKENS: 0}


def test_a_request_on_two_spans_counts_once_and_one_by_a_tool_inside_it_counts_too():
    episode = analyse(TRACE, chain(request(100), request(100), ("tool", {}), request(7)))
    assert (episode.input_tokens, len(episode.attempts[0].actions)) == (107, 1)


def test_a_trace_without_its_root_is_named_by_what_there_is():
    assert analyse(TRACE, chain(("generate", {attr.AGENT: "writer"}))).agent == "writer"

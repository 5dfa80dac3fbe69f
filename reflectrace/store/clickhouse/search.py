"""Whether a span holds some words. As in the local store, the names of fields and our own JSON do not count."""

import json

from reflectrace.core import attributes as attr
from reflectrace.core.values import RESERVED, TYPE

# The attributes that show a step's input and output: as they are if they are text, and else as JSON.
_VALUE_KEYS = {
    "input": (attr.INPUT_VALUE, attr.INPUT_MESSAGES, attr.TOOL_ARGUMENTS),
    "output": (attr.OUTPUT_VALUE, attr.OUTPUT_MESSAGES, attr.TOOL_RESULT),
}
_EVENT_KEYS = (attr.EXPLANATION, attr.EXCEPTION_MESSAGE, attr.EXCEPTION_TRACEBACK)
_EXACT = f"SpanAttributes['{attr.EXACT_CONTENT}']"

_STRING = r'"(?:[^"\\]|\\.)*"'
# This pattern skips our type tags, message part types and keys, and captures every other JSON string.
_VALUES = "|".join(
    (
        *(f'"{tag}":{_STRING}'.replace("$", "[$]") for tag in (RESERVED, TYPE)),
        '{"type": "(?:text|tool_call|tool_call_response)"',
        f"{_STRING}:",
        f"({_STRING})",
    )
)


def contains(text: str) -> str:
    return f"positionCaseInsensitiveUTF8({text}, ?) > 0"


def span_contains(words: str) -> tuple[str, list[object]]:
    """A condition on a span, and the values for its `?`s."""
    said = ", ".join(f"arrayMap(said -> said['{key}'], Events.Attributes)" for key in _EVENT_KEYS)
    places = [
        (contains(f"SpanAttributes['{attr.NAME}']"), [words]),
        (f"arrayExists(text -> {contains('text')}, arrayConcat({said}))", [words]),
        _in_json(_EXACT, words),
    ]
    for name, keys in _VALUE_KEYS.items():
        # A span has one of them at most.
        text = "concat({})".format(", ".join(f"SpanAttributes['{key}']" for key in keys))
        # A text that only looks like JSON, such as a model's reply, is marked so among the corrections.
        as_text = (
            f"""position({_EXACT}, '"{name}.text"') OR startsWith({text}, '"') OR NOT isValidJSON({text})"""
        )
        inside, values = _in_json(text, words)
        places += [
            (f"{contains(text)} AND ({as_text})", [words]),
            (inside, values),
        ]
    return " OR ".join(f"({sql})" for sql, _ in places), [value for _, values in places for value in values]


def _in_json(text: str, words: str) -> tuple[str, list[str]]:
    """Search the string values of a JSON text. A plain search goes first, so that few texts need parsing."""
    return (
        f"{contains(text)} AND arrayExists(one -> {contains('JSONExtractString(one)')}, extractAll({text}, ?))",
        [json.dumps(words, ensure_ascii=False)[1:-1], words, _VALUES],
    )

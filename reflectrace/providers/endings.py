"""Why a reply ended. Providers, frameworks and instrumentations each have a name for it."""

import re
from collections.abc import Iterator

from reflectrace.core.values import Json, first, strings_in, structured

_NAME = re.compile(r"(?:finish|stop|done|completion)[_.]?reasons?$", re.IGNORECASE)
# In lower case, and without separators. An enum may have its class before it.
_AT_THE_LIMIT = ("length", "maxtokens", "maxoutputtokens", "tokenlimit", "contextwindowexceeded")
# What the model said may be JSON with such a name in it.
_SAID = ("content", "text", "parts", "arguments", "args", "input")
# LangChain's is the deepest: `generations/0/0/message/kwargs/response_metadata/finish_reason`.
_MOST_DEPTH = 9


def is_token_limit(reasons: Json) -> bool:
    """Whether the first of a request's replies ended at the limit."""
    reason = next(strings_in(reasons), "")
    return "".join(filter(str.isalpha, reason.lower())).endswith(_AT_THE_LIMIT)


def finish_reasons_in(record: Json) -> list[str] | None:
    """The reasons in a reply, a response or a span's attributes, wherever they lie. It must hold no prompt."""
    return list(dict.fromkeys(_reasons(record, 0))) or None


def _reasons(value: Json, depth: int) -> Iterator[str]:
    if depth > _MOST_DEPTH:
        return
    if isinstance(value, list):
        for item in value:
            yield from _reasons(item, depth + 1)
    for key, item in value.items() if isinstance(value, dict) else ():
        if _NAME.search(key):
            yield from filter(None, strings_in(structured(item)))
        elif key == "incomplete_details":  # OpenAI's Responses API
            yield from strings_in(first(item, "reason"))
        elif key.rpartition(".")[2] not in _SAID:
            yield from _reasons(structured(item), depth + 1)

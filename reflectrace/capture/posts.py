"""Tell a model's request by the bytes of an HTTP POST, whichever client writes them."""

import re

# Paths that only a model has, and those that take a model's request and cost nothing.
_MODEL_PATH = re.compile(
    rb"completions|/responses|generateContent|/converse|/invoke|/v\d+/(?:audio|images)/|/embed", re.IGNORECASE
)
_FREE_PATH = re.compile(rb"count_?tokens|input_tokens|tokenize|moderation|/v1/traces|/v1/logs", re.IGNORECASE)
# A body is searched near its two ends, since a long prompt may stand between its keys.
_SEARCHED_BYTES = 4096
_PROMPT_KEY = re.compile(rb'"(?:messages|prompt|contents|inputs?|message)" ?:')
_MODEL_KEY = re.compile(
    rb'"(?:model|model_id|role|parts|max_tokens|max_new_tokens|temperature|n_predict)" ?:'
)


class Posts:
    """Follows the writes of one sender, since a request's head and its body may be written apart."""

    def __init__(self) -> None:
        self._awaits_body = False

    def is_for_a_model(self, written: bytes | bytearray | memoryview) -> bool:
        """True once for each request, at the write that shows it."""
        # A copy of the two ends alone: a large upload is written in many calls, each with all that is left of it.
        data = bytes(written[:_SEARCHED_BYTES]) + bytes(
            written[max(_SEARCHED_BYTES, len(written) - _SEARCHED_BYTES) :]
        )
        if data.startswith(b"POST "):
            head, _, data = data.partition(b"\r\n\r\n")
            path = head.split(b" ", 2)[1]
            self._awaits_body = not _FREE_PATH.search(path)
            if self._awaits_body and _MODEL_PATH.search(path):
                self._awaits_body = False
                return True
        if not (self._awaits_body and data):
            return False
        self._awaits_body = False
        return bool(_PROMPT_KEY.search(data) and _MODEL_KEY.search(data))

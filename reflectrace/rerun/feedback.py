"""Give a fork other feedback from a critic that is code, and that nothing has marked.

Such a critic is only known from what it adds to the next request. So it runs as it is, and the request is changed.
"""

import json

from reflectrace.core import attributes as attr
from reflectrace.core.values import Json
from reflectrace.model import Step


def lines_of(critique: Step) -> list[str]:
    """In a prompt that is built anew, the draft may stand between them."""
    said = critique.content.get("feedback" if attr.NODE in critique.attributes else "result")
    return [line.strip() for line in said.splitlines() if line.strip()] if isinstance(said, str) else []


class NewFeedback:
    def __init__(self, critique: Step, text: str) -> None:
        self._lines, self._text = lines_of(critique), text
        # The request that first held the feedback, as JSON: whole, up to the feedback's end, and that part changed.
        self._first = self._old_start = self._new_start = ""

    def put_in(self, body: Json, *, is_retry: bool) -> Json:
        """None if the first request does not hold the old feedback."""
        request = json.dumps(body)
        is_first = not self._first
        if is_first and not self._find_in(request):
            return None
        # The agent's own history keeps the old words. A prompt that has not grown was built anew, after a new check.
        is_same_feedback = is_first or is_retry or len(request) > len(self._first)
        if not is_same_feedback or not request.startswith(self._old_start):
            return body
        return json.loads(self._new_start + request[len(self._old_start) :])

    def _find_in(self, request: str) -> bool:
        """From the end, since an earlier round may have had the same feedback."""
        rest, changed = request, ""
        for line in reversed(self._lines):
            before, found, after = rest.rpartition(_escaped(line))
            if not found:
                continue
            if self._old_start:
                # Of what stood between two lines, only more than the line break is kept.
                changed = (after if after.replace("\\n", "").strip() else "") + changed
            else:
                self._first, self._old_start, changed = request, before + found, _escaped(self._text)
            rest = before
        self._new_start = rest + changed
        return bool(self._old_start)


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]

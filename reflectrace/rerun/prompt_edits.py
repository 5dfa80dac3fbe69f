"""A fork's `add_instruction` and `replace`, applied to the requests of one kind."""

import re
from collections.abc import Sequence

from reflectrace.core.values import Json
from reflectrace.model import Step
from reflectrace.providers.api import WRITING
from reflectrace.providers.editing import with_texts
from reflectrace.providers.http import Request
from reflectrace.providers.registry import CONVERSATION_KEYS, ModelRequest
from reflectrace.rerun.checked import Checked
from reflectrace.rerun.plan import Change
from reflectrace.rerun.request_kinds import RequestKinds

# Cohere's models on Bedrock have the last two.
_PROMPT_KEYS = (*CONVERSATION_KEYS, "preamble", "chat_history")


class Replacer:
    """Replaces all its texts in one pass, so that none acts on what another has put in."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        self._new = dict(pairs)
        # The old texts that it has not met yet.
        self.missing = dict.fromkeys(self._new)
        # A new text that holds the old one comes back when the model quotes it, and must not grow each time.
        kept = [new for old, new in pairs if old in new]
        longest_first = sorted({*self._new, *kept}, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)))

    def in_prompt(self, body: dict[str, Json]) -> dict[str, Json]:
        if not self._new:
            return body
        return with_texts(body, _PROMPT_KEYS, lambda text: self._pattern.sub(self._replacement, text))

    def _replacement(self, found: re.Match[str]) -> str:
        self.missing.pop(found[0], None)
        return self._new.get(found[0], found[0])


class PromptEdits:
    def __init__(self, change: Change, kinds: RequestKinds, checked: Checked) -> None:
        self._change, self._kinds, self._checked = change, kinds, checked
        self._replacer = Replacer(change.replace)
        self._instructed = False

    @property
    def unapplied(self) -> list[str]:
        missed = {
            "add_instruction": self._change.add_instruction and not self._instructed,
            "replace": self._replacer.missing,
        }
        return [name for name, is_missed in missed.items() if is_missed]

    def apply(
        self, request: Request, asked: ModelRequest, around: Sequence[Step], twin: Step | None
    ) -> Request:
        """`request` is `asked` with the fork's other changes. The agent's own objects are never touched."""
        if asked.target.operation not in WRITING:
            return request
        kind = self._kinds.of_live(asked.body, around, twin)
        self._checked.requests_of_unknown_kind += kind is None
        if kind != self._change.to:
            return request
        body = self._replacer.in_prompt(request.json)
        if instruction := self._change.add_instruction:
            model = self._change.model or asked.target.model or ""
            plain, body = body, asked.api.with_instruction(body, instruction, model)
            self._instructed |= body != plain
        if body == request.json:
            return request
        self._checked.requests_edited += 1
        return request.with_json(body)

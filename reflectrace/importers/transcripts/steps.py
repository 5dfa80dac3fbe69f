"""A transcript as an episode: an `llm` step for each reply, and a tool step for each call."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from reflectrace.analysis.loop.inference.coding.exchanges import SHELL, answers_to, command_in
from reflectrace.analysis.loop.inference.coding.results import exit_code, printed
from reflectrace.analysis.loop.inference.roles import with_roles
from reflectrace.capture import settings
from reflectrace.core import attributes as attr
from reflectrace.core.values import RESERVED, Json, digest, first, hidden, known, structured, text_of
from reflectrace.importers.plain_log import UNCUT, NotAnEpisodeError
from reflectrace.importers.transcripts.reading import Transcript
from reflectrace.importers.transcripts.turns import Turn, split_turns
from reflectrace.integrations.mapping import KindMapping
from reflectrace.journal.packing import Packer
from reflectrace.model import Kind, Role, Step, moment
from reflectrace.providers.messages import Message
from reflectrace.providers.prices import Billing
from reflectrace.providers.registry import reply_text
from reflectrace.recorded.digests import without_text
from reflectrace.recorded.snapshot import Snapshots
from reflectrace.reviews import READER_VERSION
from reflectrace.text.similarity import squeezed

# Every prompt lists all the messages before it. They are shared, but the lists take 200 MB at this length.
MOST_MESSAGES = 10_000
_LONGEST_TASK = 200


def transcript_steps(
    transcript: Transcript, episode_id: str, start_ns: int, mapping: KindMapping
) -> list[Step]:
    """A transcript has no times, so the steps are a microsecond apart from `start_ns`, to keep their order."""
    messages, turns = split_turns(transcript)
    if not turns:
        raise NotAnEpisodeError('none of its messages has the role "assistant"')
    if len(messages) > MOST_MESSAGES:
        raise NotAnEpisodeError(f"it has more than the limit of {MOST_MESSAGES:,} messages")
    steps = _Builder(transcript, messages, episode_id, start_ns).build(turns, mapping)
    return steps if settings.current().content else _without_texts(steps)


class _Builder:
    def __init__(
        self, transcript: Transcript, messages: list[Message], episode_id: str, start_ns: int
    ) -> None:
        self._transcript, self._messages = transcript, messages
        self._id, self._start_ns = episode_id, start_ns
        self._settings = settings.current()
        self._snapshots = Snapshots(self._settings.mask, UNCUT)
        # Each message is masked once, and all the prompts that hold it share it.
        self._stored = [self._snapshots.take(message.as_chat()) for message in messages]
        self._request = self._snapshots.take(transcript.request)
        self._steps: list[Step] = []

    def build(self, turns: list[Turn], mapping: KindMapping) -> list[Step]:
        transcript = self._transcript
        ends = [*(turn.position for turn in turns[1:]), len(self._messages)]
        for turn, end in zip(turns, ends, strict=True):
            self._add_request(turn)
            reply, later = self._messages[turn.position], self._messages[turn.position + 1 : end]
            for name, given, result in self._tool_calls(reply, later):
                content = {"input": self._snapshots.take(given), "result": self._snapshots.take(result)}
                if result is not None and result.startswith("<returncode>"):
                    # The tags would fill the one line that a step gets on the screen.
                    content["output"] = self._text(f"exit {exit_code(result)}\n{printed(result)}".strip())
                self._add("tool", self._snapshots.text(name), {}, content)
        if transcript.correct is not None:
            self._add(
                "other", "outcome", {attr.CORRECT: transcript.correct, attr.OF_RESULT: True}, {}, "outcome"
            )
        asked = self._text(next((message.text for message in self._messages if message.role == "user"), None))
        agent = self._text(transcript.agent) or "transcript"
        about = {
            **mapping.pass_rules,
            attr.AGENT: agent,
            attr.VARIANT: self._text(transcript.variant),
            attr.TASK: self._text(transcript.task) or squeezed(asked or "")[:_LONGEST_TASK] or None,
            **{
                f"{attr.LABEL_PREFIX}{self._text(key)}": self._text(item)
                for key, item in transcript.labels.items()
            },
        }
        result = self._text(transcript.result or self._messages[turns[-1].position].summary)
        self._add("other", agent, about, {"input": asked, "result": result}, "episode")
        root = replace(self._steps.pop(), id=digest(self._id), parent=None, start_ns=self._start_ns)
        return [*self._steps, root]

    def _add_request(self, turn: Turn) -> None:
        model = self._text(self._transcript.model or turn.model)
        answered = self._text(turn.model)
        # A gateway puts the provider before the model's name.
        names = [form for name in (answered, model) if name for form in (name, name.rpartition("/")[2])]
        billing = Billing(list(dict.fromkeys(names)), None, moment(self._start_ns))
        cost = {attr.COST: turn.cost} if turn.cost else self._settings.prices.attributes(turn.tokens, billing)
        attributes = {
            attr.OPERATION: "chat",
            attr.REQUEST_MODEL: model,
            attr.RESPONSE_MODEL: answered,
            attr.FINISH_REASONS: self._snapshots.take(turn.finish_reasons),
            attr.OUTPUT_READER: READER_VERSION,
            attr.USAGE_SHARED: turn.is_shared or None,
            **cost,
            **turn.tokens.attributes(),
        }
        request = known({"model": model, **self._request, "messages": self._stored[: turn.position]})
        response = {"choices": [{"message": self._stored[turn.position]}]}
        content = {"input": request, "result": response, "output": reply_text(response)}
        self._add("llm", f"chat {model}" if model else "chat", attributes, content)

    def _tool_calls(self, reply: Message, later: list[Message]) -> Iterator[tuple[str, Json, str | None]]:
        for call, result in zip(reply.tool_calls, answers_to(reply.tool_calls, later), strict=True):
            yield call.name, structured(call.arguments), result
        command = command_in(reply.text) if later and not reply.tool_calls else None
        # In a chat, a command in a reply is only a suggestion.
        if command and (self._transcript.runs_commands or exit_code(later[0].text) is not None):
            yield SHELL, {"command": command}, later[0].text

    def _text(self, value: Json) -> str | None:
        return text_of(self._snapshots.take(value))

    def _add(
        self,
        kind: Kind,
        name: str,
        attributes: dict[str, Any],
        content: dict[str, Json],
        role: Role | None = None,
    ) -> None:
        count = len(self._steps) + 1
        start = self._start_ns + 1000 * count
        ids = (digest(f"{self._id}/{count}"), self._id, digest(self._id), self._id)
        attributes = known({**attributes, attr.UNTIMED: True})
        self._steps.append(Step(*ids, kind, name, start, start + 500, "ok", role, attributes, known(content)))


def _without_texts(steps: list[Step]) -> list[Step]:
    """The loop cannot be found in digests, so it is found first, and stored as steps."""
    found = {step.id: step for step in with_roles(steps)}
    prompt, length = "", 0
    for step in steps:
        if step.kind == "llm":
            # Each prompt's digest builds on the one before, so that no message is read twice.
            messages = step.content["input"]["messages"]
            prompt, length = hidden([prompt, messages[length:]]), len(messages)
            found[step.id] = replace(found[step.id], content={**step.content, "input": prompt})
    return sorted(map(without_text, found.values()), key=lambda step: step.end_ns or 0)


class HistoryPacker(Packer):
    """For prompts that share their messages. `Packer` would encode all of each to find what it has in common."""

    def __init__(self, unit: str) -> None:
        super().__init__(unit)
        self._history: list[Json] = []
        self._key = ""

    def _list(self, items: list[Json], lines: list[bytes], grows: bool) -> Json:
        if not grows or not items or first(items[0], "role") is None:
            return super()._list(items, lines, grows)
        keep = len(self._history)
        if keep and (len(items) <= keep or items[keep - 1] is not self._history[-1]):
            return super()._list(items, lines, grows)
        self._history, base = items, {"base": self._key, "keep": keep} if keep else {}
        # A message's own lists are packed as usual.
        added = [self._value(item, lines, grows=False) for item in items[keep:]]
        self._key = self._add({**base, "items": added}, lines)
        return {RESERVED: self._key}

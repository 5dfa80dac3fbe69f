"""A model request as a conversation, with what is new since the request before it marked."""

from collections import Counter
from collections.abc import Iterator

from reflectrace.model import Episode, Step
from reflectrace.providers.messages import Message
from reflectrace.providers.registry import prompt_messages
from reflectrace.render.episode.blocks import Block

_ROLE_STYLES = {"user": "bold cyan", "assistant": "bold blue", "tool": "bold green"}


def request_before(episode: Episode, request: Step) -> Step | None:
    """The last request of the same caller, since a writer and its critic each keep a conversation of their own.

    A caller's first request is compared with the last one of any caller.
    """
    names = {step.id: step.name for step in episode.steps}
    earlier = [step for step in episode.steps if step.kind == "llm" and step.start_ns < request.start_ns]
    earlier.sort(
        key=lambda step: (names.get(step.parent or "") == names.get(request.parent or ""), step.start_ns)
    )
    return next((step for step in reversed(earlier) if prompt_messages(step.content.get("input"))), None)


def message_blocks(messages: list[Message], before: Step | None) -> Iterator[Block]:
    # Counted, so that a critique which is appended a second time is new the second time.
    left = Counter(prompt_messages(before.content.get("input")) if before else ())
    resent = []
    for message in messages:
        resent.append(left[message] > 0)
        left[message] -= resent[-1]
    # A prompt that is built afresh for each request keeps most of its lines.
    rewritten = {line.strip() for message in +left for line in message.full_text.split("\n")}
    for message, again in zip(messages, resent, strict=True):
        style, text = _ROLE_STYLES.get(message.role, "bold magenta"), message.full_text
        if again or before is None:
            yield Block(message.role, text, style, resent=again)
            continue
        lines = [line.strip() for line in text.split("\n")]
        if any(line in rewritten for line in lines if line):
            new = {index for index, line in enumerate(lines) if line and line not in rewritten}
            yield Block(message.role, text, style, "changed", new_lines=new)
        else:
            yield Block(message.role, text, style, "new", new_lines=range(len(lines)))

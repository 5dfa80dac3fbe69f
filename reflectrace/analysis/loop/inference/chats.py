"""Recognise a chat, or plain use of tools, so that no loop is read into it."""

from collections.abc import Sequence
from itertools import pairwise

from reflectrace.analysis.loop.inference.calls import Call, last_turn, overlap, shingles
from reflectrace.analysis.loop.inference.feedback import failure_in, is_receipt
from reflectrace.analysis.loop.prompts import normalized
from reflectrace.core.values import Json, first
from reflectrace.model import Step
from reflectrace.providers.registry import PROMPT_KEYS, SYSTEM_KEYS

# A program that asks for a critique and then for a revision comes back to its words within this many messages.
_REACH = 3
_SAME_FORM = 0.5


def is_chat(requests: Sequence[tuple[Step, Call]]) -> bool:
    """Whether the requests are one conversation in which the user, if there is one, keeps saying new things.

    A program that drives a loop repeats its instructions, or reports failures. Only the end of each prompt is read.
    """
    bodies = [step.content["input"] for step, _ in requests]
    if not all(_continues(earlier, later) for earlier, later in pairwise(bodies)):
        return False
    turns = [last_turn(body) for body in bodies[1:]]
    if any(reply is None for reply, _ in turns):
        return False
    said = [
        normalized(" ".join(message.text for message in added if message.role != "tool"))
        for reply, added in turns
        if added and (added[0].role != "tool" or is_receipt(reply, added, requests[-1][1]))
    ]
    tools = {tool.name for _, call in requests if call.reply for tool in call.reply.tool_calls}
    if not said:
        # A single tool may be the one through which the model gives its result to a validator.
        return len(tools) > 1
    # One critique and one revision take two messages, and repeat nothing.
    if len(said) < _REACH and not tools:
        return False
    pairs = [shingles(text, 2) for text in said]
    repeats = sum(
        any(overlap(earlier, later) >= _SAME_FORM for earlier in pairs[max(0, at - _REACH) : at])
        for at, later in enumerate(pairs)
    )
    return 3 * repeats < len(said) and 3 * sum(map(failure_in, said)) < 2 * len(said)


def _continues(earlier: Json, later: Json) -> bool:
    before, after = first(earlier, *PROMPT_KEYS), first(later, *PROMPT_KEYS)
    if not isinstance(before, list) or not isinstance(after, list) or not 0 < len(before) < len(after):
        return False
    return bool(before[0] == after[0] and first(earlier, *SYSTEM_KEYS) == first(later, *SYSTEM_KEYS))

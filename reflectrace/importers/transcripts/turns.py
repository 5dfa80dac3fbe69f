"""Split a transcript into its requests, each with its reply and what it used."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

from reflectrace.core.numbers import number
from reflectrace.core.values import Json, first
from reflectrace.importers.transcripts.reading import Transcript
from reflectrace.providers.api import Reply
from reflectrace.providers.endings import finish_reasons_in
from reflectrace.providers.messages import Message, read_messages
from reflectrace.providers.registry import read_response
from reflectrace.providers.usage import Tokens, read_tokens


@dataclass(slots=True)
class Turn:
    # The reply's place among the messages. Those before it were its prompt.
    position: int
    tokens: Tokens = field(default_factory=Tokens)
    cost: float | None = None
    model: Json = None
    response_id: Json = None
    finish_reasons: list[str] | None = None
    # The file has only the run's totals, and this is the request's share of them.
    is_shared: bool = False


def split_turns(transcript: Transcript) -> tuple[list[Message], list[Turn]]:
    messages: list[Message] = []
    turns: list[Turn] = []
    for record in transcript.messages:
        # SWE-agent's example of a run is a part of its prompt. mini-swe-agent's `exit` was never sent.
        is_example = bool(record.get("is_demo"))
        for message in _messages_in(record) if record.get("role") != "exit" else ():
            if message.role != "assistant" or is_example:
                messages.append(message)
                continue
            turn = _turn(record, len(messages))
            if turns and turns[-1].position == len(messages) - 1 and _is_one_reply(turns[-1], turn):
                messages[-1] = _joined(messages[-1], message)
                if turn.tokens.input is not None:
                    turns[-1] = replace(turn, position=len(messages) - 1)
                turns[-1].finish_reasons = turn.finish_reasons or turns[-1].finish_reasons
            else:
                messages.append(message)
                turns.append(turn)
    _share_totals(transcript, messages, turns)
    return messages, turns


def _messages_in(record: dict[str, Json]) -> Sequence[Message]:
    if record.get("object") == "response" and (reply := read_response(record)):
        return reply.messages[:1]
    if isinstance(ids := record.get("tool_call_ids"), list) and ids:  # SWE-agent
        record = {**record, "tool_call_id": ids[0]}
    if isinstance(role := record.get("role"), str):
        record = {"content": None, **record, "role": role.strip()}
    return read_messages(record)


def _turn(record: dict[str, Json], position: int) -> Turn:
    extra = record.get("extra")
    holders = (first(extra, "response"), record.get("message"), record, record.get("response_metadata"))
    response = next((holder for holder in holders if first(holder, "usage")), None)
    usage = first(response, "usage") or record.get("usage_metadata")
    costs = (number(first(usage, "cost")), number(first(extra, "cost")))
    model = next(filter(None, (first(holder, "model") for holder in holders)), None)
    cost, reasons = next(filter(None, costs), None), finish_reasons_in(record)
    return Turn(position, _tokens(usage), cost, model, first(response, "id"), reasons)


def _tokens(usage: Json) -> Tokens:
    is_anthropic = first(usage, "cache_read_input_tokens", "cache_creation_input_tokens") is not None
    if is_anthropic and "prompt_tokens" not in usage:
        # Anthropic counts the cache apart from the input, which its reader knows.
        return (read_response({"type": "message", "content": [], "usage": usage}) or Reply()).tokens
    return read_tokens({"usage": usage})


def _is_one_reply(earlier: Turn, later: Turn) -> bool:
    """Some formats give a reply's text and each of its calls as messages of their own."""
    both_counted = earlier.tokens.input is not None and later.tokens.input is not None
    return not both_counted or (later.response_id is not None and later.response_id == earlier.response_id)


def _joined(earlier: Message, later: Message) -> Message:
    text = "\n".join(filter(None, (earlier.text, later.text)))
    calls, parts = earlier.tool_calls + later.tool_calls, earlier.parts + later.parts
    return Message("assistant", text, calls, parts=parts)


def _share_totals(transcript: Transcript, messages: list[Message], turns: list[Turn]) -> None:
    """What is stated only for the whole run is shared out by the lengths of the prompts and the replies."""
    lengths = [len(message.full_text) + 1 for message in messages]
    sent = list(accumulate(lengths, initial=1))
    prompts, replies = [sent[turn.position] for turn in turns], [lengths[turn.position] for turn in turns]
    totals = _tokens(transcript.usage)
    if (totals.input or totals.output) and all(turn.tokens.input is None for turn in turns):
        columns = (
            _shares(totals.input, prompts),
            _shares(totals.output, replies),
            _shares(totals.cache_read, prompts),
            _shares(totals.cache_write, prompts),
            _shares(totals.reasoning, replies),
        )
        for turn, given, made, read, written, reasoning in zip(turns, *columns, strict=True):
            turn.tokens, turn.is_shared = Tokens(given, made, read, written, reasoning), len(turns) > 1
    cost = number(transcript.cost) or number(first(transcript.usage, "cost"))
    if cost and cost > 0 and all(turn.cost is None for turn in turns):
        whole = sum(prompts)
        for turn, length in zip(turns, prompts, strict=True):
            turn.cost, turn.is_shared = cost * length / whole, len(turns) > 1


def _shares(total: int | None, weights: list[int]) -> list[int | None]:
    """Whole numbers that add up to exactly `total`."""
    if total is None:
        return [None] * len(weights)
    whole = sum(weights) or 1
    reached = [total * weight // whole for weight in accumulate(weights, initial=0)]
    return [after - before for before, after in pairwise(reached)]

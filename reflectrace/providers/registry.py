"""The table of model APIs, and the questions that are put to whichever of them fits.

Requests and responses are stored as they went over the wire, so nothing is lost to this reading.
"""

from dataclasses import dataclass

from reflectrace.core.values import Json, first, plain
from reflectrace.providers.anthropic import Anthropic
from reflectrace.providers.api import Api, Reply, Target
from reflectrace.providers.http import Request
from reflectrace.providers.messages import Message, read_messages
from reflectrace.providers.openai_chat import OpenAIChat
from reflectrace.providers.openai_responses import OpenAIResponses

APIS: tuple[Api, ...] = (OpenAIChat(), OpenAIResponses(), Anthropic())

_SYSTEM_KEYS = tuple(dict.fromkeys(key for api in APIS for key in api.system_keys))
_PROMPT_KEYS = tuple(dict.fromkeys(key for api in APIS for key in api.prompt_keys))
# What reading a body raises when a part of it is not of the type that its API promises.
MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
CONVERSATION_KEYS = (*_SYSTEM_KEYS, *_PROMPT_KEYS)
HISTORY_KEYS = frozenset(key for api in APIS for key in api.history_keys)


@dataclass(frozen=True, slots=True)
class ModelRequest:
    api: Api
    target: Target
    http: Request

    @property
    def body(self) -> dict[str, Json]:
        return self.api.recorded_body(self.http)


def recognise(request: Request) -> ModelRequest | None:
    """None for any request that is not to a model."""
    return next(
        (ModelRequest(api, target, request) for api in APIS if (target := api.recognise(request))), None
    )


def prompt_messages(request: Json) -> list[Message]:
    """The conversation that a recorded request sent, system prompt first."""
    request = plain(request)
    system = first(request, *_SYSTEM_KEYS)
    messages = (
        read_messages({"role": "system", "content": first(system, "parts") or system}) if system else []
    )
    messages += read_messages(first(request, *_PROMPT_KEYS) or None)
    # Reasoning that is handed back to the model is no turn of the conversation.
    return [message for message in messages if message.full_text or not message.thinking]


def read_response(body: Json) -> Reply | None:
    """What a recorded value says, if it is a response of any API."""
    api = next((api for api in APIS if api.is_response(body)), None) if isinstance(body, dict) else None
    try:
        return api.read(plain(body)) if api else None
    except MISSHAPEN:
        return None


def reply_messages(body: Json) -> list[Message]:
    reply = read_response(body)
    return list(reply.messages) if reply else []


def reply_text(body: Json) -> str | None:
    return next((message.summary for message in reply_messages(body)), None)

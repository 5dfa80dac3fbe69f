"""The table of model APIs, and the questions that are put to whichever of them fits.

Requests and responses are stored as they went over the wire, so nothing is lost to this reading.
A request also gets the model from its URL, if that is where it was.
"""

from dataclasses import dataclass

from reflectrace.core import signals
from reflectrace.core.values import Json, first, plain
from reflectrace.providers.anthropic import Anthropic, AnthropicOnVertex
from reflectrace.providers.api import Api, Reply, Target
from reflectrace.providers.bedrock import Converse, InvokeModel
from reflectrace.providers.gemini import Gemini
from reflectrace.providers.gemini_interactions import GeminiInteractions
from reflectrace.providers.http import Request
from reflectrace.providers.messages import Message, read_messages
from reflectrace.providers.ollama import Ollama
from reflectrace.providers.openai_chat import OpenAIChat
from reflectrace.providers.openai_responses import OpenAIResponses

# The first that fits is taken. Ollama's `/api/embeddings` would pass for OpenAI's.
APIS: tuple[Api, ...] = (
    Ollama(),
    OpenAIChat(),
    OpenAIResponses(),
    Anthropic(),
    AnthropicOnVertex(),
    Gemini(),
    GeminiInteractions(),
    Converse(),
    InvokeModel(),
)

# What reading a body raises when a part of it is not of the type that its API promises.
MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
SYSTEM_KEYS = tuple(dict.fromkeys(key for api in APIS for key in api.system_keys))
PROMPT_KEYS = tuple(dict.fromkeys(key for api in APIS for key in api.prompt_keys))
CONVERSATION_KEYS = (*SYSTEM_KEYS, *PROMPT_KEYS)
HISTORY_KEYS = frozenset(key for api in APIS for key in api.history_keys)
TRANSPORT_KEYS = frozenset(key for api in APIS for key in api.transport_keys)


@dataclass(frozen=True, slots=True)
class ModelRequest:
    api: Api
    target: Target
    http: Request

    @property
    def body(self) -> dict[str, Json]:
        return {**self.api.recorded_body(self.http), **self.target.in_url}


def recognise(request: Request) -> ModelRequest | None:
    """None for any request that is not to a model."""
    return next(
        (ModelRequest(api, target, request) for api in APIS if (target := api.recognise(request))), None
    )


def prompt_messages(request: Json) -> list[Message]:
    """The conversation that a recorded request sent, system prompt first."""
    request = plain(request)
    system = first(request, *SYSTEM_KEYS)
    messages = (
        read_messages({"role": "system", "content": first(system, "parts") or system}) if system else []
    )
    messages += read_messages(first(request, *PROMPT_KEYS) or None)
    # Reasoning that is handed back to the model is no turn of the conversation.
    return [message for message in messages if message.full_text or not message.thinking]


def read_response(body: Json) -> Reply | None:
    """What a recorded value says, if it is a response of any API."""
    api = next((api for api in APIS if api.is_response(body)), None) if isinstance(body, dict) else None
    try:
        return api.read(plain(body)) if api else None
    except MISSHAPEN as error:
        signals.let_through(error)
        return None


def unread_body(returned: dict[str, Json]) -> Json:
    return next((body for api in APIS if (body := api.unread_body(returned))), None)


def reply_messages(body: Json) -> list[Message]:
    reply = read_response(body)
    return list(reply.messages) if reply else []


def reply_text(body: Json) -> str | None:
    return next((message.summary for message in reply_messages(body)), None)

"""Credentials for a replay. Clients refuse to be made or to send without any, although a replay sends nothing."""

import functools
import importlib
import os
from types import ModuleType
from typing import Any

from reflectrace.core import attributes as attr
from reflectrace.model import Episode
from reflectrace.providers.api import BEDROCK, VERTEX
from reflectrace.rerun.plan import Plan

_DUMMY = "replay"
# Each is set unless it or one of its rivals is, so that no client finds two keys to choose from.
_KEYS: dict[str, tuple[str, ...]] = {
    "OPENAI_API_KEY": (),
    "AZURE_OPENAI_API_KEY": (),
    "ANTHROPIC_API_KEY": (),
    "GEMINI_API_KEY": ("GOOGLE_API_KEY",),
}
# botocore looks at these first, and so asks neither a login service nor the machine's metadata address.
# Bedrock's own API key will not do: Anthropic's client refuses one beside credentials that the code gives it.
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
# Google has no variable for a token. While this one is set, its search for credentials finds a dummy.
_GOOGLE_TOKEN = "REFLECTRACE_REPLAY_GOOGLE_TOKEN"


def dummy_keys(plan: Plan, recording: Episode) -> dict[str, str]:
    """The environment variables to add. A fork gets none, since it goes live."""
    if plan.change:
        return {}
    names = [name for name, rivals in _KEYS.items() if not _any_set(name, *rivals)]
    # A cloud's credentials open its other services too, so they are replaced only where there is a need.
    providers = () if plan.allow_network else [step.attributes.get(attr.PROVIDER) for step in recording.steps]
    if BEDROCK in providers and not _any_set(*_AWS_KEYS):
        names += _AWS_KEYS
    if VERTEX in providers:
        names.append(_GOOGLE_TOKEN)
    return dict.fromkeys(names, _DUMMY)


def _any_set(*names: str) -> bool:
    return any(os.environ.get(name) for name in names)


class ModuleClient:
    """`openai.responses.create(...)` refuses to choose between OpenAI's key and Azure's, so a replay chooses."""

    def __init__(self, recording: Episode) -> None:
        self._providers = {step.attributes.get(attr.PROVIDER) for step in recording.steps}
        self._changed: ModuleType | None = None
        self._stopped = False

    def start(self) -> None:
        """After the dummy keys have been set."""
        import wrapt

        if _DUMMY in (os.environ.get("OPENAI_API_KEY"), os.environ.get("AZURE_OPENAI_API_KEY")):
            wrapt.register_post_import_hook(self._choose, "openai")

    def stop(self) -> None:
        """The module keeps what it has read, and a later real call must not be sent with a dummy."""
        self._stopped = True
        if (openai := self._changed) is not None:
            vars(openai)["api_type"] = None
            if getattr(openai, "api_key", None) == _DUMMY:
                vars(openai).update(api_key=None, _client=None)

    def _choose(self, openai: ModuleType) -> None:
        if self._stopped or getattr(openai, "api_type", None) is not None:
            return
        has_openai, *has_azure = (
            os.environ.get(name, _DUMMY) not in ("", _DUMMY)
            for name in ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT")
        )
        asked_azure = self._providers & {"openai", "azure.ai.openai"} == {"azure.ai.openai"}
        vars(openai)["api_type"] = "azure" if asked_azure or (any(has_azure) and not has_openai) else "openai"
        self._changed = openai


@functools.cache
def install() -> None:
    """The hook stays. Outside a replay it does nothing."""
    import wrapt

    wrapt.register_post_import_hook(_hook_google, "google.auth")


def _hook_google(auth: ModuleType) -> None:
    search = auth.default

    @functools.wraps(search)
    def default(*args: Any, **kwargs: Any) -> Any:
        if not (token := os.environ.get(_GOOGLE_TOKEN)):
            return search(*args, **kwargs)
        credentials = importlib.import_module("google.oauth2.credentials").Credentials(token)
        return credentials, os.environ.get("GOOGLE_CLOUD_PROJECT") or _DUMMY

    vars(auth)["default"] = default

"""Attach each integration when the program imports its framework, and never earlier."""

import importlib
from functools import cache, partial
from types import ModuleType
from typing import NamedTuple

from reflectrace.integrations.frameworks.hooks import Hooks


class Integration(NamedTuple):
    # The module whose import attaches it. `startup/sitecustomize.py` has to know its package too.
    imported: str
    distribution: str
    # A module of this package, with a function `attach(hooks)`.
    module: str


INTEGRATIONS = (
    Integration("langchain_core.tools.base", "langchain-core", "langchain"),
    Integration("langgraph.pregel", "langgraph", "langgraph"),
    Integration("agents", "openai-agents", "agents_sdk"),
    Integration("pydantic_ai", "pydantic-ai-slim", "pydantic_ai"),
    Integration("instructor", "instructor", "instructor"),
    Integration("dspy", "dspy", "dspy"),
    Integration("google.adk.runners", "google-adk", "adk"),
    Integration("autogen_agentchat.agents", "autogen-agentchat", "autogen"),
)


@cache
def install() -> None:
    import wrapt

    for integration in INTEGRATIONS:
        wrapt.register_post_import_hook(partial(_attach, integration), integration.imported)


def _attach(integration: Integration, imported: ModuleType) -> None:
    from importlib import metadata

    try:
        version = metadata.version(integration.distribution)
    except metadata.PackageNotFoundError:
        return  # a module of the program's own, such as `agents`
    name = f"{__package__}.{integration.module}"
    Hooks(f"{integration.distribution} {version}").attach(
        lambda hooks: importlib.import_module(name).attach(hooks)
    )

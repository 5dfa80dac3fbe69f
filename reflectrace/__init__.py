"""Trace reflective LLM agents, see what each reflection changed, and find loops that stopped converging.

The names in `__all__` are the public API, and are kept from release to release. The modules are not.
"""

import os
from typing import TYPE_CHECKING

from reflectrace.analysis.stopping.advice import Advice
from reflectrace.capture.advice import best, should_stop
from reflectrace.capture.decorators import attempt, critique, episode, generate, memory, plan, reflect, tool
from reflectrace.capture.inline import episode_id, outcome, review, usage
from reflectrace.capture.settings import configure, flush
from reflectrace.errors import ReflectraceError
from reflectrace.model import Episode, EpisodeSummary, Review

if TYPE_CHECKING:
    from reflectrace.store.public import Store

__version__ = "0.1.0"

__all__ = [
    "Advice",
    "Episode",
    "EpisodeSummary",
    "ReflectraceError",
    "Review",
    "attempt",
    "best",
    "configure",
    "critique",
    "episode",
    "episode_id",
    "flush",
    "generate",
    "memory",
    "open_store",
    "outcome",
    "plan",
    "reflect",
    "review",
    "should_stop",
    "tool",
    "usage",
]


def open_store(path: str | os.PathLike[str] | None = None) -> "Store":
    """Read a store: the one at `path`, else `REFLECTRACE_STORE`, else the nearest `.reflectrace/`."""
    from reflectrace.store.public import Store

    return Store(path)

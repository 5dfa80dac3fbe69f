"""What a tool is, and what it is given beside its arguments."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reflectrace.journal import location
from reflectrace.mcp.answers import Answer
from reflectrace.mcp.arguments import Arguments
from reflectrace.store.interface import EpisodeReader
from reflectrace.store.opening import open_reader


@dataclass(frozen=True, slots=True)
class Call:
    # As the user named it. It is looked for at each call, since the first episode may come after the server starts.
    store: str | None
    # Whether the server has the tools that run agents.
    may_run: bool
    # Takes the amount done and the total.
    progress: Callable[[int, int], None]
    # Set once nobody waits for the answer: the client has cancelled, or gone.
    abandoned: threading.Event = field(default_factory=threading.Event)

    @contextmanager
    def reader(self) -> Iterator[EpisodeReader]:
        """The store, with all that agents have written so far. Calls run in threads, so they share no reader."""
        with closing(open_reader(self.store)) as reader:
            reader.refresh()
            yield reader

    def local_store(self) -> Path:
        return location.require(location.locate(self.store))


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]
    # It runs in a thread of its own.
    answer: Callable[[Any, Call], Answer]
    read_only: bool = True

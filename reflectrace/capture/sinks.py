"""Where recorded steps go: to a journal and, if the settings name an endpoint, to the live export as well."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from reflectrace.capture.settings import Settings
from reflectrace.core import faults
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.import_lock import importing
from reflectrace.journal import launch, location
from reflectrace.journal.packing import Packer
from reflectrace.journal.writer import Journal
from reflectrace.model import Step

# Each holds two files open. Only a test suite goes through more stores than this.
_MOST_JOURNALS = 8


class Sink(Protocol):
    store: Path

    def write(self, steps: Iterable[Step], packer: Packer) -> None: ...


before_flush: list[Callable[[], None]] = []
_journals: OrderedDict[str | None, Journal] = OrderedDict()
_latest: tuple[Settings, Sink] | None = None


def sink_for(settings: Settings) -> Sink:
    global _latest
    latest = _latest
    if latest is None or latest[0] is not settings:
        journal = journal_for(settings.store)
        journal.launch = launch.of_this_process(settings.mask) if settings.content else None
        _latest = latest = settings, _with_live_export(journal, settings) if settings.otlp else journal
    return latest[1]


def journal_for(store: str | None) -> Journal:
    """A store is looked for once, so an agent that changes its working folder keeps to it."""
    journal = _journals.get(store) or Journal(location.to_record_in(store), of_agent=True)
    _journals[store] = journal
    _journals.move_to_end(store)
    if len(_journals) > _MOST_JOURNALS:
        _journals.popitem(last=False)[1].close()
    return journal


def flush() -> None:
    """Put what has been recorded on the disk itself, so that a power cut cannot lose it.

    A finished step outlives its process without it. With `otlp`, this also waits up to 5 s for the episodes
    that have ended to be sent.
    """
    with faults.guarded("flush its journal"):
        for end_episodes in before_flush:
            end_episodes()
        if live := sys.modules.get("reflectrace_exporters.otlp.live"):
            live.flush()
        for journal in list(_journals.values()):
            journal.sync()


def _with_live_export(journal: Journal, settings: Settings) -> Sink:
    with importing:
        from reflectrace_exporters.otlp.endpoint import resolve, tracing_is_off
        from reflectrace_exporters.otlp.live import LiveExporter

    if tracing_is_off():
        return journal
    try:
        endpoint = resolve(settings.otlp if isinstance(settings.otlp, str) else None)
    except ReflectraceError as error:
        faults.warn_once("reflectrace ignores REFLECTRACE_OTLP, and sends nothing", str(error))
        return journal
    return LiveExporter(journal, endpoint, content=settings.share_content is not False)

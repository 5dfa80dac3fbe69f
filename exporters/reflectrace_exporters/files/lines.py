"""The formats with one JSON value a line: our own records, and OTLP requests."""

from collections.abc import Iterator

import orjson

from reflectrace.journal.packing import Packer
from reflectrace.journal.records import HEADER, span_record
from reflectrace_exporters.otlp.batches import MOST_BYTES, OutgoingSpan, batches
from reflectrace_exporters.otlp.endpoint import resource_of
from reflectrace_exporters.outgoing import OutgoingEpisodes


def own_records(outgoing: OutgoingEpisodes) -> Iterator[bytes]:
    yield HEADER
    if outgoing.content:
        for selection in outgoing.selections:
            yield from outgoing.reader.recorded_lines(selection)
        return
    for episode in outgoing.episodes():
        packer = Packer(episode.id)
        for step in episode.steps:
            texts: list[bytes] = []
            record = span_record(step, packer.pack(step.content, texts))
            yield from (*texts, orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))


def otlp_requests(outgoing: OutgoingEpisodes) -> Iterator[bytes]:
    """OpenTelemetry's file format. A file has no size limit, so no span is cut."""
    spans = (
        OutgoingSpan(span, episode.id, resource)
        for episode in outgoing.episodes()
        for resource in [resource_of(episode.agent)]
        for span in outgoing.spans(episode)
    )
    for batch in batches(spans, lambda: MOST_BYTES, cut=False):
        yield batch.as_json() + b"\n"

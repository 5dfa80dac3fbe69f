"""The formats with one JSON value a line: our own records, and OTLP requests."""

from collections.abc import Iterator

import orjson

from reflectrace.journal.packing import Packer, Unpacker
from reflectrace.journal.records import HEADER, span_record, unit_of
from reflectrace.recorded.digests import for_export
from reflectrace_exporters.otlp.batches import MOST_BYTES, OutgoingSpan, batches
from reflectrace_exporters.otlp.endpoint import resource_of
from reflectrace_exporters.outgoing import OutgoingEpisodes


def own_records(outgoing: OutgoingEpisodes) -> Iterator[bytes]:
    yield HEADER
    if outgoing.content:
        for selection in outgoing.selections:
            yield from map(_without_objects, outgoing.reader.recorded_lines(selection))
        return
    for episode in outgoing.episodes():
        packer = Packer(episode.id)
        for step in episode.steps:
            texts: list[bytes] = []
            record = span_record(step, packer.pack(for_export(step.content), texts))
            yield from (*texts, orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))


def _without_objects(lines: bytes) -> bytes:
    """An episode's lines. One with a method's object is packed anew, so that the texts of that go too."""
    records = [orjson.loads(line) for line in lines.splitlines()] if b'"owner":' in lines else []
    spans = [record for record in records if "span" in record]
    if not any("owner" in span.get("content", ()) for span in spans):
        return lines
    unpacker = Unpacker({record["key"]: record for record in records if "key" in record})
    packer, kept = Packer(unit_of(spans[0])), list[bytes]()
    for span in spans:
        if "content" in span:
            span["content"] = packer.pack(unpacker.unpack(for_export(span["content"])), kept)
        kept.append(orjson.dumps(span, option=orjson.OPT_APPEND_NEWLINE))
    return b"".join(kept)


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

"""The JSON that Jaeger's query API returns, and that its UI opens."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import IO, Any

import orjson

from reflectrace.core import attributes as attr
from reflectrace.core.values import Json
from reflectrace.spans.span import Span
from reflectrace_exporters.otlp.endpoint import Pairs, resource_of
from reflectrace_exporters.outgoing import OutgoingEpisodes

_TYPES = {str: "string", bool: "bool", int: "int64", float: "float64"}


def jaeger_document(outgoing: OutgoingEpisodes) -> Iterator[bytes]:
    """Spans are grouped through a temporary file: episodes far apart may share a trace, which is listed once."""
    processes: dict[Pairs, str] = {}
    # For each trace, the offset, the length and the resource of each run of its spans in that file.
    runs: defaultdict[str, list[tuple[int, int, Pairs]]] = defaultdict(list)
    with tempfile.TemporaryFile() as spool:
        for episode in outgoing.episodes():
            resource = resource_of(episode.agent)
            process = processes.setdefault(resource, f"p{len(processes) + 1}")
            spans = sorted(outgoing.spans(episode), key=lambda span: (span.trace_id, span.start_ns))
            for trace_id, group in groupby(spans, key=lambda span: span.trace_id):
                run = b",".join(orjson.dumps(_span(span, process)) for span in group)
                runs[trace_id].append((spool.tell(), spool.write(run), resource))
        yield b'{"data":['
        for position, (trace_id, parts) in enumerate(runs.items()):
            used = {processes[resource]: _process(resource) for _, _, resource in parts}
            yield (b"," if position else b"") + b'\n{"traceID":"%s","spans":[' % trace_id.encode()
            yield from _read_back(spool, parts)
            yield b'],"processes":%s,"warnings":null}' % orjson.dumps(used)
        yield b'\n],"total":0,"limit":0,"offset":0,"errors":null}\n'


def _read_back(spool: IO[bytes], parts: list[tuple[int, int, Pairs]]) -> Iterator[bytes]:
    for position, (start, length, _) in enumerate(parts):
        spool.seek(start)
        yield (b"," if position else b"") + spool.read(length)


def _span(span: Span, process: str) -> dict[str, Json]:
    (start, early), (end, late) = divmod(span.start_ns, 1000), divmod(span.end_ns, 1000)
    tags = {**span.attributes, "span.kind": "client" if span.client else "internal"}
    if early or late:
        tags[attr.NANOSECONDS] = f"{early},{late}"
    if span.error is not None:
        tags |= {"error": True, "otel.status_code": "ERROR", "otel.status_description": span.error}
    parent = [("CHILD_OF", span.trace_id, span.parent)] if span.parent else []
    # Two links may join the same steps, and a reference has no attributes to tell them apart.
    linked = dict.fromkeys(("FOLLOWS_FROM", link.trace_id, link.span_id) for link in span.links)
    return {
        "traceID": span.trace_id,
        "spanID": span.id,
        "operationName": span.name,
        # Jaeger takes the first reference for the parent, so a span without one goes without its links.
        "references": [
            {"refType": relation, "traceID": trace_id, "spanID": span_id}
            for relation, trace_id, span_id in (parent and [*parent, *linked])
        ],
        "startTime": start,
        "duration": end - start,
        "tags": _tags(tags),
        "logs": [
            {"timestamp": end, "fields": _tags({"event": event.name, **event.attributes})}
            for event in span.events
        ],
        "processID": process,
        "warnings": None,
    }


def _process(resource: Pairs) -> dict[str, Json]:
    tags = dict(resource)
    return {"serviceName": tags.pop("service.name"), "tags": _tags(tags)}


def _tags(attributes: Mapping[str, Any]) -> list[dict[str, Json]]:
    scalars = {
        key: orjson.dumps(value).decode() if isinstance(value, list) else value
        for key, value in attributes.items()
    }
    return [{"key": key, "type": _TYPES[type(value)], "value": value} for key, value in scalars.items()]

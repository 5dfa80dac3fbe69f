"""The bodies of OTLP/HTTP: a request's spans, and the answers in the request's own encoding."""

import gzip
import io
import zlib
from collections.abc import Iterator
from http import HTTPStatus

import orjson
from google.rpc import code_pb2, status_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from reflectrace.core import faults
from reflectrace.importers import json_file
from reflectrace.importers.entries import MOST_BAD_IN_A_ROW
from reflectrace.importers.formats import documents, otlp_protobuf
from reflectrace.importers.formats.fields import Found, Refused
from reflectrace.importers.receiver.access import RefusalError
from reflectrace.importers.receiver.batches import BatchResult
from reflectrace.importers.source import Text

PROTOBUF, JSON = "application/x-protobuf", "application/json"
ENCODINGS = ("", "identity", "gzip", "deflate")

_CODES = {
    HTTPStatus.UNAUTHORIZED: code_pb2.UNAUTHENTICATED,
    HTTPStatus.FORBIDDEN: code_pb2.PERMISSION_DENIED,
    HTTPStatus.NOT_FOUND: code_pb2.NOT_FOUND,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: code_pb2.RESOURCE_EXHAUSTED,
    HTTPStatus.INTERNAL_SERVER_ERROR: code_pb2.INTERNAL,
    HTTPStatus.SERVICE_UNAVAILABLE: code_pb2.UNAVAILABLE,
}


def check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise RefusalError(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"The body is larger than the limit of {most_bytes // 2**20} MiB, compressed or not:"
            " send smaller batches, or raise --max-body.",
        )


def spans_of(sent: bytearray, media_type: str, encoding: str, most_bytes: int) -> Iterator[Found]:
    bad_in_a_row = 0
    for span in _decoded(_decompressed(bytes(sent), encoding, most_bytes), media_type):
        bad_in_a_row = bad_in_a_row + 1 if isinstance(span, Refused) else 0
        if isinstance(span, Refused) and bad_in_a_row > MOST_BAD_IN_A_ROW:
            raise _bad(f"past the limit of {MOST_BAD_IN_A_ROW:,} bad spans in a row ({span.reason})")
        yield span


def _decoded(body: bytes, media_type: str) -> Iterator[Found]:
    if media_type == PROTOBUF:
        try:
            yield from otlp_protobuf.spans_of_request(body)
        except otlp_protobuf.NotProtobufError as error:
            raise _bad(f"not an OTLP request in protobuf ({error})") from None
        return
    text = Text(io.BytesIO(body), body)
    entry = json_file.parse_line(1, text.read())
    if entry.problem:
        raise _bad(entry.problem)
    request = entry.value
    if not isinstance(request, dict) or not isinstance(request.get("resourceSpans") or [], list):
        raise _bad('not an OTLP request: expected an object with the list "resourceSpans"')
    if text.first_undecoded_line:
        faults.warn_once("reflectrace got JSON that is not UTF-8", "it was read as Windows-1252")
    yield from documents.spans_in(request)


def _decompressed(body: bytes, encoding: str, most_bytes: int) -> bytes:
    """Stops one byte past the limit, so that a small body cannot fill the memory."""
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most_bytes + 1)
        elif encoding == "deflate":
            inflater = zlib.decompressobj()
            body = inflater.decompress(body, most_bytes + 1)
            if not inflater.eof and len(body) <= most_bytes:
                raise EOFError
    except (OSError, EOFError, zlib.error):
        raise _bad(f"not valid {encoding}") from None
    check_size(len(body), most_bytes)
    return body


def _bad(what: str) -> RefusalError:
    return RefusalError(HTTPStatus.BAD_REQUEST, f"The body is {what}.")


def success(taken: BatchResult, media_type: str) -> bytes:
    if media_type == PROTOBUF:
        response = ExportTraceServiceResponse()
        if taken.rejected:
            response.partial_success.rejected_spans = taken.rejected
            response.partial_success.error_message = taken.first_reason
        return response.SerializeToString()
    partly = {"rejectedSpans": str(taken.rejected), "errorMessage": taken.first_reason}
    return orjson.dumps({"partialSuccess": partly} if taken.rejected else {})


def failure(refusal: RefusalError, media_type: str) -> bytes:
    code, message = _CODES.get(refusal.status, code_pb2.INVALID_ARGUMENT), str(refusal)
    if media_type == PROTOBUF:
        return bytes(status_pb2.Status(code=code, message=message).SerializeToString())
    return orjson.dumps({"code": code, "message": message})

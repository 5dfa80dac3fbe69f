"""A stream's events, kept so that they can be sent again one by one.

Events differ by little but a piece of text. So the pieces of each field are joined, which also lets masking see a
secret that came in several, and a run of events that are otherwise alike is one event and the pieces' lengths.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count

from reflectrace.core.values import Json

_PIECE, _NUMBERED = "$piece", "sequence_number"
_PIECE_FIELDS = {"content", "text", "delta", "arguments", "partial_json", "thinking", "refusal"}
_PIECE_FIELDS |= {"reasoning", "reasoning_content", "transcript", "response", "input", "stringValue"}
_PIECE_FIELDS |= {"generation", "outputText", "completion"}
# No piece of a text, but Ollama's events would otherwise all differ by it.
_PIECE_FIELDS |= {"created_at"}
_POSITIONS = ("index", "output_index", "content_index", "summary_index", "contentBlockIndex", "thought")
# Random padding, which hides the pieces' sizes from eavesdroppers.
_PADDING = "obfuscation"


def packed(events: Iterable[Json]) -> Json:
    fields: dict[str, tuple[int, list[str]]] = {}
    runs: list[tuple[Json, list[int], list[int]]] = []

    def template(value: Json, path: str, lengths: list[int]) -> Json:
        if isinstance(value, list):
            return [template(item, path, lengths) for item in value]
        if isinstance(value, dict):
            path += str([value.get(name) for name in _POSITIONS])
            kept = (key for key in value if key != _PADDING)
            return {
                key: None if key == _NUMBERED else template(value[key], f"{path}.{key}", lengths)
                for key in kept
            }
        if not isinstance(value, str) or path.rpartition(".")[2] not in _PIECE_FIELDS:
            return value
        number, pieces = fields.setdefault(path, (len(fields), []))
        pieces.append(value)
        lengths.append(len(value))
        return {_PIECE: number}

    for event in events:
        lengths: list[int] = []
        shape = template(event, str(event.get("type")) if isinstance(event, dict) else "", lengths)
        if not runs or runs[-1][0] != shape:
            runs.append((shape, [0], []))
        runs[-1][1][0] += 1
        runs[-1][2].extend(lengths)
    return {
        "texts": ["".join(pieces) for _, pieces in fields.values()],
        "runs": [[shape, times, " ".join(map(str, lengths))] for shape, (times,), lengths in runs],
    }


def unpacked(chunks: Json) -> Iterator[Json]:
    """A field's last piece takes all that is left of its text, so a text may be swapped for a longer one."""
    texts, numbers = list(chunks["texts"]), count()
    left = Counter[int]()
    for shape, times, _ in chunks["runs"]:
        for number in _pieces_in(shape):
            left[number] += times

    def filled(value: Json, lengths: Iterator[int]) -> Json:
        if isinstance(value, list):
            return [filled(item, lengths) for item in value]
        if not isinstance(value, dict):
            return value
        if _PIECE not in value:
            return {
                key: next(numbers) if key == _NUMBERED else filled(item, lengths)
                for key, item in value.items()
            }
        number, length = value[_PIECE], next(lengths)
        left[number] -= 1
        text = texts[number]
        piece, texts[number] = (text[:length], text[length:]) if left[number] else (text, "")
        return piece

    for shape, times, spelled in chunks["runs"]:
        lengths = map(int, spelled.split())
        for _ in range(times):
            yield filled(shape, lengths)


def _pieces_in(value: Json) -> Iterator[int]:
    if isinstance(value, dict) and _PIECE in value:
        yield value[_PIECE]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _pieces_in(item)

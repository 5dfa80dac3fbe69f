"""Keep each text once in an episode, and a resent history as "the first n of that list, and then these"."""

from collections.abc import Mapping
from typing import TypeAlias

import orjson

from reflectrace.core.values import CUT, RESERVED, Json, digest
from reflectrace.journal.records import Record

# A reference takes 26 bytes and a line of its own, which shorter values would not repay.
SHORT_TEXT = 48
_SHORT_LIST = 96
# A prompt that grows as one string, like a ReAct scratchpad, is matched against this many that open alike.
_RECENT_TEXTS = 6
_LEAST_SHARED = 256
# Past this many characters the packer forgets. Texts are then written again, and the fold drops the doubles.
_MEMO_CHARACTERS = 16_000_000

# References can be made to multiply. A value that no capture could have produced is not built.
_MOST_WEIGHT = 200_000_000
_MOST_BUILT = 1_000_000_000
_MOST_DEPTH = 150
_NODE_WEIGHT = 32


class Packer:
    """Knows what one episode has written to one journal."""

    def __init__(self, unit: str) -> None:
        self.unit = unit
        self._line_start = b'{"in":"%s","key":"' % unit.encode()
        self.forget()

    def forget(self, epoch: object = None) -> None:
        self.epoch = epoch
        self._keys: dict[str, str] = {}
        # The hash of each prefix of each list, and the key of a list that starts so.
        self._prefixes: dict[int, tuple[str, int]] = {}
        self._by_first_characters: dict[str, list[str]] = {}
        self._size = 0

    def pack(self, content: Mapping[str, Json], lines: list[bytes]) -> dict[str, Json]:
        """The content with references. The text lines that they need are added to `lines`."""
        if self._size > _MEMO_CHARACTERS:
            self.forget(self.epoch)
        packed = {}
        for key, value in content.items():
            pack = self._text if type(value) is str else self._value
            packed[key] = pack(value, lines, key == "input")
        return packed

    def _value(self, value: Json, lines: list[bytes], grows: bool) -> Json:
        if type(value) is dict:
            # A loop, since before Python 3.12 a comprehension costs a call.
            packed = {}
            for key, item in value.items():
                pack = self._text if type(item) is str else self._value
                packed[key] = pack(item, lines, grows)
            return packed
        if type(value) is str:
            return self._text(value, lines, grows)
        return self._list(value, lines, grows) if type(value) is list else value

    def _text(self, text: str, lines: list[bytes], grows: bool) -> Json:
        if (size := len(text)) < SHORT_TEXT:
            return text
        if (key := self._keys.get(text)) is None:
            body: Record = {"text": text}
            if grows and size > _LEAST_SHARED:
                if alike := self._by_first_characters.setdefault(text[:_LEAST_SHARED], []):
                    body = self._continuing(text, alike)
                    del alike[: 1 - _RECENT_TEXTS]
                alike.append(text)
            self._size += size
            key = self._keys[text] = self._add(body, lines)
        return {RESERVED: key}

    def _continuing(self, text: str, alike: list[str]) -> Record:
        keep, base = max((_shared_start(text, old), old) for old in alike)
        if keep >= _LEAST_SHARED and base in self._keys:
            return {"base": self._keys[base], "keep": keep, "text": text[keep:]}
        return {"text": text}

    def _list(self, items: list[Json], lines: list[bytes], grows: bool) -> Json:
        encoded = [orjson.dumps(item) for item in items]
        if sum(map(len, encoded)) < _SHORT_LIST:
            return items
        chain, known, keep, new = 0, None, 0, list[int]()
        for item in encoded:
            chain = hash((chain, item))
            if not new and (found := self._prefixes.get(chain)):
                known, keep = found, keep + 1
            else:
                new.append(chain)
        if known and known[1] == keep == len(items):
            return {RESERVED: known[0]}
        body: Record = {"items": [self._value(item, lines, grows) for item in items[keep:]]}
        key = self._add({"base": known[0], "keep": keep, **body} if known else body, lines)
        self._prefixes.update(dict.fromkeys(new or [chain], (key, len(items))))
        self._size += 100 * len(new)
        return {RESERVED: key}

    def _add(self, body: Record, lines: list[bytes]) -> str:
        encoded = orjson.dumps(body)
        key = digest(encoded)
        lines.append(b"".join((self._line_start, key.encode(), b'",', encoded[1:], b"\n")))
        return key


def _shared_start(text: str, other: str) -> int:
    """The length of the common start, back to the end of a line so that a search still finds phrases."""
    low, high = 0, min(len(text), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if text.startswith(other[low:middle], low) else (low, middle - 1)
    return text.rfind("\n", 0, low) + 1


# A value with its weight and depth. A plain tuple: a named one takes ten times as long to make.
_Built: TypeAlias = tuple[Json, int, int]

_MISSING: _Built = (f"{CUT}this text is not in the store]", _NODE_WEIGHT, 0)
_TOO_LARGE: _Built = (f"{CUT}too large or too deep to rebuild]", _NODE_WEIGHT, 0)


class Unpacker:
    """Rebuilds the values of one episode. Equal parts are shared, so a resent history stays linear."""

    def __init__(self, texts: Mapping[str, Record]) -> None:
        self._texts = texts
        self._built: dict[str, _Built] = {}
        self._total = 0

    def unpack(self, content: Mapping[str, Json]) -> dict[str, Json]:
        return {key: self._value(value, 0)[0] for key, value in content.items()}

    def _value(self, value: Json, level: int) -> _Built:
        is_dict = type(value) is dict
        if is_dict and RESERVED in value:
            key = str(value[RESERVED])
            return self._built.get(key) or self._referred(key, level)
        if not is_dict and type(value) is not list:
            return value, _NODE_WEIGHT, 0
        if level > _MOST_DEPTH:
            return _TOO_LARGE
        built, weight, deepest = value.copy(), _NODE_WEIGHT, 0
        for place, item in value.items() if is_dict else enumerate(value):
            built[place], its_weight, depth = self._value(item, level + 1)
            weight += its_weight
            if depth > deepest:
                deepest = depth
        return _TOO_LARGE if weight > _MOST_WEIGHT or deepest >= _MOST_DEPTH else (built, weight, deepest + 1)

    def _referred(self, key: str, level: int) -> _Built:
        # A chain of bases is as long as the conversation, so it is walked and not recursed into.
        chain, link = [], key
        while link not in self._built and link in self._texts:
            self._built[link] = _MISSING
            chain.append(link)
            link = self._texts[link].get("base", "")
        for link in reversed(chain):
            self._built[link] = self._build(self._texts[link], level)
        return self._built.get(key, _MISSING)

    def _build(self, body: Record, level: int) -> _Built:
        own = (
            self._value(body["items"], level + 1) if "items" in body else (body["text"], len(body["text"]), 0)
        )
        if "base" not in body:
            return own
        base = self._built.get(body["base"], _MISSING)
        (start, start_weight, start_depth), (rest, weight, depth) = base, own
        if base is _MISSING or base is _TOO_LARGE or type(start) is not type(rest):
            return ([_MISSING[0], *rest], weight, depth) if type(rest) is list else _MISSING
        self._total += min(body["keep"], len(start)) * (1 if "text" in body else 8)
        if self._total > _MOST_BUILT:
            return _TOO_LARGE
        value = start[: body["keep"]] + rest
        return value, len(value) if isinstance(value, str) else start_weight + weight, max(start_depth, depth)

"""What a traced generator gave."""

from reflectrace.core.values import CUT, Json, is_opaque
from reflectrace.recorded.snapshot import Snapshots

# Of items that are not text, this many are kept; of pieces of text, this many are kept apart.
_MOST_ITEMS = 200
_MOST_PIECES = 100_000


class Yields:
    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._pieces: list[str] = []
        self._items: list[Json] = []
        self._count = 0

    def add(self, item: object) -> None:
        if type(item) is str and not self._count:
            self._pieces.append(item)
            if len(self._pieces) > _MOST_PIECES:
                self._pieces = ["".join(self._pieces)[: self._snapshots.limits.characters]]
            return
        for given in (*self._pieces, item):
            self._count += 1
            if self._count <= _MOST_ITEMS:
                self._items.append(self._snapshots.take(given))
        self._pieces = []

    @property
    def text(self) -> str | None:
        """Where every item was text. It is masked as a whole, since a secret may come in pieces."""
        return "".join(self._pieces) if self._pieces else None

    @property
    def items(self) -> list[Json]:
        left_out = self._count - _MOST_ITEMS
        return [*self._items, f"{CUT}{left_out:,} more items]"] if left_out > 0 else self._items

    @property
    def readable_items(self) -> list[Json]:
        return [item for item in self.items if not is_opaque(item)]

    def recorded(self, returned: object) -> Json:
        """Enough to give the same items again."""
        if (text := self.text) is None:
            given: dict[str, Json] = {"items": self.items}
        else:
            given = {
                "text": self._snapshots.text(text),
                "lengths": " ".join(str(len(piece)) for piece in self._pieces),
            }
        return given if returned is None else {**given, "returned": self._snapshots.take(returned)}

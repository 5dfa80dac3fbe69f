"""One traced call, from start to end. This is the guard: nothing that goes wrong in here reaches the agent."""

from functools import cache

from reflectrace import attributes as attr
from reflectrace import faults
from reflectrace.capture import frames, propagation, settings
from reflectrace.capture.arguments import Arguments
from reflectrace.capture.frames import Frame, Scope
from reflectrace.capture.imports import importing
from reflectrace.capture.models import http, reported
from reflectrace.capture.specs import Spec
from reflectrace.values import CUT, Json, is_opaque

# Of a generator's items that are not text, this many are kept.
_MOST_ITEMS = 200
# Pieces of text are joined, and cut to the limit, each time there are this many.
_MOST_PIECES = 100_000


@cache
def _set_up() -> None:
    """At the first step, so that importing reflectrace changes nothing in the process."""
    with importing:
        import portalocker  # noqa: F401 (the journal's, loaded here where a fork cannot interrupt it)

        for install in (http.install, propagation.install):
            try:
                install()
            except Exception as error:
                faults.report("hook into a library, so some steps may be missing", error)


def begin(spec: Spec, name: str, arguments: Arguments) -> "Call | None":
    try:
        parent = frames.current.get()
        if parent is None:
            if settings.disabled():
                return None
            _set_up()
        frame = spec.open(parent, name, arguments)
    except Exception as error:
        faults.report("record the start of a step", error)
        return None
    return None if frame is None else Call(spec, frame, arguments)


class Call:
    def __init__(self, spec: Spec, frame: Frame, arguments: Arguments) -> None:
        self.spec = spec
        self.frame = frame
        self.scope = Scope(frame)
        self._arguments = arguments
        self._pieces: list[str] = []
        self._items: list[Json] = []
        self._yielded = 0

    def returned(self, result: object) -> None:
        try:
            frame = self.frame
            recorded = frame.recording.snapshots.take(result)
            reported.from_return_value(frame, result, recorded)
            self.spec.close(frame, self._arguments, result, recorded)
        except Exception as error:
            faults.report("record a step's result", error)
        self._end()

    def raised(self, error: BaseException) -> None:
        try:
            if isinstance(error, GeneratorExit):
                self.frame.attributes[attr.ABANDONED] = True
            elif not (isinstance(error, SystemExit) and error.code in (0, None)):
                self.frame.fail(error)
        except Exception as fault:
            faults.report("record a step's error", fault)
        self._end()

    def yielded(self, item: object) -> None:
        try:
            if type(item) is str:
                self._pieces.append(item)
                if len(self._pieces) > _MOST_PIECES:
                    self._pieces = ["".join(self._pieces)[: self.frame.recording.snapshots.limits.characters]]
                return
            self._yielded += 1
            if self._yielded <= _MOST_ITEMS:
                self._items.append(self.frame.recording.snapshots.take(item))
        except Exception as error:
            faults.report("record what a generator gave", error)

    def exhausted(self, result: object = None, *, abandoned: bool = False) -> None:
        """A generator's output is what it returned, else the text that it gave, else the reply it relayed."""
        self.frame.attributes[attr.ABANDONED] = abandoned or None
        if result is None and self._pieces and not self._items:
            result = "".join(self._pieces)
        if result is None:
            more = [f"{CUT}{self._yielded - _MOST_ITEMS:,} more items]"] * (self._yielded > _MOST_ITEMS)
            items = [item for item in self._items if not is_opaque(item)]
            result = self.reply() if self.spec.role is None else None
            if result is None and items:
                self.frame.content["result"] = [*items, *more]
        self.returned(result)

    def reply(self) -> str | None:
        """Of the latest model request inside, as far as it has been read."""
        self._settle_streams()
        return self.frame.reply

    def _settle_streams(self) -> None:
        for settle in list(self.frame.streams.values()):
            settle()

    def _end(self) -> None:
        try:
            if self.frame.parent is None or self.spec.role == "episode":
                self._settle_streams()
            self.frame.end()
        except Exception as error:
            faults.report("record the end of a step", error)

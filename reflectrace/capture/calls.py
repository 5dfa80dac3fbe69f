"""One traced call, from start to end. This is the guard: nothing that goes wrong in here reaches the agent."""

from functools import cache, cached_property

from reflectrace.capture import frames, interception, settings
from reflectrace.capture.arguments import Arguments
from reflectrace.capture.frames import Frame, Scope
from reflectrace.capture.hooks import httpx, pools
from reflectrace.capture.interception import StepStandIn
from reflectrace.capture.requests import reported
from reflectrace.capture.specs import Spec
from reflectrace.capture.yields import Yields
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.import_lock import importing


@cache
def set_up() -> None:
    """At the first step, so that importing reflectrace changes nothing in the process."""
    with importing:
        import portalocker  # noqa: F401 (the journal's, loaded here where a fork cannot interrupt it)

        for install in (httpx.install, pools.install):
            try:
                install()
            except Exception as error:
                faults.report("hook into a library, so some steps may be missing", error)


def begin(spec: Spec, name: str, arguments: Arguments, *, block: bool = False) -> "Call | None":
    try:
        parent = frames.current.get()
        if parent is None:
            if settings.disabled():
                return None
            set_up()
        frame = spec.open(parent, name, arguments)
    except Exception as error:
        # In a replay, going on untraced would mean going on live.
        if interception.session is not None:
            raise
        faults.report("record the start of a step", error)
        return None
    if frame is None:
        return None
    call = Call(spec, frame, arguments)
    if frame.recording.director is not None:
        try:
            call.stand_in = frame.recording.director.step(call, block=block)
        except BaseException as refusal:
            call.raised(refusal)
            raise
    return call


class Call:
    def __init__(self, spec: Spec, frame: Frame, arguments: Arguments) -> None:
        self.spec = spec
        self.frame = frame
        self.arguments = arguments
        self.scope = Scope(frame)
        self.stand_in: StepStandIn | None = None

    @cached_property
    def _yields(self) -> Yields:
        return Yields(self.frame.recording.snapshots)

    def returned(self, result: object) -> None:
        try:
            frame = self.frame
            if not (self.stand_in and self.stand_in.recorded(frame)):
                recorded = frame.recording.snapshots.take(result)
                if type(recorded) is dict:
                    reported.from_return_value(frame, result, recorded)
                self.spec.close(frame, self.arguments, result, recorded)
        except Exception as error:
            faults.report("record a step's result", error)
        self._end()

    def raised(self, error: BaseException) -> None:
        try:
            if isinstance(error, GeneratorExit):
                self.frame.attributes[attr.ABANDONED] = True
            elif not (isinstance(error, SystemExit) and error.code in (0, None)):
                self.frame.fail(error)
            if "_yields" in vars(self):
                self.frame.content["yielded"] = self._yields.recorded(None)
            if self.stand_in:
                self.stand_in.recorded(self.frame)
        except Exception as fault:
            faults.report("record a step's error", fault)
        self._end()

    def yielded(self, item: object) -> None:
        try:
            self._yields.add(item)
        except Exception as error:
            faults.report("record what a generator gave", error)

    def exhausted(self, result: object = None, *, abandoned: bool = False) -> None:
        """A generator's output is what it returned, else the text that it gave, else the reply it relayed."""
        try:
            self.frame.attributes[attr.ABANDONED] = abandoned or None
            self.frame.content["yielded"] = self._yields.recorded(result)
            if result is None:
                result = self._yields.text or (self.reply() if self.spec.role is None else None)
            if result is None and (items := self._yields.readable_items):
                self.frame.content["result"] = items
        except Exception as error:
            faults.report("record what a generator gave", error)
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
            if self.spec.role == "episode" and self.frame.recording.director is not None:
                self.frame.recording.director.call_ended(self.frame)
        except Exception as error:
            faults.report("record the end of a step", error)

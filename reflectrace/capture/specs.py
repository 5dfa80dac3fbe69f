"""What each decorator records at the start and the end of a step."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from reflectrace.analysis.loop.reviews import combined
from reflectrace.capture.arguments import NO_ARGUMENTS, Arguments, Signature
from reflectrace.capture.frames import Frame
from reflectrace.capture.interception import recording_for
from reflectrace.capture.recording import Recording, Replay
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.numbers import number
from reflectrace.core.values import Json, is_opaque
from reflectrace.model import Kind, MemoryOperation, Review, Role
from reflectrace.recorded.lessons import LESSON_NAMES, lessons_in
from reflectrace.reviews import READER_VERSION, read_review
from reflectrace.reviews.critiques import review_in
from reflectrace.reviews.drafts import answer_in, as_draft, output_in
from reflectrace.reviews.errors import is_rejection

Picker: TypeAlias = Callable[..., Any]

FAILED = object()
_LABEL_WIDTH = 2000


def run_option(option: str, call: Callable[[], Any]) -> Any:
    """Call a function that the user gave as an option. If it raises, the step is recorded without it."""
    try:
        return call()
    except Exception as error:
        faults.report(f"run the function given as {option}=", error)
        return FAILED


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Spec:
    kind: Kind
    role: Role | None = None
    name: str | None = None
    output: Picker | None = None
    replay: Replay = None

    def __post_init__(self) -> None:
        if self.replay not in (None, "live", "recorded"):
            raise ValueError('replay= takes "live" or "recorded"')

    def open(self, parent: Frame | None, name: str, arguments: Arguments) -> Frame | None:
        """None when the call is no step of its own."""
        recording = parent.recording if parent else recording_for(None)
        given = arguments.given()
        # A block, or a method that is given only `self`, has an input that we do not know.
        known = given or not (arguments is NO_ARGUMENTS or arguments.signature.is_method)
        content = {"input": recording.snapshots.arguments(given)} if known else {}
        content |= self._more_content(recording, arguments)
        return Frame.open(
            recording, parent, self.kind, name, role=self.role, attributes=self._attributes(), content=content
        )

    def _attributes(self) -> dict[str, Any]:
        return {}

    def _more_content(self, recording: Recording, arguments: Arguments) -> dict[str, Json]:
        return {}

    def close(self, frame: Frame, arguments: Arguments, result: object, recorded: Json) -> None:
        """`recorded` is the snapshot of `result`."""
        if recorded is not None:
            frame.content["result"] = recorded
        pick = self.output
        picked = FAILED if pick is None else run_option("output", partial(arguments.hand_to, pick, result))
        if picked is not FAILED:
            result, output = picked, frame.recording.snapshots.take(picked)
            frame.content["output"] = output = answer_in(output) or output
        elif (output := output_in(recorded, self.kind)) is not None:
            frame.content["output"], frame.attributes[attr.OUTPUT_READER] = output, READER_VERSION
        if self.kind == "generate" or self.role == "attempt":
            frame.recording.keep_draft(frame.step, result, recorded if output is None else output)

    def close_with_error(self, frame: Frame, error: BaseException) -> None:
        """Called in place of `close` when the step raised. The error is recorded already."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CritiqueSpec(Spec):
    parse: Picker | None = None
    pass_at: float | None = None
    # An argument's name or a function of the arguments; for a block, which has none, the draft itself.
    draft: object = None

    def open(self, parent: Frame | None, name: str, arguments: Arguments) -> Frame | None:
        frame = super().open(parent, name, arguments)
        if frame is not None and "draft" in frame.step.content:
            try:
                frame.recording.keep_draft(frame.step, self._draft(arguments), frame.step.content["draft"])
            except BaseException as interruption:
                frame.cut_short(interruption)
                raise
        return frame

    def _draft(self, arguments: Arguments) -> object:
        if callable(pick := self.draft):
            return run_option("draft", lambda: arguments.hand_to(pick))
        if not arguments.signature.positional and not arguments.signature.keywords and not arguments.kwargs:
            return self.draft
        known = arguments.everything()
        if self.draft is not None and self.draft not in known:
            faults.warn_once("reflectrace ignores draft=", f"the critique has no argument {self.draft!r}")
        return known.get(str(self.draft))

    def _more_content(self, recording: Recording, arguments: Arguments) -> dict[str, Json]:
        draft = None if self.draft is None else self._draft(arguments)
        recorded = None if draft is FAILED else recording.snapshots.take(draft)
        return {} if recorded is None else {"draft": as_draft(recorded)}

    def close(self, frame: Frame, arguments: Arguments, result: object, recorded: Json) -> None:
        super().close(frame, arguments, result, recorded)
        is_picked = "output" in frame.content and attr.OUTPUT_READER not in frame.attributes
        if frame.reviews:
            review = combined(frame.reviews)
        elif (parse := self.parse) is not None:
            review = self._parsed(frame, run_option("parse", lambda: arguments.hand_to(parse, result)))
        elif type(result) is Review:
            review = result
        else:
            said = frame.content["output"] if is_picked else recorded
            review = review_in(said, frame.step.content.get("input"), self.pass_at)
            frame.attributes |= {
                attr.REVIEW_READER: READER_VERSION,
                attr.PASS_AT: number(self.pass_at),
                attr.OUTPUT_PICKED: is_picked or None,
            }
        words = frame.content.get("output", recorded)
        if review.feedback is None and isinstance(words, str):
            review = Review(review.passed, review.score, review.scores, words)
        record_review(frame, review, self.pass_at)

    def close_with_error(self, frame: Frame, error: BaseException) -> None:
        """A critique that raised can have rejected the draft, and cannot have passed it."""
        stated, message = combined(frame.reviews), frame.content["error"]
        classes = [kind.__name__ for kind in type(error).__mro__]
        frame.attributes[attr.REVIEW_READER] = READER_VERSION
        if is_rejection(classes, message, asked_a_model=frame.has_usage) or stated.passed is False:
            record_review(frame, replace(stated, passed=False, feedback=stated.feedback or message or None))

    def _parsed(self, frame: Frame, value: object) -> Review:
        if type(value) is Review:
            return value
        return (
            Review() if value is FAILED else read_review(frame.recording.snapshots.take(value), self.pass_at)
        )


def record_review(frame: Frame, review: Review, pass_at: float | None = None) -> None:
    snapshots, score, passed = frame.recording.snapshots, number(review.score), truth(review.passed)
    if passed is None and score is not None and pass_at is not None:
        passed = score >= pass_at
    frame.attributes |= {attr.PASSED: passed, attr.SCORE: score}
    # A model may have chosen the names of the dimensions, so they are text like any other.
    for name, value in (review.scores or {}).items() if frame.recording.settings.content else ():
        frame.attributes[attr.SCORES_PREFIX + snapshots.text(str(name), _LABEL_WIDTH)] = number(value)
    if (feedback := snapshots.take(review.feedback)) is not None:
        frame.content["feedback"] = answer_in(feedback) or feedback


def truth(value: object) -> bool | None:
    """The text "no" is truthy, and is no pass."""
    if isinstance(value, str):
        return read_review(value).passed
    return None if value is None else bool(value)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MemorySpec(Spec):
    operation: MemoryOperation
    text: Picker | None = None

    def _attributes(self) -> dict[str, Any]:
        return {attr.MEMORY_OPERATION: self.operation}

    def _more_content(self, recording: Recording, arguments: Arguments) -> dict[str, Json]:
        given = arguments.given()
        if self.operation == "read" or not given:
            return {}
        wanted = Signature(self.text).positional if self.text else []
        if (pick := self.text) is not None and len(wanted) > 1:
            picked = run_option("text", lambda: arguments.hand_to(pick))
            return {"lessons": [] if picked is FAILED else lessons_in(recording.snapshots.take(picked))}
        name = next((name for name in (*wanted, *LESSON_NAMES) if name in given), None)
        return {
            "lessons": self.lessons(recording, given[name] if name else self._likeliest(recording, given))
        }

    def _likeliest(self, recording: Recording, given: dict[str, Any]) -> object:
        """The last argument that could be a lesson: keys, tasks and the memory itself come before it."""
        taken = [(value, recording.snapshots.take(value)) for value in given.values()]
        records = [
            value for value, recorded in taken if isinstance(recorded, dict | list) and lessons_in(recorded)
        ]
        texts = [value for value, recorded in taken if lessons_in(recorded)]
        return next(reversed((self.text and records) or texts or list(given.values())))

    def close(self, frame: Frame, arguments: Arguments, result: object, recorded: Json) -> None:
        super().close(frame, arguments, result, recorded)
        if self.operation == "read":
            frame.content["lessons"] = self.lessons(frame.recording, result)

    def lessons(self, recording: Recording, held: object) -> list[str]:
        if (
            (pick := self.text) is not None
            and held is not None
            and not is_opaque(recording.snapshots.take(held))
        ):
            several = (
                type(held) in (list, set, frozenset) or type(held).__name__ == "deque" or _are_records(held)
            )
            records: Iterable[object] = held if several else [held]  # type: ignore[assignment]
            picked = run_option(
                "text", lambda: [one if isinstance(one, str) else pick(one) for one in records]
            )
            held = held if picked is FAILED else picked
        return lessons_in(recording.snapshots.take(held))


def _are_records(held: object) -> bool:
    """A tuple is several records when they are all alike, and one record otherwise."""
    return (
        type(held) is tuple
        and len({type(item) for item in held}) <= 1
        and not any(type(i) is str for i in held)
    )

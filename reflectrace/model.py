"""The records that every other part speaks in. A `Step` is recorded; the rest is derived from steps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

from reflectrace.core import attributes as attr
from reflectrace.core.display import ShownInNotebooks
from reflectrace.core.numbers import mean
from reflectrace.core.values import Json, plain, text_of

Kind = Literal["plan", "generate", "critique", "reflect", "tool", "memory", "llm", "other"]
# What a step of kind `other` stands for, when it is one of ours.
Role = Literal["episode", "attempt", "outcome"]
Status = Literal["running", "ok", "error", "interrupted"]
Rerun = Literal["replay", "fork"]
MemoryOperation = Literal["read", "write", "update", "delete"]
Verdict = Literal[
    "first_try", "converged", "improving", "stalled", "oscillating", "regressing", "churning", "unknown"
]
Relation = Literal["judges", "revises", "informs", "derives_from", "recalls"]
FindingKind = Literal[
    "repeated_output",
    "repeated_actions",
    "repeated_critique",
    "repeated_lesson",
    "tool_loop",
    "feedback_dropped",
    "lesson_unused",
    "best_not_returned",
    "rejected_but_returned",
    "false_approval",
    "false_rejection",
    "repeated_point",
    "not_a_draft",
    "cut_off",
    "failing_tool",
    "continued_after_pass",
    "unreviewed_result",
]

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
STUCK: tuple[Verdict, ...] = ("stalled", "oscillating", "regressing", "churning")
FINDING_KINDS: tuple[FindingKind, ...] = get_args(FindingKind)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def named_fields(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def moment(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


@dataclass(frozen=True, slots=True)
class Review:
    """What a critique concluded. Any part may be unknown, and higher scores are better."""

    passed: bool | None = None
    score: float | None = None
    scores: Mapping[str, float] | None = None
    feedback: str | None = None

    def __post_init__(self) -> None:
        if self.score is None and self.scores:
            object.__setattr__(self, "score", mean(self.scores.values()))


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens and cost of one request or many. Unknown is None, never 0."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    # True when some of the requests are known and others are not: the total is then a lower bound.
    tokens_partial: bool = False
    cost_partial: bool = False

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)


# Not frozen, which would make it five times as slow to build. None is changed once it has been passed on.
@dataclass(slots=True)
class Step:
    """One span.

    `content` holds what the user's program said, as tagged values, under these keys: `input`, `result`
    (the whole return value), `output` (the part of it that matters, if that differs), `feedback`, `draft`,
    `lessons`, `owner` (the object of an episode's method), `random`, `random_after`, `error` and `traceback`.
    `attributes` holds everything else.
    """

    id: str
    trace_id: str
    parent: str | None
    episode_id: str | None
    kind: Kind
    name: str
    start_ns: int
    end_ns: int | None = None
    status: Status = "running"
    role: Role | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    content: Mapping[str, Json] = field(default_factory=dict)
    attempt: int | None = None

    def but(self, *, content: Mapping[str, Json], attempt: int | None = None) -> "Step":
        """As `dataclasses.replace`, which is slow, for the places that copy every step."""
        return Step(
            self.id,
            self.trace_id,
            self.parent,
            self.episode_id,
            self.kind,
            self.name,
            self.start_ns,
            self.end_ns,
            self.status,
            self.role,
            self.attributes,
            content,
            attempt,
        )

    @property
    def unit(self) -> str:
        """What the step is stored and analysed with: its episode or, outside any, its trace."""
        return self.episode_id or self.trace_id

    @property
    def input(self) -> Json:
        return plain(self.content.get("input"))

    @property
    def tagged_output(self) -> Json:
        return self.content.get("output", self.content.get("result"))

    @property
    def output(self) -> Json:
        return plain(self.tagged_output)

    @property
    def text(self) -> str | None:
        """The output as text, or None when it is unknown."""
        return text_of(self.tagged_output)

    @property
    def started_at(self) -> datetime:
        return moment(self.start_ns)

    @property
    def duration_s(self) -> float | None:
        if self.end_ns is None or attr.UNTIMED in self.attributes:
            return None
        return (self.end_ns - self.start_ns) / 1e9

    @property
    def model(self) -> str | None:
        return self.attributes.get(attr.RESPONSE_MODEL) or self.attributes.get(attr.REQUEST_MODEL)

    @property
    def usage(self) -> Usage:
        """What this step itself reports, without the steps inside it."""
        get = self.attributes.get
        return Usage(
            get(attr.INPUT_TOKENS),
            get(attr.OUTPUT_TOKENS),
            get(attr.CACHE_READ_TOKENS),
            get(attr.CACHE_WRITE_TOKENS),
            get(attr.REASONING_TOKENS),
            get(attr.COST),
            cost_partial=attr.COST_PARTIAL in self.attributes,
        )

    @property
    def has_review(self) -> bool:
        """False for a critique that is unfinished, or that raised for another reason than to reject the draft."""
        if self.kind != "critique" or attr.PAUSED in self.attributes:
            return False
        return self.status == "ok" or (self.status == "error" and self.attributes.get(attr.PASSED) is False)

    @property
    def review(self) -> Review | None:
        if not self.has_review:
            return None
        return Review(
            self.attributes.get(attr.PASSED),
            self.attributes.get(attr.SCORE),
            self.attributes_under(attr.SCORES_PREFIX) or None,
            text_of(self.content.get("feedback")),
        )

    @property
    def memory_operation(self) -> MemoryOperation | None:
        return self.attributes.get(attr.MEMORY_OPERATION)

    @property
    def lessons(self) -> tuple[str, ...]:
        """The texts that a memory step read, wrote, updated or deleted."""
        lessons = self.content.get("lessons")
        return tuple(text for text in lessons if isinstance(text, str)) if isinstance(lessons, list) else ()

    @property
    def error(self) -> str | None:
        kind, said = self.attributes.get(attr.ERROR_TYPE), text_of(self.content.get("error"))
        return f"{kind}: {said}" if kind and said else kind or said or None

    def attributes_under(self, prefix: str) -> dict[str, Any]:
        return {key[len(prefix) :]: value for key, value in self.attributes.items() if key.startswith(prefix)}


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try: the work, its critique, and the reflection on it."""

    index: int
    output: str | None = None
    passed: bool | None = None
    score: float | None = None
    scores: Mapping[str, float] | None = None
    feedback: str | None = None
    reflection: str | None = None
    correct: bool | None = None
    usage: Usage = Usage()
    duration_s: float | None = None
    # All its steps in order; the one that holds its output; the critiques and reflections that count.
    steps: tuple[Step, ...] = field(default=(), repr=False)
    draft: Step | None = field(default=None, repr=False)
    critiques: tuple[Step, ...] = field(default=(), repr=False)
    reflections: tuple[Step, ...] = field(default=(), repr=False)
    # The tool calls that made the output, without those of its critique and reflection.
    actions: tuple[Step, ...] = field(default=(), repr=False)
    # No critique stated `passed`: it follows from the loop's going on, or stopping.
    inferred: bool = False

    @property
    def result(self) -> bool | None:
        """Whether it passed. Where no review says, the outcome stands in."""
        return self.correct if self.passed is None else self.passed


@dataclass(frozen=True, slots=True)
class Edge:
    """Reads as a sentence: `source` judges, revises, informs, derives from or recalls `target`."""

    source: str
    relation: Relation
    target: str
    # Set only for the end that lies in another episode.
    source_episode: str | None = None
    target_episode: str | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    """One specific fault, with the ids of the steps that prove it."""

    kind: FindingKind
    message: str
    steps: tuple[str, ...]
    advice: str


@dataclass(frozen=True, slots=True)
class Point:
    """One complaint of a critique, in its first wording, followed through an episode. Numbers are of attempts."""

    text: str
    # Those whose critique raised it, and the ids of these critiques.
    attempts: tuple[int, ...]
    steps: tuple[str, ...]
    # Where it was first left out after being raised, which does not show that it was fixed, and where it came back.
    dropped_in: tuple[int, ...] = ()
    back_in: tuple[int, ...] = ()
    # What it quotes of the draft, the later drafts that still hold that, and the first that does not.
    passage: str | None = None
    passage_kept_in: tuple[int, ...] = ()
    passage_changed_in: int | None = None


@dataclass(frozen=True, slots=True)
class LessonUse:
    """One step's dealing with one lesson. A lesson's identity is its text."""

    lesson_id: str
    text: str
    operation: MemoryOperation
    step: str
    # For a read: whether the text was found in a later prompt. None where no prompts were recorded.
    in_prompt: bool | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class EpisodeSummary:
    """What a list shows of an episode."""

    id: str
    agent: str | None
    variant: str | None
    task: str | None
    labels: Mapping[str, str]
    status: Status
    verdict: Verdict
    evidence: str
    # The first attempt that brought nothing, and what was spent from there on.
    stuck_at: int | None
    stuck_tokens: int | None
    stuck_cost_usd: float | None
    finding_kinds: tuple[FindingKind, ...]
    attempt_count: int
    max_attempts: int | None
    span_count: int
    # One entry for each attempt.
    results: tuple[bool | None, ...]
    scores: tuple[float | None, ...]
    usage: Usage
    started_at: datetime
    duration_s: float | None
    # For an episode that ran another again: how, and that one's id.
    rerun: Rerun | None = None
    origin: str | None = None
    # A part of the record is unreadable or missing, so the verdict is unknown.
    damaged: bool = False
    # ClickHouse's lists know neither of the next two.
    # The start of the episode's input, where that is a text which `task` only names.
    question: str | None = None
    # The verdict rests on kinds of step, or on passes, that were worked out and not recorded.
    inferred: bool = False

    @property
    def stuck(self) -> bool:
        return self.verdict in STUCK

    @property
    def input_tokens(self) -> int | None:
        return self.usage.input_tokens

    @property
    def output_tokens(self) -> int | None:
        return self.usage.output_tokens

    @property
    def cost_usd(self) -> float | None:
        return self.usage.cost_usd


@dataclass(frozen=True, slots=True, kw_only=True)
class Episode(EpisodeSummary, ShownInNotebooks):
    """One run of an agent on one task, whole. Steps are in tree order: parents first, siblings by time."""

    output: str | None
    usage_by_kind: Mapping[Kind, Usage]
    attempts: tuple[Attempt, ...] = field(repr=False)
    steps: tuple[Step, ...] = field(repr=False)
    lineage: tuple[Edge, ...] = field(repr=False)
    findings: tuple[Finding, ...] = field(repr=False)
    lessons: tuple[LessonUse, ...] = field(repr=False)
    points: tuple[Point, ...] = field(default=(), repr=False)

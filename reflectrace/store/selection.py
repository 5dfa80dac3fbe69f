"""Which episodes a command or query is about."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from reflectrace.core.errors import ReflectraceError
from reflectrace.core.values import hidden
from reflectrace.model import FINDING_KINDS, STUCK, VERDICTS
from reflectrace.recorded.snapshot import encodable
from reflectrace.store.dialect import IN_LIST, as_list

_AGE = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*(s|sec|second|m|min|minute|h|hour|d|day|w|week)s?(?: ago)?")
_CAUSE = re.compile(r"(?:complaint|error|tool_failure|lesson):\S+")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """Each field narrows the choice. Any of several verdicts, findings or causes will do; all searches must match."""

    ids: Sequence[str] = ()
    agent: str | None = None
    variant: str | None = None
    task: str | None = None
    # A label with the value None only has to be there.
    labels: Mapping[str, str | None] = field(default_factory=dict)
    verdicts: Sequence[str] = ()
    findings: Sequence[str] = ()
    # As `why` gives them: the kind of a finding, or `KIND:PHRASE`.
    causes: Sequence[str] = ()
    since: datetime | None = None
    before: datetime | None = None
    search: Sequence[str] = ()
    # Where no task is exactly `task`, take those that contain it.
    task_may_be_part: bool = True
    # Traces of steps outside any episode, in place of episodes.
    loose: bool = False
    # False leaves out replays and forks, which are no evidence of how an agent does.
    reruns: bool = True

    def __post_init__(self) -> None:
        _check("verdict", self.verdicts, (*VERDICTS, "stuck"))
        _check("finding", self.findings, FINDING_KINDS)
        for cause in self.causes:
            if cause not in FINDING_KINDS and not _CAUSE.fullmatch(cause):
                raise ReflectraceError(
                    f'"{cause}" is not a cause: give one as `reflectrace why` prints it, such as error:typeerror.'
                )

    @property
    def exact_verdicts(self) -> list[str]:
        """`verdicts`, with "stuck" replaced by the verdicts that it stands for."""
        return [name for given in self.verdicts for name in (STUCK if given == "stuck" else [given])]

    def condition(self) -> tuple[str, list[object]]:
        """SQL over `internal.summaries`, and its parameters."""
        parts: list[tuple[str, Sequence[object]]] = [("loose" if self.loose else "NOT loose", ())]
        if not self.reruns:
            parts.append(("rerun IS NULL", ()))
        if self.ids:
            parts.append((f"id {IN_LIST}", [as_list(self.ids)]))
        named = (("agent", self.agent), ("variant", self.variant))
        parts += [(f"{column} = ?", [value]) for column, value in named if value is not None]
        if self.task is not None:
            partly = "contains(lower(task), lower(?)) AND NOT EXISTS (FROM internal.summaries WHERE task = ?)"
            values = [self.task, hidden(self.task), self.task_may_be_part, self.task, self.task]
            parts.append((f"task IN (?, ?) OR (? AND {partly})", values))
        for name, value in self.labels.items():
            parts.append(
                ("map_contains(labels, ?)", [name]) if value is None else ("labels[?] = ?", [name, value])
            )
        if self.verdicts:
            parts.append((f"verdict {IN_LIST}", [as_list(self.exact_verdicts)]))
        if self.findings:
            parts.append(("list_has_any(finding_kinds, ?)", [list(self.findings)]))
        if self.causes:
            named_causes = [cause if ":" in cause else f"finding:{cause}" for cause in self.causes]
            any_of = " OR ".join([_HAS_PHRASE] * len(named_causes))
            halves = [half for cause in named_causes for half in cause.split(":", 1)]
            parts.append((f"unit IN (SELECT unit FROM internal.signal_rows WHERE {any_of})", halves))
        limits = ((">=", self.since), ("<", self.before))
        parts += [
            (f"latest_call_ns {sign} ?", [int(when.timestamp() * 1e6) * 1000])
            for sign, when in limits
            if when
        ]
        parts += [(_SEARCH, [words, words]) for words in self.search]
        given = [
            encodable(value) if isinstance(value, str) else value for _, values in parts for value in values
        ]
        return " AND ".join(f"({sql})" for sql, _ in parts), given


_HAS_PHRASE = "(kind = ? AND contains(' ' || phrases || ' ', ' ' || ? || ' '))"
_SEARCH = """contains(lower(concat_ws(chr(10), id, task, agent, variant, short_texts)), lower(?))
    OR unit IN (SELECT unit FROM internal.texts WHERE contains(lower(text), lower(?)))"""


def build_selection(
    *,
    agent: str | None = None,
    variant: str | None = None,
    task: str | None = None,
    labels: Mapping[str, object] | Iterable[str] = (),
    verdicts: Iterable[str] = (),
    findings: Iterable[str] = (),
    causes: Iterable[str] = (),
    since: datetime | str | None = None,
    before: datetime | str | None = None,
    search: Iterable[str] = (),
) -> Selection:
    """Parse filters as the user gave them: on the command line, in the UI's filter box or in Python.

    A label given as text is `name=value`, or `name` alone for any value.
    """
    if isinstance(labels, Mapping):
        wanted: dict[str, str | None] = {name: str(value) for name, value in labels.items()}
    else:
        pairs = (label.partition("=") for label in labels)
        wanted = {name: value if equals else None for name, equals, value in pairs}
    return Selection(
        agent=agent,
        variant=variant,
        task=task,
        labels=wanted,
        verdicts=_split_names(verdicts),
        findings=_split_names(findings),
        causes=_split_names(causes),
        since=parse_time(since) if isinstance(since, str) else since,
        before=parse_time(before) if isinstance(before, str) else before,
        search=tuple(search),
    )


def _split_names(lists: Iterable[str]) -> tuple[str, ...]:
    """Splits at commas. An empty list stays as an invalid name: dropping it would select every episode."""
    return tuple(name.strip() for names in lists for name in names.lower().strip(", ").split(","))


def _check(what: str, given: Iterable[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise ReflectraceError(f'"{name}" is not a {what}: choose from {", ".join(known)}.')


def parse_time(text: str) -> datetime:
    """An age such as `2h` or `7d`, or an ISO date or time, local unless it says otherwise."""
    normalized = text.strip().lower()
    try:
        if age := _AGE.fullmatch(normalized):
            return datetime.now(UTC) - timedelta(seconds=float(age[1]) * _SECONDS[age[2][0]])
        if normalized in ("today", "yesterday"):
            midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
            return (midnight - timedelta(days=normalized == "yesterday")).astimezone(UTC)
        return datetime.fromisoformat(text.strip()).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise ReflectraceError(
            f'"{text}" is not a time: give an age such as 30m, 2h or 7d, or a date such as 2026-03-01.'
        ) from None

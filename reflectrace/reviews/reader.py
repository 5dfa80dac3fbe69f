"""Walk a recorded value, and gather what each part of it says."""

from dataclasses import replace
from itertools import islice

from reflectrace.core.values import CUT, TYPE, VALUE, Json, strings_in
from reflectrace.providers.messages import Message
from reflectrace.providers.replies import reply_in, reply_in_parts
from reflectrace.reviews import fields as by_name
from reflectrace.reviews.fields import Fields, all_passed, number, untagged
from reflectrace.reviews.layout import WINDOW, json_in, lines_of, window, without_code
from reflectrace.reviews.names import Role, role_of
from reflectrace.reviews.phrases import verdict_word
from reflectrace.reviews.reading import NO_VOTES, Reading, Votes, merged, unanimous
from reflectrace.reviews.runs import run_votes
from reflectrace.reviews.scores import dimension_name, read_scores
from reflectrace.reviews.verdicts import read_verdict
from reflectrace.text.thinking import without_any_thinking, without_thinking

# The work on one critique is bounded, however large it is. If a part is left unread, it cannot pass.
_MOST_VALUES = 5000
_MOST_CHARACTERS = 4 * WINDOW
_TEXT_OVERHEAD = 30  # even the shortest text takes as long to read as this many characters
_DEEPEST = 8

_UNREAD = Reading(implied=frozenset({None}))
_WRAPPERS = (Role.VERDICT, Role.TOTAL, Role.SCORE, Role.STATUS, Role.FEEDBACK, Role.WRAPPER)
_EXIT_TOOLS = ("exit_loop",)


class Reader:
    """One instance reads one critique."""

    def __init__(self) -> None:
        self._values = _MOST_VALUES
        self._characters = _MOST_CHARACTERS

    def read(self, value: Json, depth: int = 0) -> Reading:
        self._values -= 1
        if self._values < 0 or depth > _DEEPEST:
            return _UNREAD
        tag = value.get(TYPE) if isinstance(value, dict) and VALUE in value else None
        value = untagged(value)
        if isinstance(value, bool):
            return Reading(frozenset({value}))
        if isinstance(value, str):
            is_enum = ":" in str(tag)
            return Reading(frozenset({verdict_word(value[:100])})) if is_enum else self._text(value, depth)
        if reply := reply_in_parts(value):
            return self._reply(reply, depth)
        if isinstance(value, list):
            return self._tuple(value, depth) if tag == "tuple" else self._list(value, depth)
        if isinstance(value, dict):
            if reply := reply_in(value):
                return self._reply(reply, depth)
            if (
                value.keys() - {TYPE} == {"messages"}
                and isinstance(history := value["messages"], list)
                and history
            ):
                return self.read(history[-1], depth + 1)
            return self._record(value, depth)
        return Reading(score=number(value))

    def _text(self, text: str, depth: int) -> Reading:
        feedback = (without_thinking(text),) if text.strip() else ()
        if self._characters <= 0:
            return replace(_UNREAD, feedback=feedback)
        self._characters -= min(len(text), 2 * WINDOW) + _TEXT_OVERHEAD
        said = without_any_thinking(text)
        objects, prose, at = [], [], 0
        for value, start, end in json_in(said):
            # JSON in the middle of a sentence is quoted, as the work's output or an example.
            before = said[max(0, start - 200) : start].rpartition("\n")[2].strip().removesuffix("json")
            stands_apart = not before or before.endswith((":", "`", ">", "."))
            if stands_apart and (isinstance(value, dict) or end == len(said)):
                objects.append(self.read(value, depth + 1))
                prose.append(said[at:start])
                at = end
        lines = lines_of(window(without_code("\n".join([*prose, said[at:]]))))
        written = merged([read_verdict(lines), read_scores(lines)])
        reviews = [found for found in objects if found.stated or found.score is not None or found.scores]
        whole = merged([*(reviews if lines else objects), written])
        return replace(whole, feedback=whole.feedback or feedback)

    def _reply(self, reply: Message, depth: int) -> Reading:
        if reply.refused:
            return Reading()
        parts = [self.read(reply.parsed or reply.text, depth + 1)]
        for call in reply.tool_calls[: by_name.MOST_FIELDS]:
            called = self.read(call.arguments, depth + 1)
            if called.feedback == (call.arguments,):
                called = replace(called, feedback=())
            word = True if call.name in _EXIT_TOOLS else verdict_word(call.name[:100])
            parts.append(
                called if called.stated or word is None else replace(called, stated=frozenset({word}))
            )
        return merged(parts)

    def _tuple(self, items: list[Json], depth: int) -> Reading:
        """Verdict, score and feedback in any order. An explicit flag or number outranks the feedback's words."""
        items = items[: by_name.MOST_FIELDS]
        parts = [self.read(item, depth + 1) for item in items]
        scalars = [part for item, part in zip(items, parts, strict=True) if _is_scalar(untagged(item))]
        given, whole = merged(scalars), merged(parts)
        # A whole number beside the output of a test run is an exit code or a count.
        texts = [item for item in items if isinstance(item, str)]
        if any(type(item) is int for item in items) and texts and run_votes(window(texts[0]).splitlines()):
            return replace(whole, stated=given.stated or whole.stated, score=None)
        has_number = any(part.score is not None for part in scalars)
        return Reading(
            given.stated or whole.stated,
            NO_VOTES if has_number else whole.implied,
            given.score if has_number else whole.score,
            whole.scores,
            tuple(text for part in parts if not (part.stated and part in scalars) for text in part.feedback),
        )

    def _list(self, items: list[Json], depth: int) -> Reading:
        """A list of checks, of scores by dimension, or of issues."""
        if not items:
            return Reading(implied=frozenset({True}))
        if isinstance(items[-1], dict) and reply_in(items[-1]):
            return self.read(items[-1], depth + 1)
        kinds = {type(item) for item in items if not (isinstance(item, str) and item.startswith(CUT))}
        if len(kinds) > 1 and len(items) <= 4:
            return self._tuple(items, depth)
        checks = self._parts(items, depth)
        if kinds == {str}:
            vote = unanimous(checks.stated) if checks.stated else by_name.issues_vote(items)
            return Reading(implied=frozenset({vote}), feedback=_texts(items))
        if (
            kinds == {dict}
            and not (checks.stated or checks.scores)
            and by_name.fields_of(items[0])[Role.SCORE] == {}
        ):
            has_flag = any(isinstance(value, bool) for value in items[0].values())
            is_issue = "severity" in items[0] or (checks.feedback and not has_flag)
            return replace(checks, implied=frozenset({by_name.issues_vote(items)}) if is_issue else NO_VOTES)
        return checks

    def _parts(self, parts: Json, depth: int) -> Reading:
        """Checks or dimensions, as a list or by name."""
        named = (
            [(name, item) for name, item in parts.items() if name != TYPE]
            if isinstance(parts, dict)
            else [(by_name.part_name(item), item) for item in parts[:_MOST_VALUES]]
        )
        votes: list[bool | None] = []
        scores: dict[str, float] = {}
        feedback: list[str] = []
        for name, item in named[:_MOST_VALUES]:
            part = self.read(item, depth + 1)
            votes.append(unanimous(part.votes))
            if name and part.score is not None:
                scores[dimension_name(name)] = part.score
            if not _is_scalar(item):
                feedback += part.feedback
        total = unanimous(
            scores.pop(name) for name in list(scores) if role_of(name) in (Role.TOTAL, Role.SCORE)
        )
        if len(parts) > _MOST_VALUES:
            votes.append(None)
        return Reading(all_passed(votes), NO_VOTES, total, scores, tuple(feedback))

    def _record(self, record: dict[str, Json], depth: int) -> Reading:
        self._values -= min(len(record), by_name.MOST_FIELDS)
        fields = by_name.fields_of(record)
        inner = merged([self.read(value, depth + 1) for value in _wrapped(fields)])
        parts = merged([self._parts(group, depth) for group in _groups(fields)])
        scores = {**inner.scores, **parts.scores, **by_name.dimension_scores(fields)}
        score = next(
            (
                found
                for found in (by_name.overall_score(fields), inner.score, parts.score)
                if found is not None
            ),
            None,
        )
        own = _feedback(record, fields)
        stated = by_name.stated_votes(fields) or inner.stated
        said = NO_VOTES
        if not stated or (fields[Role.EXIT_CODE] and True in stated):
            text = self._text("\n".join(own), depth + 1) if own else Reading()
            said = text.votes
            if score is None and not scores:
                score, scores = text.score, dict(text.scores)
            # A program may print its verdict and exit with 0 either way.
            stated |= text.stated if not stated else text.stated & {False}
        is_scored = score is not None or bool(scores)
        implied: Votes = by_name.implied_votes(fields, is_scored) | inner.implied | parts.stated
        if not is_scored and implied != {False}:
            implied |= said
        return Reading(stated, implied, score, scores, (*own, *inner.feedback, *parts.feedback))


def _is_scalar(value: Json) -> bool:
    """A flag, a number, or a text that is nothing but one of them."""
    if isinstance(value, str):
        return (
            len(value) < 20
            and value.count(" ") < 2
            and (verdict_word(value) is not None or number(value) is not None)
        )
    return not isinstance(value, dict | list)


def _texts(value: Json) -> tuple[str, ...]:
    return tuple(
        text for text in islice(strings_in(value), _MOST_VALUES) if text.strip() and not text.startswith(CUT)
    )


def _feedback(record: dict[str, Json], fields: Fields) -> tuple[str, ...]:
    """In the order of the record, which is how an agent that passes all of it on would write it."""
    chosen = {name for name, value in fields[Role.FEEDBACK].items() if not isinstance(value, dict)}
    chosen |= fields[Role.ISSUES].keys()
    chosen |= {name for name, value in fields[Role.FAILED].items() if isinstance(value, list)}
    worded = fields[Role.STATUS] | fields[Role.VERDICT] | fields[Role.FAILED]
    chosen |= {name for name, value in worded.items() if isinstance(value, str) and value.count(" ") > 1}
    bodies = [value for value in fields[Role.WRAPPER].values() if isinstance(value, str)]
    return _texts([value for name, value in record.items() if name in chosen]) or _texts(bodies)


def _wrapped(fields: Fields) -> list[Json]:
    return [value for role in _WRAPPERS for value in fields[role].values() if isinstance(value, dict)]


def _groups(fields: Fields) -> list[Json]:
    groups = [value for value in fields[Role.PARTS].values() if isinstance(value, dict | list)]
    loose = fields[Role.DIMENSION] | fields[Role.OTHER]
    judged = {name: value for name, value in loose.items() if isinstance(value, dict) and _is_judged(value)}
    checks = {
        name: value
        for name, value in fields[Role.NOT_A_SCORE].items()
        if name.startswith("test_") and type(value) is bool
    }
    return [*groups, judged, checks]


def _is_judged(record: dict[str, Json]) -> bool:
    fields = by_name.fields_of(record)
    return any(fields[role] for role in (Role.SCORE, Role.PASSED, Role.VERDICT))

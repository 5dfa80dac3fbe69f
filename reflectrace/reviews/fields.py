"""Read the verdict and the scores in the fields of a record, by their names."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import TypeAlias

from reflectrace.core import signals
from reflectrace.core.values import TYPE, VALUE, Json
from reflectrace.reviews.names import Role, role_of
from reflectrace.reviews.phrases import class_verdict, phrase_of, verdict_word, yes_or_no
from reflectrace.reviews.reading import NO_VOTES, Votes, unanimous
from reflectrace.reviews.scores import dimension_name, score_in

Fields: TypeAlias = defaultdict[Role, dict[str, Json]]

# No review has more fields than this, and a verdict or score is at the very start of its field.
MOST_FIELDS = 200
_FIELD_START = 200
# A larger number is treated as infinite, since the mean of several would overflow.
_LARGEST_SCORE = 1e300

_COLLECTIONS = ("tuple", "set", "frozenset", "deque", "numpy:ndarray")
_NUMBERS = ("decimal:Decimal", "fractions:Fraction")
_NAME_KEYS = ("name", "criterion", "dimension", "aspect", "category", "metric", "key")
_MINOR = ("minor", "low", "nit", "info", "suggestion", "warning", "trivial")
_SIZES = ("total", "total_tests", "num_tests", "attempted", "testsRun")


def untagged(value: Json) -> Json:
    """The value under a tag. An enum's number is dropped: only its name, which is not recorded, has a meaning."""
    if not (isinstance(value, dict) and VALUE in value):
        return value
    kind, inner = value.get(TYPE), value[VALUE]
    if kind in _NUMBERS:
        with signals.suppress(ValueError, ArithmeticError):
            top, _, bottom = str(inner).partition("/")
            return float(top) / float(bottom or 1)
    if kind in _COLLECTIONS or kind in ("bytes", "bytearray"):
        return inner
    return inner if ":" in str(kind) and isinstance(inner, str | bool) else None


def fields_of(record: dict[str, Json]) -> Fields:
    fields: Fields = defaultdict(dict)
    for name, value in islice(record.items(), MOST_FIELDS):
        if name != TYPE and value is not None:
            fields[role_of(name)][name] = untagged(value)
    return fields


def number(value: Json) -> float | None:
    if isinstance(value, str):
        return score_in(value[:_FIELD_START])
    return float(value) if type(value) in (int, float) and abs(value) < _LARGEST_SCORE else None


def stated_votes(fields: Fields) -> Votes:
    """The most decisive kind of field that is there decides: `passed` outranks `is_valid`."""
    verdicts = [value for value in fields[Role.VERDICT].values() if not isinstance(value, dict | list)]
    decisive = {*map(_flag, verdicts), *_outcomes(fields)}
    worded = [*fields[Role.STATUS].values(), *fields[Role.SCORE].values(), *fields[Role.TOTAL].values()]
    statuses = {_verdict_of(value) for value in worded if _is_decision(value)} - {None}
    correctness = {
        *(_flag(value) for value in fields[Role.CORRECT].values()),
        *(_negated(_flag(value)) for value in fields[Role.INCORRECT].values()),
        *(not value for value in fields[Role.ISSUES].values() if isinstance(value, bool)),
        *(value == "no" for value in fields[Role.ISSUES].values() if value in ("yes", "no")),
    }
    # Beside `concise: False`, `valid: True` is one criterion among others.
    if True in correctness and any(
        value is False and "_" not in name.removeprefix("is_") for name, value in fields[Role.OTHER].items()
    ):
        correctness.add(None)
    exits = {code == 0 for code in fields[Role.EXIT_CODE].values() if type(code) is int}
    return frozenset(decisive or statuses or correctness or exits)


def implied_votes(fields: Fields, is_scored: bool) -> Votes:
    """What follows from `success` and from a list of issues. A score or an unknown flag may overrule them."""
    ran = {_flag(value) for value in fields[Role.SUCCESS].values()}
    statuses = [value for value in fields[Role.STATUS].values() if isinstance(value, str) and len(value) < 20]
    votes = ran | {_verdict_of(status) if not is_scored else None for status in statuses}
    if is_scored or False in votes or any(isinstance(value, bool) for value in fields[Role.OTHER].values()):
        return frozenset(votes)
    lists = [value for value in fields[Role.ISSUES].values() if type(value) in (list, int)]
    if found := [issues for issues in lists if issues]:
        return frozenset(votes | {unanimous(issues_vote(issues) for issues in found)})
    return frozenset(votes | {True} if lists else votes)


def issues_vote(issues: list[Json] | int) -> bool | None:
    """Issues fail the work, unless all are marked minor or say that there are none."""
    if isinstance(issues, int):
        return False
    return False if any(_is_serious(issue) for issue in issues[:MOST_FIELDS]) else None


def overall_score(fields: Fields) -> float | None:
    counts_tests = any(
        type(value) in (int, list) for role in (Role.PASSED, Role.FAILED) for value in fields[role].values()
    )
    totals = [value for name, value in fields[Role.TOTAL].items() if not (counts_tests and name == "total")]
    for values in (totals, fields[Role.SCORE].values()):
        if scores := {number(value) for value in values} - {None}:
            return unanimous(scores)
    return None


def dimension_scores(fields: Fields) -> dict[str, float]:
    named = dict(_numbers(fields[Role.DIMENSION]))
    others = dict(
        _numbers({name: value for name, value in fields[Role.OTHER].items() if type(value) is not str})
    )
    # A number under a name that we do not know is a dimension beside known ones, if it fits their scale.
    top = next((scale for scale in (1, 5, 10, 100) if named and max(named.values()) <= scale), -1)
    return named | {name: score for name, score in others.items() if 0 <= score <= top}


def part_name(record: Json) -> str | None:
    names = (untagged(record.get(key)) for key in _NAME_KEYS) if isinstance(record, dict) else ()
    return next((name for name in names if isinstance(name, str)), None)


def all_passed(votes: list[bool | None]) -> Votes:
    """One failed check fails the work. A pass needs every one of them."""
    if all(vote is None for vote in votes):
        return NO_VOTES
    return frozenset({False if False in votes else unanimous(votes)})


def _numbers(values: dict[str, Json]) -> Iterator[tuple[str, float]]:
    for name, value in values.items():
        if (score := number(value)) is not None:
            yield dimension_name(name), score


def _outcomes(fields: Fields) -> set[bool | None]:
    """`passed` and `failed` are flags, or else counts or lists of tests."""
    passed, failed = fields[Role.PASSED].values(), fields[Role.FAILED].values()
    flags = {_flag(value) for value in passed if _size(value) is None}
    flags |= {_negated(_flag(value)) for value in failed if _size(value) is None}
    if flags - {None}:
        return flags - {None}
    sizes = (value for group in fields.values() for name, value in group.items() if name in _SIZES)
    total = next((size for size in sizes if type(size) is int), None)
    passes = [_size(value) for value in passed]
    failures = [_size(value) for name, value in fields[Role.FAILED].items() if "fail" in name.lower()]
    if total == 0:
        return {None}
    if failures and None not in failures and (any(failures) or any(passes) or total):
        return {not any([*failures, *map(_size, fields[Role.ISSUES].values())])}
    if total and passes and None not in passes:
        return {passes[0] == total}
    if passes and failures:
        return {None}
    return {*map(_flag, passed), *(_negated(_flag(value)) for value in failed)}


def _size(value: Json) -> int | None:
    return len(value) if isinstance(value, list) else value if type(value) is int else None


def _flag(value: Json) -> bool | None:
    if isinstance(value, str):
        return _verdict_of(value)
    return bool(value) if type(value) in (bool, int) and value in (0, 1) else None


def _negated(flag: bool | None) -> bool | None:
    return None if flag is None else not flag


def _verdict_of(value: Json) -> bool | None:
    if isinstance(value, str):
        return verdict_word(value[:_FIELD_START])
    return value if type(value) is bool else None


def _is_decision(value: Json) -> bool:
    """A status of `ok`, `success` or `complete` may say only that the critic ran."""
    if not isinstance(value, str):
        return isinstance(value, bool)
    phrase = phrase_of(value[:_FIELD_START])
    if phrase is None:
        return yes_or_no(value) is not None or class_verdict(value[:_FIELD_START]) is not None
    return phrase.strength != "praise" and not phrase.subject and not value.lower().startswith("success")


def _is_serious(issue: Json) -> bool:
    if isinstance(issue, dict):
        return str(untagged(issue.get("severity") or issue.get("level"))).lower() not in _MINOR
    if isinstance(issue, str):
        start = issue[:_FIELD_START].lower().strip("[( .")
        return (
            start not in ("", "none", "n/a")
            and not start.startswith(("minor", "nit:"))
            and not _verdict_of(issue)
        )
    return True

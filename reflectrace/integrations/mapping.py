"""The user's word on which spans are the steps of the loop, and on what counts as a pass."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.numbers import number
from reflectrace.core.values import Json, known
from reflectrace.reviews import READER_VERSION
from reflectrace.reviews.critiques import review_attributes, review_in, says, words_in

EPISODE = "episode"
KINDS = (EPISODE, "plan", "generate", "critique", "reflect", "tool", "other")


@dataclass(frozen=True, slots=True)
class Rule:
    kind: str
    pattern: str

    def __str__(self) -> str:
        return f"{self.kind}={self.pattern}"

    def fits(self, name: str) -> bool:
        return name == self.pattern or fnmatchcase(name.casefold(), self.pattern.casefold())


@dataclass(frozen=True, slots=True)
class KindMapping:
    rules: tuple[Rule, ...] = ()
    passes: re.Pattern[str] | None = None
    pass_at: float | None = None

    def __bool__(self) -> bool:
        return bool(self.rules) or self.passes is not None or self.pass_at is not None

    @property
    def names_episodes(self) -> bool:
        return any(rule.kind == EPISODE for rule in self.rules)

    @property
    def pass_rules(self) -> dict[str, Json]:
        """As attributes of an episode's own step, where the inference of its critiques finds them."""
        return known(
            {attr.PASS_PATTERN: self.passes and self.passes.pattern, attr.PASS_AT: number(self.pass_at)}
        )

    def rule_for(self, name: str) -> Rule | None:
        return next((rule for rule in self.rules if rule.fits(name)), None)

    def review(
        self, result: Json, given: Json, stated: Mapping[str, Json]
    ) -> tuple[dict[str, Json], dict[str, Json]]:
        """The attributes and content that a critique gets from its result. `stated` are those that it has."""
        review, words = review_in(result, given, self.pass_at), words_in(result, given)
        attributes = review_attributes(review)
        if self.passes is not None:
            attributes[attr.PASSED] = says(self.passes, result, given, review.feedback)
        elif not any(key.startswith("reflectrace.review.") for key in stated):
            attributes |= known({attr.REVIEW_READER: READER_VERSION, attr.PASS_AT: number(self.pass_at)})
        return attributes, known(
            {"feedback": review.feedback, "output": words if words == review.feedback else None}
        )


def read_mapping(
    kinds: Iterable[str], passes: str | None = None, pass_at: float | None = None
) -> KindMapping:
    rules = []
    for given in kinds:
        kind, _, pattern = given.partition("=")
        if kind.strip() not in KINDS or not pattern:
            raise ReflectraceError(
                f"--kind takes KIND=PATTERN, such as critique='review*', not \"{given}\"."
                f" The kinds are {', '.join(KINDS)}."
            )
        rules.append(Rule(kind.strip(), pattern))
    try:
        return KindMapping(tuple(rules), None if passes is None else re.compile(passes), pass_at)
    except re.error as error:
        raise ReflectraceError(
            f"--pass takes a regular expression, and this one has a fault: {error}."
        ) from None

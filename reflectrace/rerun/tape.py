"""A recording's steps, found by what was asked rather than by order, and each given out once."""

import json
import operator
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from reflectrace.analysis.loop.inference.roles import as_recorded
from reflectrace.analysis.rerunnable import is_stated
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core import signals
from reflectrace.core.values import Json, digest, plain, strings_in
from reflectrace.model import Step
from reflectrace.providers.registry import TRANSPORT_KEYS
from reflectrace.recorded.credentials import MASK
from reflectrace.recorded.snapshot import Limits, Snapshots
from reflectrace.recorded.spellings import Spelled, notes_in, with_notes
from reflectrace.rerun import varying
from reflectrace.rerun.varying import Varying

IGNORED = "[ignored]"

_ONE_WORD = re.compile(r'[^\s"]+')
_UNCUT = Limits(text=sys.maxsize // 64, characters=sys.maxsize, items=sys.maxsize, depth=100)


class Matcher:
    """Compares recorded values, without their types, their HTTP headers and the text that the user said to ignore."""

    def __init__(
        self, ignore: Iterable[re.Pattern[str] | Callable[[str], str]], varies: Varying | None = None
    ) -> None:
        """Without `varies`, fresh ids and the time of the run count like any other text."""
        self.varies = varies
        # The kinds of varying text that a match has needed.
        self.varied: set[str] = set()
        self._ignore = list(ignore)
        self._normalised: dict[str, str] = {}
        self._snapshots = Snapshots(limits=_UNCUT)

    def normalised(self, value: Json) -> Json:
        return self._normalise(plain(value))

    def _normalise(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self._normalise(item) for key, item in value.items() if key not in TRANSPORT_KEYS}
        if isinstance(value, list):
            return [self._normalise(item) for item in value]
        if not self._ignore or not isinstance(value, str):
            return value
        if value not in self._normalised:
            text = value
            for rule in self._ignore:
                text = rule(text) if callable(rule) else rule.sub(IGNORED, text)
            self._normalised[value] = text
        return self._normalised[value]

    def as_text(self, value: Json) -> str:
        return json.dumps(None if value == {} else self.normalised(value), sort_keys=True, ensure_ascii=False)

    def same(self, recorded: Json, new: Json) -> bool:
        if self._same_as_written(recorded, new):
            return True
        # A recording may hold a secret that was not known for one when it was made.
        if not any(MASK in text for text in strings_in(new)):
            return False
        return self._same_as_written(self._snapshots.take(plain(recorded)), new)

    def _same_as_written(self, recorded: Json, new: Json) -> bool:
        # A text with a note holds our marker as its own words, and nothing in it was masked.
        own = sum(
            text.count(MASK) for text in strings_in(recorded) if isinstance(text, Spelled) and text.exact
        )
        then, now = self.as_text(recorded), self.as_text(new)
        is_match = fits if then.count(MASK) > own else operator.eq
        if is_match(then, now):
            return True
        if self.varies is None:
            return False
        loose_then, loose_now = self._loose_text(recorded), self._loose_text(new)
        aligned, kinds = self.varies.aligned(loose_then, loose_now)
        if not is_match(loose_then, aligned):
            return False
        if varying.MESSAGE_ID in loose_then:
            kinds.add(varying.MESSAGE_IDS)
        self.varied |= kinds
        return True

    def outline(self, value: Json) -> str:
        """Equal for any two values that are the same but for what varies."""
        return digest(varying.outline(self._loose_text(value))) if self.varies else ""

    def to_show(self, recorded: Json, new: Json) -> tuple[Json, Json]:
        """Both values, without the differences that do not count."""
        if self.varies is not None:
            then = self._loose_text(recorded)
            with signals.suppress(ValueError):  # a time in a text has taken the place of a number
                return json.loads(then), json.loads(self.varies.aligned(then, self._loose_text(new))[0])
        return self.normalised(recorded), self.normalised(new)

    def _loose_text(self, value: Json) -> str:
        loose = varying.without_message_ids(self.normalised(value))
        return json.dumps(None if value == {} else loose, ensure_ascii=False)


def fits(recorded: str, new: str) -> bool:
    """What was masked in the recording may be any one word now: this process may not know it for a secret."""
    if recorded == new or MASK not in recorded:
        return recorded == new
    first, *parts = recorded.split(MASK)
    position = len(first)
    for number, part in enumerate(parts, 1):
        found = len(new) - len(part) if number == len(parts) else new.find(part, position + 1)
        if (
            found <= position
            or not new.startswith(part, found)
            or not _ONE_WORD.fullmatch(new, position, found)
        ):
            return False
        position = found + len(part)
    return new.startswith(first)


def family(step: Step) -> tuple[str, str]:
    """A recorded step can only answer a call of the same family: the same function, or model operation."""
    return step.kind, str(step.attributes.get(attr.OPERATION)) if step.kind == "llm" else step.name


class Tape:
    def __init__(
        self, steps: Iterable[Step], matcher: Matcher, order: Callable[[Step], int] | None = None
    ) -> None:
        # A fork's point may be an inferred step, but the code never asks for one.
        self.with_inferred = Tree(steps)
        self.tree = Tree(as_recorded(self.with_inferred.order))
        self.matcher = matcher
        self.notes = notes_in(step.content for step in self.tree.order)
        asked = [
            step
            for step in self.tree.by_time
            if step.role is None and not is_stated(step) and not _is_redirect(step)
        ]
        self._unused = {step.id: step for step in sorted(asked, key=order or (lambda step: step.start_ns))}
        self._by_question: defaultdict[tuple[object, str], list[Step]] = defaultdict(list)
        self._masked: list[Step] = []
        self._asking = {up.id for step in asked if step.kind == "llm" for up in self.tree.ancestors(step)}
        # Requests that no hook could read, by the id of the step or episode whose own code made them.
        self.uncaptured: defaultdict[str, list[Step]] = defaultdict(list)
        for step in self.tree.by_time:
            if step.kind == "llm" and is_stated(step):
                owners = (up.id for up in self.tree.ancestors(step) if up.role != "attempt")
                self.uncaptured[next(owners, "")].append(step)
        for step in self._unused.values():
            question = matcher.as_text(step.content.get("input"))
            self._by_question[family(step), digest(question)].append(step)
            if MASK in question:
                self._masked.append(step)

    def asks_a_model(self, step: Step) -> bool:
        return step.id in self._asking

    def unused(self, like: Step | None = None) -> list[Step]:
        return [step for step in self._unused.values() if like is None or family(step) == family(like)]

    def find(self, asked: Step, parent: str | None) -> Step | None:
        """The earliest unused step with the same input. One under the same parent wins, for parallel branches."""
        question = self.matcher.as_text(asked.content.get("input"))
        found = [
            step for step in self._by_question[family(asked), digest(question)] if step.id in self._unused
        ]
        if not found:
            given = asked.content.get("input")
            alike = [*self._by_outline[family(asked), self.matcher.outline(given)], *self._masked]
            if MASK in question:
                alike += self._unused.values()
            waiting = [step for step in alike if step.id in self._unused and family(step) == family(asked)]
            # Those under the same parent first, so that the comparing can stop at the first match.
            waiting.sort(key=lambda step: step.parent != parent)
            return next(
                (step for step in waiting if self.matcher.same(self.content_of(step).get("input"), given)),
                None,
            )
        return next((step for step in found if step.parent == parent), found[0])

    @cached_property
    def _by_outline(self) -> defaultdict[tuple[object, str], list[Step]]:
        """Made at the first call that has no exact match, which most replays never make."""
        steps: defaultdict[tuple[object, str], list[Step]] = defaultdict(list)
        for step in self._unused.values():
            steps[family(step), self.matcher.outline(step.content.get("input"))].append(step)
        return steps

    def content_of(self, step: Step) -> Mapping[str, Json]:
        """The step's content, from which `rebuild` gives odd texts exactly."""
        return with_notes(dict(step.content), self.notes) if self.notes else step.content

    def use(self, step: Step, *, whole: bool = False) -> None:
        for used in (step, *self.tree.descendants(step)) if whole else (step,):
            self._unused.pop(used.id, None)

    def outstanding(self) -> list[Step]:
        """What the code has yet to ask for. A step that only holds requests is judged by those."""
        return [
            step
            for step in self._unused.values()
            if step.kind in ("tool", "memory") or step.id not in self._asking
        ]


def _is_redirect(step: Step) -> bool:
    return bool(300 <= step.attributes.get(attr.HTTP_STATUS, 0) < 400)

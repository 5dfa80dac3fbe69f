"""Tell whether a request drafts, critiques or reflects, before it is sent.

A marked step around it says so. Otherwise kinds are inferred from whole episodes, which is too late for a live
request, so it gets the kind of the recorded requests that it is like.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from reflectrace.analysis.loop.inference.calls import Call
from reflectrace.analysis.loop.inference.roles import ADDED
from reflectrace.analysis.rerunnable import can_fork_at
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json
from reflectrace.model import Step
from reflectrace.providers.api import WRITING
from reflectrace.providers.registry import reply_messages

# The kind of a request that is known to be none of the three, such as a planner's or a tool's own.
OTHER = "other"
# Of each kind, this many of the first and of the last recorded requests are compared.
_EXAMPLES_AN_END = 8
# A prompt is searched for the replies to this many requests before it.
_REPLIES_QUOTED = 6
# The share of a recorded prompt's own wording that a request must have, and its lead over any other kind.
_LEAST_SHARE, _LEAST_LEAD = 0.5, 0.25
_GAP = "\0"
_NO_OPTIONS = Call({}).options


class _Prompt:
    def __init__(
        self, body: Json, around: Sequence[Step], earlier: Sequence[Step] = (), *, is_followed: bool = False
    ) -> None:
        self.call, self._earlier = Call(body), earlier
        # A conversation that the provider keeps is sent one turn at a time.
        self.is_in_a_kept_chat = is_followed or bool(self.call.follows)
        steps = [step for step in around if step.role is None and step.kind != "llm"]
        recorded = [step for step in steps if step.attributes.get(attr.INFERRED_ROLE) != ADDED]
        self.place = tuple(step.name for step in recorded)
        self.is_in_a_node = any(attr.NODE in step.attributes for step in recorded)

    @cached_property
    def first_question(self) -> str:
        said = zip(self.call.messages, self.call.texts, strict=True)
        return next((text for message, text in said if message.role == "user"), "")

    @cached_property
    def wording(self) -> tuple[set[str], set[str]]:
        """The pairs of words in the system prompt and in the last question, without the replies that they quote."""
        replies = (reply for step in self._earlier for reply in reply_messages(step.content.get("result")))
        quotes = sorted(
            {piece for reply in replies for piece in Call({}, reply).pieces}, key=len, reverse=True
        )

        def pairs(text: str) -> set[str]:
            for quote in quotes:
                text = text.replace(quote, f" {_GAP} ")
            words = ["^", *text.split(), "$"] if text.strip() else []
            return {" ".join(pair) for pair in pairwise(words) if _GAP not in pair}

        return pairs(self.call.system), pairs(self.call.question)


class RequestKinds:
    def __init__(self, tree: Tree) -> None:
        """`tree` is the recording, with its inferred steps."""
        self._tree = tree
        self.requests = [
            step
            for step in tree.by_time
            if step.kind == "llm" and can_fork_at(step) and step.attributes.get(attr.OPERATION) in WRITING
        ]
        self._places = {step.id: at for at, step in enumerate(self.requests)}
        kinds = {step.id: _stated(tree.ancestors(step)) for step in self.requests}
        # An agent that only plans and acts has no other drafts than its plans.
        self._plans_are = OTHER if "generate" in kinds.values() else "generate"
        self._stated = {key: self._plans_are if kind == "plan" else kind for key, kind in kinds.items()}

    def of_recorded(self, request: Step) -> str | None:
        """None where it cannot be told."""
        return self._stated.get(request.id) or self._unstated.get(request.id)

    def of_live(self, body: Json, around: Sequence[Step], twin: Step | None) -> str | None:
        """`around` has the steps that it is made in, nearest first. `twin` is the same request, as recorded."""
        if kind := _stated(around):
            return self._plans_are if kind == "plan" else kind
        if twin is not None and (kind := self.of_recorded(twin)):
            return kind
        return self._examples.kind_of(_Prompt(body, around))

    def _prompt(self, request: Step) -> _Prompt:
        at = self._places[request.id]
        earlier = self.requests[max(0, at - _REPLIES_QUOTED) : at]
        is_followed = request.attributes.get(attr.RESPONSE_ID) in self._followed
        return _Prompt(request.input, list(self._tree.ancestors(request)), earlier, is_followed=is_followed)

    @cached_property
    def _followed(self) -> set[str]:
        return {str(name) for step in self.requests if (name := Call(step.content.get("input")).follows)}

    def _examples_of(self, kind_of: Callable[[Step], str | None]) -> "_Examples":
        by_kind: defaultdict[str, list[Step]] = defaultdict(list)
        for step in self.requests:
            if kind := kind_of(step):
                by_kind[kind].append(step)
        for steps in by_kind.values():
            del steps[_EXAMPLES_AN_END:-_EXAMPLES_AN_END]
        return _Examples([(kind, self._prompt(step)) for kind, steps in by_kind.items() for step in steps])

    @cached_property
    def _examples(self) -> "_Examples":
        return self._examples_of(self.of_recorded)

    @cached_property
    def _unstated(self) -> dict[str, str]:
        """Requests that no step accounts for, such as the calls of tools that lead up to a draft."""
        rest = [step for step in self.requests if not self._stated[step.id]]
        if not rest:
            return {}
        has_drafts = "generate" in self._stated.values()
        stated = self._stated if has_drafts else self._stated | {rest[0].id: "generate"}
        examples = self._examples_of(lambda step: stated[step.id])
        kinds = {step.id: stated[step.id] or examples.kind_of(self._prompt(step)) for step in rest}
        # With no draft on record, the agent's requests are its drafting only if they are all of one sort.
        if not has_drafts and None in kinds.values():
            return {}
        return {key: kind or OTHER for key, kind in kinds.items()}


def _stated(around: Iterable[Step]) -> str | None:
    """By the nearest step that has a kind."""
    for step in around:
        if attr.VALIDATOR in step.attributes:
            return "critique"
        if step.kind in ("tool", "memory") or attr.ASIDE in step.attributes:
            return OTHER
        is_marked_plan = step.kind == "plan" and attr.INFERRED_ROLE not in step.attributes
        if step.role is None and (step.kind in ("generate", "critique", "reflect") or is_marked_plan):
            return step.kind
    return None


class _Examples:
    def __init__(self, examples: list[tuple[str, _Prompt]]) -> None:
        self._examples = examples
        # A helper through which every request goes says nothing of any.
        self._places_differ = len({prompt.place for _, prompt in examples}) > 1

    def kind_of(self, asked: _Prompt) -> str | None:
        """Each sign narrows the examples to those that share it, until they are of one kind."""
        signs: list[Callable[[_Prompt], object]] = [
            lambda prompt: (prompt.is_in_a_node or self._places_differ) and prompt.place,
            lambda prompt: prompt.call.system.strip(),
            lambda prompt: prompt.call.options != _NO_OPTIONS and prompt.call.options,
            lambda prompt: (prompt.call.system, prompt.call.question),
            lambda prompt: (prompt.call.system, prompt.first_question),
            lambda prompt: prompt.is_in_a_kept_chat and [prompt.call.system],
        ]
        alike = self._examples
        for sign in signs:
            if (own := sign(asked)) and (same := [one for one in alike if sign(one[1]) == own]):
                alike = same
                if len(kinds := {kind for kind, _ in alike}) == 1:
                    return kinds.pop()
        shares: defaultdict[str, float] = defaultdict(float)
        for kind, prompt in alike:
            shares[kind] = max(shares[kind], self._share(asked, kind, prompt))
        best, second = [*sorted(shares.values(), reverse=True), 0, 0][:2]
        is_clear = best >= _LEAST_SHARE and best - second >= _LEAST_LEAD
        return max(shares, key=shares.__getitem__) if is_clear else None

    def _share(self, asked: _Prompt, kind: str, example: _Prompt) -> float:
        """How much `asked` has of the wording that sets the example apart: in its system prompt, if any does."""
        if bool(asked.call.system) != bool(example.call.system):
            return 0
        for part, given in enumerate(asked.wording):
            counts = self._counts[part]
            others = [counts[other] for other in counts if other != kind]
            own = {pair for pair in example.wording[part] if not any(pair in other for other in others)}
            # What several requests of a kind have is the program's template, and not what it filled in.
            template = {pair for pair in own if counts[kind][pair] > 1}
            if own:
                return max(len(pairs & given) / len(pairs) for pairs in (own, template) if pairs)
        return 0

    @cached_property
    def _counts(self) -> list[dict[str, Counter[str]]]:
        """For each part of a prompt and each kind, how many examples have a pair of words."""
        counts: list[dict[str, Counter[str]]] = [{}, {}]
        for kind, prompt in self._examples:
            for by_kind, pairs in zip(counts, prompt.wording, strict=True):
                by_kind.setdefault(kind, Counter()).update(pairs)
        return counts

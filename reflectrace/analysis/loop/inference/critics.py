"""Loops whose critic is a model: a reply goes into a request with other instructions, and the answer comes back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from reflectrace.analysis.loop.inference.calls import Call, Part, overlap, resemble, shingles, template_of
from reflectrace.analysis.loop.inference.feedback import ASKS_AGAIN, STATES_FAILURE, failure_in
from reflectrace.analysis.loop.prompts import normalized
from reflectrace.model import Kind, Review, Step
from reflectrace.text.similarity import looks_like_code

# A request is searched for this many of the replies before it, and compared with this many kinds of request.
_REACH = 8
# The least overlap between the instructions of two requests of one kind: in a row, and with others between them.
_SAME_IN_A_ROW, _SAME_AGAIN = 0.75, 0.3
_NUMBER = re.compile(r"\d+")
_SENTENCE_END = re.compile(r"[.!:]\s+|\n")
_JSON_LIST = re.compile(r'\s*(?:```\w*\s*)?\[\s*["\]]')
# Only needed where the critic's replies cannot be read, and the drafts do not resemble each other.
_ASKS_FOR_A_REVIEW = re.compile(
    r" (?:criti|kriti|review|evalu|évalu|judg|grad(?:e|ing)|assess|verif|check|feedback|editor|problems"
    r"|flaws|approv|bewert|prüf|avali"
    r"|оцен|провер|критик|评|評|审|審|批|평가|검토)"
)


@dataclass(eq=False)
class _Stage:
    """The requests that have the same instructions."""

    instructions: set[str]
    turns: list["_Turn"] = field(default_factory=list)

    @cached_property
    def template(self) -> str:
        return template_of([turn.own_words for turn in self.turns])

    @cached_property
    def is_told_of_failures(self) -> bool:
        return all(STATES_FAILURE.search(turn.own_words) and not turn.review.passed for turn in self.turns)


@dataclass(eq=False)
class _Turn:
    """A request, together with those before it in which the model only used tools."""

    step: Step
    call: Call
    first_call: Call
    # The earlier turns whose replies its prompt holds, and what is left of its prompt without those.
    sources: list["_Turn"]
    own_words: str
    own_system: str
    # It has words that no earlier prompt or reply had: a new instruction, or material from outside.
    brings_news: bool
    stage: _Stage
    pass_at: float | None

    @cached_property
    def review(self) -> Review:
        """Read only when it is asked for, since that is slow and most turns are drafts."""
        return self.call.review(self.pass_at) if self.sources else Review()


def with_model_critic(requests: Sequence[tuple[Step, Call]], pass_at: float | None) -> list[Part]:
    """Empty unless there is such a loop, on one task."""
    turns = _turns(requests, pass_at)
    critics = _critics(turns)
    if not critics:
        return []
    parts: list[Part] = []
    work: list[_Turn] = []
    drafters: set[_Stage] = set()
    last_review: _Turn | None = None
    reviews: list[_Turn] = []
    for turn in turns:
        if turn.stage not in critics:
            work.append(turn)
            continue
        if work:
            if reviews and (not _goes_on(work, turns[0]) or _moves_on(work, reviews)):
                return []  # several tasks, whose attempts must not be set against each other
            parts += _drafting(work, turn, last_review, drafters)
            reviews = []
        parts += _judging(turn, parts)
        reviews.append(turn)
        work, last_review = [], turn
    if last_review and work and _goes_on(work, turns[0]) and not _moves_on(work, reviews):
        parts += _after_the_last_review(work, last_review, turns[0], drafters, parts)
    return parts


def _turns(requests: Sequence[tuple[Step, Call]], pass_at: float | None) -> list[_Turn]:
    turns: list[_Turn] = []
    task = shingles(_NUMBER.sub("0", requests[0][1].question), 2)
    seen: set[str] = set()
    for step, call in requests:
        if (
            turns
            and call.messages[-1].role == "tool"
            and call.system == turns[-1].call.system
            and call.quotes(turns[-1].call)
        ):
            turns[-1].step, turns[-1].call = step, call
            continue
        finished = [turn for turn in turns[-_REACH:] if (turn.step.end_ns or 0) <= step.start_ns]
        sources = [turn for turn in finished if call.passes_on(turn.call, requests[0][1])]
        own_words, own_system = f"{call.system} {call.question}", call.system
        for piece in sorted((piece for turn in sources for piece in turn.call.pieces), key=len, reverse=True):
            own_words, own_system = own_words.replace(piece, " "), own_system.replace(piece, " ")
        without_numbers = _NUMBER.sub("0", own_words)
        seen.update(_NUMBER.sub("0", "".join(turns[-1].call.pieces)).split() if turns else ())
        news = set(without_numbers.split()) - seen
        seen |= news
        instructions = shingles(without_numbers, 2) - task
        stage = _stage_of(call, own_system, instructions, turns)
        turn = _Turn(step, call, call, sources, own_words, own_system, len(news) > 1, stage, pass_at)
        stage.instructions = instructions
        stage.turns.append(turn)
        turns.append(turn)
    return turns


def _stage_of(call: Call, own_system: str, instructions: set[str], turns: list[_Turn]) -> _Stage:
    best, best_fit = _Stage(instructions), 0.0
    for stage in dict.fromkeys(turn.stage for turn in turns[-2 * _REACH :]):
        other = stage.turns[-1].call
        # The draft may be filled into the system prompt, and be most of it.
        systems = (call.system, other.system), (own_system, stage.turns[-1].own_system)
        same_system = max(overlap(shingles(now, 2), shingles(then, 2)) for now, then in systems)
        if other.options != call.options or (
            same_system < 0.5 and not call.system.startswith(other.system or "\0")
        ):
            continue
        fit = overlap(instructions, stage.instructions)
        # A system prompt that no other stage has is enough, whatever the user's message says.
        is_own_system = call.system and all(
            turn.stage is stage or turn.call.system != other.system for turn in turns[-_REACH:]
        )
        is_next = stage is turns[-1].stage
        if is_own_system and not is_next:
            fit = max(fit, _SAME_AGAIN)
        if is_next and call.system == other.system:
            # With the same system prompt twice in a row, the user's message decides.
            system = shingles(call.system, 2)
            fit = overlap(instructions - system, stage.instructions - system)
        if fit >= (_SAME_IN_A_ROW if is_next else _SAME_AGAIN) and fit > best_fit:
            best, best_fit = stage, fit
    return best


def _critics(turns: list[_Turn]) -> set[_Stage]:
    stages = [stage for stage in dict.fromkeys(turn.stage for turn in turns) if stage is not turns[0].stage]
    judging = [stage for stage in stages if _most([_judges_another(turn) for turn in stage.turns])]
    critics: set[_Stage] = set()
    for stage in judging:
        # One that is handed a critique reflects on it or revises, whatever its reply sounds like.
        follows_a_critic = bool(stage.turns[0].sources) and stage.turns[0].sources[-1].stage in critics
        if not follows_a_critic and _most([_is_review(turn) for turn in stage.turns]):
            critics.add(stage)
    if critics:
        return critics
    answered = [
        stage
        for stage in judging
        if any(_is_answered(stage, turn) for turn in turns) and not _most([*map(_is_revision, stage.turns)])
    ]
    asked = [
        stage
        for stage in answered
        if _ASKS_FOR_A_REVIEW.search(stage.template) or _ends_as_told(stage, is_first=stage is answered[0])
        # A reviser is told of the feedback too.
        if not resemble([turns[0].call.answer, stage.turns[0].call.answer])
    ]
    return {stage for stage in (asked or answered)[:1] if _goes_round(stage, turns, is_asked=bool(asked))}


def _ends_as_told(stage: _Stage, *, is_first: bool) -> bool:
    """Whether its last reply is a pass in words that its instructions dictate."""
    last = stage.turns[-1]
    if last.call.reply and last.call.reply.tool_calls and not is_first:
        return False  # a reviser leaves the loop through a tool
    closing = normalized(_SENTENCE_END.split(last.call.answer.strip())[-1])
    is_dictated = len(stage.turns) > 1 and bool(closing.strip()) and closing in stage.template
    return _is_sentinel(last) or (is_dictated and last.review.passed is True)


def _goes_round(critic: _Stage, turns: list[_Turn], *, is_asked: bool) -> bool:
    """Whether the traffic alone shows a loop. A pipeline, a chat and two models in a dialogue come close to one."""
    opening, revision = turns[0], next(turn for turn in turns if _is_answered(critic, turn))
    drafts = [turn.sources[-1].call.answer for turn in critic.turns if turn.sources]
    are_revisions = resemble(drafts if len(drafts) > 1 else [*drafts, turns[-1].call.answer])
    first = critic.turns[0].first_call
    is_told_to = is_asked or failure_in(critic.template)
    if len(critic.turns) > 1:
        if len({turn.sources[-1] for turn in critic.turns if turn.sources}) == 1:
            return False  # each works from the same reply, as sections do from an outline
        if is_asked:
            return True
        # A loop works on what it has. A chat or a long job takes in something new each time round.
        later = (turn for turn in (*critic.turns[1:], *revision.stage.turns[1:]) if turn is not revision)
        if not is_told_to and any(turn.brings_news for turn in later):
            return False
        if is_told_to or len(revision.sources) > 1 or ASKS_AGAIN.search(revision.own_words):
            # In a dialogue, each side is shown its own earlier replies.
            return are_revisions or not _replies_given(critic.turns[-1], critic)
        # A planner is shown the growing list of its steps' results.
        return are_revisions and _replies_given(revision.stage.turns[-1], critic) < 2
    # One history, as messages or in a single prompt.
    if _continues(critic.turns[0], opening) or opening.call.words < first.words < revision.first_call.words:
        return is_asked and are_revisions
    if first.question.startswith(opening.call.question) and len(revision.sources) == 1:
        return False  # the task, again and again, each time with the last draft
    is_like_the_first = revision.stage is opening.stage or revision.first_call.has_task_of(opening.first_call)
    return are_revisions or (is_like_the_first and (is_told_to or revision.stage is opening.stage))


def _replies_given(turn: _Turn, stage: _Stage) -> int:
    return sum(source.stage is stage for source in turn.sources)


def _is_revision(turn: _Turn) -> bool:
    texts = [source.call.answer for source in turn.sources[-1:]] + [turn.call.answer]
    return resemble(texts, 0.4) or (len(texts) > 1 and all(map(looks_like_code, texts)))


def _most(votes: list[bool]) -> bool:
    return 2 * sum(votes) >= len(votes) and any(votes)


def _judges_another(turn: _Turn) -> bool:
    return bool(turn.sources) and turn.sources[-1].stage is not turn.stage


def _is_review(turn: _Turn) -> bool:
    """A bare number or list may as well be an answer, and a revision may happen to read like a verdict."""
    review, answer = turn.review, turn.call.answer
    is_asked = bool(_ASKS_FOR_A_REVIEW.search(turn.own_words))
    if _JSON_LIST.match(answer) and not (is_asked or " issues " in turn.own_words):
        return False
    is_score = review.score is not None and (len(answer.split()) > 1 or is_asked or " scor" in turn.own_words)
    is_rewritten = bool(turn.sources) and resemble([turn.sources[-1].call.answer, answer], 0.6)
    return (review.passed is not None or is_score) and not is_rewritten


def _is_answered(stage: _Stage, turn: _Turn) -> bool:
    """Whether the turn is of another stage, and was given a reply of this one."""
    return turn.stage is not stage and _replies_given(turn, stage) > 0


def _goes_on(work: list[_Turn], opening: _Turn) -> bool:
    if any(turn.first_call.has_task_of(opening.first_call) for turn in work):
        return True
    # The opening's instructions with another question, and at most a lesson from the task before.
    is_opening = work[0].stage is opening.stage and len(work[0].first_call.messages) == len(
        opening.first_call.messages
    )
    return bool(work[0].sources) and (_asks_about_a_reply(work[0]) or not is_opening)


def _moves_on(work: list[_Turn], reviews: list[_Turn]) -> bool:
    """Whether new material follows reviews that asked for nothing, as when each turn of a chat is checked."""
    passed_on = {source for turn in work for source in turn.sources}
    if any(review.review.passed is False or review in passed_on for review in reviews):
        return False
    # After a low score, the request to do better is new the first time.
    if reviews[0] is reviews[0].stage.turns[0] and reviews[0].review.passed is None:
        work = [turn for turn in work if not (_asks_about_a_reply(turn) or ASKS_AGAIN.search(turn.own_words))]
    later_reviews = [review for review in reviews if review is not review.stage.turns[0]]
    return any(turn.brings_news for turn in (*later_reviews, *work))


def _asks_about_a_reply(turn: _Turn) -> bool:
    return any(
        piece in turn.first_call.question for source in turn.sources for piece in source.call.pieces[:1]
    )


def _part(kind: Kind, turn: _Turn, review: Review | None = None) -> Part:
    return Part(kind, turn.step, {"result": turn.call.answer}, review)


def _drafting(
    work: list[_Turn], critique: _Turn, last_review: _Turn | None, drafters: set[_Stage]
) -> list[Part]:
    """The turns between two critiques. The last is the draft, and so are its rivals, which build on none of them."""
    judged = next((turn for turn in reversed(work) if turn in critique.sources), work[-1])
    # A critic may be shown the whole trail, and the draft is at the end of that.
    judged = next(turn for turn in reversed(work) if turn is judged or _continues(turn, judged))
    parts, built_on = [], {source for turn in work for source in turn.sources}
    for turn in work:
        is_rival = turn.stage is judged.stage and turn not in built_on
        if turn is judged or is_rival:
            parts.append(_part("generate", turn))
        elif (
            turn is work[0]
            and last_review in turn.sources
            and turn.stage not in drafters
            and not _leads_to(turn, judged)
        ):
            parts.append(_part("reflect", turn))
            continue
        elif not _leads_to(turn, judged):
            parts.append(_part("plan", turn))
        drafters.add(turn.stage)
    return parts


def _continues(turn: _Turn, earlier: _Turn) -> bool:
    before = earlier.call.texts
    return len(turn.call.texts) > len(before) and turn.call.texts[: len(before)] == before


def _leads_to(turn: _Turn, draft: _Turn) -> bool:
    """Whether it is an earlier move in the draft's own conversation, as in ReAct."""
    return turn.stage is draft.stage or (
        (turn.call.system, turn.call.options) == (draft.call.system, draft.call.options)
        and bool(turn.call.system)
        and turn.call.texts == draft.call.texts[: len(turn.call.texts)]
    )


def _judging(turn: _Turn, parts: list[Part]) -> list[Part]:
    """A model that is told of a failure does not judge: some code has, and the model reflects on that."""
    if not turn.stage.is_told_of_failures or parts[-1].kind != "generate":
        return [
            _part("critique", turn, replace(turn.review, passed=True) if _is_sentinel(turn) else turn.review)
        ]
    return [Part("critique", parts[-1].step, {}, Review(passed=False), after="check"), _part("reflect", turn)]


def _is_sentinel(turn: _Turn) -> bool:
    """Whether a critic ends the loop with words that its instructions dictate, and that it has not used before."""
    if turn is not turn.stage.turns[-1] or turn.review.passed is not None or turn.review.score is not None:
        return False
    *earlier, words = ("".join(other.call.pieces[:1]) for other in turn.stage.turns)
    # If the earlier replies were dictated too, this may be one more kind of fault.
    is_new = not any(words in reply or reply in turn.stage.template for reply in earlier)
    return bool(earlier) and is_new and words in turn.stage.template


def _after_the_last_review(
    work: list[_Turn], last_review: _Turn, opening: _Turn, drafters: set[_Stage], parts: list[Part]
) -> list[Part]:
    """A revision that nobody judged is an attempt. A later stage of a pipeline is not."""
    drafts = [part for part in parts if part.kind == "generate"]
    stage_of = {turn.step.id: stage for stage in drafters for turn in stage.turns}
    drafting = {stage_of[draft.step.id] for draft in drafts}
    known = [turn for turn in work if turn.stage in drafting]
    if not known and not last_review.review.passed:
        known = [
            turn
            for turn in work
            if last_review in turn.sources or turn is not work[0]
            if resemble([drafts[-1].content["result"], turn.call.answer])
            or turn.first_call.has_task_of(opening.first_call)
            or len(turn.sources) > 1
        ]
        reflected = {part.step.id for part in parts if part.kind == "reflect"}
        stages = {turn.stage for turn in known}
        reflecting = {stage for stage in stages if any(turn.step.id in reflected for turn in stage.turns)}
        known = [turn for turn in known if turn.stage not in reflecting]
    if not known:
        return (
            [_part("reflect", work[0])]
            if last_review in work[0].sources and not last_review.review.passed
            else []
        )
    upto = work[: work.index(known[-1]) + 1]
    return _drafting(upto, last_review, last_review, drafters)

"""The causes that many episodes share, agent by agent, in words."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from math import ceil
from typing import cast

from reflectrace.analysis.causes.cause import EVIDENCE, Cause, CauseReport, Compared, Example
from reflectrace.analysis.causes.phrases import in_common, is_fragment
from reflectrace.analysis.causes.ranking import (
    FEWEST_EPISODES,
    WORDED,
    Agent,
    Candidate,
    Mark,
    futile_attempts,
)
from reflectrace.analysis.causes.signals import signals_of
from reflectrace.analysis.loop.findings.advice import ADVICE
from reflectrace.analysis.tree import Tree
from reflectrace.model import Episode, EpisodeSummary, FindingKind, named_fields
from reflectrace.text.phrases import counted

_MOST_EXAMPLES, _SHORT_ID = 3, 8
# What a cause's texts have in common is read from this many of them.
_QUOTES_READ = 24
# Of an agent's phrases that may be chance, only the first few are worth a look.
_MOST_DOUBTFUL_PHRASES = 3

_LEADS = {
    "complaint": "Critiques complain",
    "lesson": "Lessons say",
    "error": "Attempts fail with",
    "tool_failure": "Tool calls fail or find nothing",
}
# These claims lead the advice only where there are enough episodes, and at least `_SELDOM` of those that have
# the cause stay stuck for each one that recovers.
_SELDOM = 4
_FUTILE = {
    "complaint": "Retrying seldom fixes this.",
    "lesson": "Writing this down does not help.",
    "error": "Retrying seldom fixes this.",
}
_ADVICE = {
    "complaint": "Ask for it in the first prompt, and check that the critic is right.",
    "lesson": "Fix what it describes in the prompt or the tools, or drop the lesson.",
    "error": "Check that the message says what was expected, or prevent the error.",
    "tool_failure": "Fix the tool first: make such calls work, or have its reply say what to try instead.",
}
FINDING_SUMMARIES: dict[FindingKind, str] = {
    "repeated_output": "Drafts repeat",
    "repeated_actions": "Attempts repeat their tool calls",
    "repeated_critique": "Critiques repeat",
    "repeated_lesson": "Lessons repeat",
    "repeated_point": "A complaint outlives revisions",
    "tool_loop": "The same tool calls go round within an attempt",
    "feedback_dropped": "Feedback does not reach the next prompt",
    "lesson_unused": "Lessons are read and reach no prompt",
    "best_not_returned": "A better draft is thrown away",
    "rejected_but_returned": "A rejected draft is returned early",
    "false_approval": "The critic passes wrong answers",
    "false_rejection": "The critic rejects right answers",
    "not_a_draft": "Replies are empty, refuse, or talk about the task",
    "cut_off": "Drafts or critiques end at the token limit",
    "failing_tool": "Most calls of a tool fail or find nothing",
    "continued_after_pass": "The loop goes on after passing",
    "unreviewed_result": "The result is never judged",
}
_ASSOCIATION = "These are associations. Only running again with a change shows that one is a cause."


@dataclass(frozen=True, slots=True)
class Signals:
    """The signals of some episodes. Quotes are fetched only for the few that are shown."""

    episodes: Sequence[EpisodeSummary]
    # Each with its kind.
    marks: Iterable[tuple[str, Mark]]
    examples: Callable[[Sequence[Mark]], Mapping[int, Example]]


def gather(episodes: Iterable[Episode]) -> Signals:
    """For a store that keeps no signals."""
    summaries, marks = [], []
    examples: dict[int, Example] = {}
    for episode in episodes:
        summaries.append(EpisodeSummary(**named_fields(episode, *EpisodeSummary.__dataclass_fields__)))
        for signal in signals_of(episode, Tree(episode.steps)):
            marks.append((signal.kind, Mark(episode.id, signal.round, signal.phrases, len(examples))))
            examples[len(examples)] = Example(episode.id, signal.step, signal.quote)
    return Signals(summaries, marks, lambda _: examples)


def find_causes(signals: Signals, limit: int | None = None) -> CauseReport:
    """`limit` is for each agent, and does not count symptoms. Agents with the most stuck episodes come first."""
    episodes: defaultdict[str | None, list[EpisodeSummary]] = defaultdict(list)
    for episode in sorted(signals.episodes, key=lambda episode: episode.id):
        if episode.status != "running":
            episodes[episode.agent].append(episode)
    marks: defaultdict[str | None, defaultdict[str, list[Mark]]] = defaultdict(lambda: defaultdict(list))
    agent_of = {episode.id: name for name, listed in episodes.items() for episode in listed}
    for kind, mark in signals.marks:
        if mark.episode in agent_of:
            marks[agent_of[mark.episode]][kind].append(mark)
    agents = {name: Agent(listed) for name, listed in episodes.items()}
    order = sorted(agents, key=lambda name: (-len(agents[name].stuck), name or ""))
    chosen = {name: _best(agents[name], marks[name]) for name in order}
    quoted = {name: [_to_quote(candidate) for candidate in chosen[name]] for name in order}
    examples = signals.examples([mark for name in order for some in quoted[name] for mark in some])
    causes = [
        cause
        for name in order
        for candidate, some in zip(chosen[name], quoted[name], strict=True)
        if (cause := _cause(name, agents[name], candidate, [examples[mark.place] for mark in some]))
    ]
    causes = [
        cause
        for (_, are_symptoms), own in groupby(
            causes, lambda cause: (cause.agent, cause.evidence == "symptom")
        )
        for cause in islice(own, None if are_symptoms else limit)
    ]
    compared = [_compared(name, agents[name], len(episodes[name]), chosen[name]) for name in order]
    return CauseReport(causes, compared, [_ASSOCIATION] if causes else [])


def top_causes(report: CauseReport, most: int) -> list[Cause]:
    """Over all agents: the best borne out, and of those each agent's first before any agent's second."""
    ranked = []
    for _, causes in groupby(report.causes, lambda cause: cause.agent):
        ranked += [
            (EVIDENCE.index(cause.evidence or "weak"), place, cause)
            for place, cause in enumerate(causes)
            if cause.evidence == "clear" or (cause.kind not in WORDED and cause.evidence != "symptom")
        ]
    return [cause for *_, cause in sorted(ranked, key=lambda entry: entry[:2])[:most]]


def _best(agent: Agent, marks: Mapping[str, Sequence[Mark]]) -> list[Candidate]:
    found = [one for kind, some in marks.items() if agent.stuck for one in agent.candidates(kind, some)]
    found.sort(key=lambda candidate: (candidate.rank, candidate.kind))
    doubtful = [one for one in found if one.kind in WORDED and one.evidence != "clear"]
    left_out = set(map(id, doubtful[_MOST_DOUBTFUL_PHRASES:]))
    return [one for one in found if id(one) not in left_out]


def _to_quote(candidate: Candidate) -> list[Mark]:
    """From stuck episodes, evenly spread."""
    stuck = {episode.id for episode in candidate.stuck}
    marks = sorted(mark for mark in candidate.marks if mark.episode in stuck)
    return marks[:: ceil(len(marks) / _QUOTES_READ)]


def _cause(name: str | None, agent: Agent, found: Candidate, examples: Sequence[Example]) -> Cause | None:
    """None for a stray word or two that a handful of episodes share."""
    if found.evidence == "symptom":
        # What a repeat quotes is as often as not the boilerplate of every critique.
        examples = [replace(example, quote=example.quote.partition(': "')[0]) for example in examples]
    typical, common = in_common([one.quote for one in examples], found.phrase if found.kind in WORDED else "")
    if found.kind == "finding":
        kind = cast(FindingKind, found.phrase)
        summary, advice = f"{FINDING_SUMMARIES[kind]}.", ADVICE[kind]
        if kind == "failing_tool" and (reply := common.partition('"')[2].rstrip('"')):
            summary, advice = f'{FINDING_SUMMARIES[kind]}: "{reply}"', _ADVICE["tool_failure"]
    else:
        summary = f'{_LEADS[found.kind]}: "{common or found.phrase.replace("-", " ")}"'
        if found.kind in WORDED and is_fragment(common, whole := examples[typical].quote):
            if found.evidence == "too_few":
                return None
            shared = common.replace(":", "").rstrip(".") or found.phrase.replace("-", " ")
            summary = f'{_LEADS[found.kind].split()[0]} mention "{shared}", as in: "{whole}"'
        advice = _ADVICE[found.kind]
        if found.kind in _FUTILE and not agent.too_few and len(found.stuck) >= _SELDOM * found.recovered:
            advice = f"{_FUTILE[found.kind]} {advice}"
    costs = [episode.stuck_cost_usd for episode in found.stuck]
    tokens = [episode.stuck_tokens for episode in found.stuck]
    return Cause(
        kind=found.phrase if found.kind == "finding" else found.kind,
        summary=summary,
        advice=advice,
        episodes=len(found.marks),
        stuck_share=len(found.stuck) / len(agent.stuck),
        recovered_share=found.recovered / len(agent.recovered) if agent.recovered else None,
        examples=list(_distinct([examples[typical], *examples]))[:_MOST_EXAMPLES],
        id=found.phrase if found.kind == "finding" else f"{found.kind}:{found.phrase}",
        agent=name,
        evidence=found.evidence,
        ratio=found.ratio,
        stuck_attempts=sum(map(futile_attempts, found.stuck)),
        stuck_tokens=None if None in tokens else sum(filter(None, tokens)),
        stuck_cost_usd=None if None in costs else sum(filter(None, costs), 0.0),
    )


def _distinct(examples: Sequence[Example]) -> Iterator[Example]:
    """Each episode once, and other words before the same ones again."""
    by_quote = {example.quote: example for example in reversed(examples)}
    yield from dict.fromkeys([*(by_quote[example.quote] for example in examples), *examples])


def _compared(name: str | None, agent: Agent, episodes: int, chosen: Sequence[Candidate]) -> Compared:
    stuck, recovered = len(agent.stuck), len(agent.recovered)
    if not stuck:
        note = "No episode is stuck."
    elif agent.too_few:
        note = (
            f"Too few episodes to tell a cause from chance: {stuck:,} stuck and {recovered:,} recovered,"
            f" where it takes {FEWEST_EPISODES} of each."
        )
    elif all(candidate.evidence != "clear" for candidate in chosen):
        note = "Nothing clearly sets the stuck episodes apart from those that recovered."
        note += f" Read the costliest alone: reflectrace why {agent.costliest[:_SHORT_ID]}"
    elif agent.recovery == "improving":
        note = f"No attempt passes, so the {counted(recovered, 'improving episode')} count as recovered."
    else:
        note = None
    return Compared(name, episodes, stuck, recovered, note)

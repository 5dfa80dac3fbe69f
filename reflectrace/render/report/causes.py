"""The sections of `why` for many episodes, and the top causes in `report`."""

from collections.abc import Callable, Iterator, Sequence

from reflectrace.analysis.causes.cause import Cause, CauseReport
from reflectrace.analysis.reporting.wording import percent
from reflectrace.render.document.parts import Command, Paragraph, Section, closing, faint, opening
from reflectrace.render.episode.listing import SHORT_ID
from reflectrace.render.text import one_line
from reflectrace.render.trial_command import NEEDS_COMMAND
from reflectrace.text.phrases import counted, money

_SUMMARY_WIDTH, _QUOTE_WIDTH, _NAME_WIDTH = 220, 150, 60
_QUOTES_SHOWN = 2
_EVIDENCE = {
    "clear": "more than chance",
    "weak": "could be chance",
    "too_few": "too few episodes to tell",
    "symptom": "a symptom of being stuck",
}


def cause_sections(
    report: CauseReport, scope: str = "", trial_of: Callable[[Cause], str | None] = lambda _: None
) -> list[Section]:
    """`trial_of` gives the command that tests a cause's change."""
    episodes = counted(sum(agent.episodes for agent in report.agents), "episode")
    stuck = sum(agent.stuck for agent in report.agents)
    facts = " · ".join(filter(None, [scope, episodes, f"{stuck:,} stuck"]))
    sections = [opening("Why do loops get stuck?", facts, () if stuck else ["No episode is stuck."])]
    for agent in (agent for agent in report.agents if agent.stuck):
        own = [cause for cause in report.causes if cause.agent == agent.agent]
        parts = [Paragraph(agent.note, "yellow")] if agent.note else []
        for number, cause in enumerate((cause for cause in own if cause.evidence != "symptom"), 1):
            parts += cause_parts(cause, f"{number}. ", _QUOTES_SHOWN)
            if command := trial_of(cause):
                parts += _trial_parts(cause, command)
        if symptoms := [
            f"{one.kind} {percent(one.stuck_share or 0)}" for one in own if one.evidence == "symptom"
        ]:
            parts.append(faint(f"Symptoms among the stuck: {', '.join(symptoms)}."))
            if len(symptoms) == len(own):
                parts.append(Paragraph(f"Try: {own[0].advice}"))
            is_offered = any(trial_of(one) for one in own if one.evidence != "symptom")
            testable = None if is_offered else next(filter(trial_of, own), None)
            if testable and (command := trial_of(testable)):
                parts += [Paragraph("Test a change against a control:"), *_trial_parts(testable, command)]
        title = f"{_name(agent.agent)}: {agent.stuck:,} stuck, {agent.recovered:,} recovered"
        sections.append(Section(title, parts))
    return [*sections, *closing(report.notes)]


def _trial_parts(cause: Cause, command: str) -> Iterator[Paragraph]:
    yield Command(command, indented=True)
    if cause.needs_command:
        yield Paragraph(NEEDS_COMMAND, "dim", indented=True)


def top_cause_parts(causes: Sequence[Cause]) -> Iterator[Paragraph]:
    for number, cause in enumerate(causes, 1):
        yield from cause_parts(cause, f"{number}. {_name(cause.agent)}: ", 1)
    if causes:
        yield faint("These are associations, each within its agent. For more: reflectrace why")


def _name(agent: str | None) -> str:
    return one_line(agent, _NAME_WIDTH) if agent else "(no agent)"


def cause_parts(cause: Cause, lead: str, quotes: int) -> Iterator[Paragraph]:
    yield Paragraph(lead + one_line(cause.summary, _SUMMARY_WIDTH), "bold")
    yield Paragraph(f"{_shares(cause)} {_spent(cause)}", indented=True)
    for example in cause.examples[:quotes]:
        quote = f"{one_line(example.episode[:SHORT_ID])}  {one_line(example.quote, _QUOTE_WIDTH)}"
        yield Paragraph(quote, "dim", indented=True, verbatim=True)
    yield Paragraph(f"Try: {cause.advice}", indented=True)
    # An id is made of words, hyphens and a colon, so it needs no quoting.
    yield Command(f"reflectrace list --cause {cause.id}", indented=True)


def _shares(cause: Cause) -> str:
    shares = f"In {percent(cause.stuck_share or 0)} of stuck episodes"
    if cause.recovered_share is None:
        return f"{shares}; none recovered."
    shares += f" and {percent(cause.recovered_share)} of recovered"
    if cause.ratio is None:
        return f"{shares}, but only in attempts that cannot be compared."
    if round(cause.ratio, 1) <= 1:
        return f"{shares}; attempt for attempt no more likely, but a fault in both."
    return (
        f"{shares}; attempt for attempt {cause.ratio:.1f}× as likely ({_EVIDENCE[cause.evidence or 'weak']})."
    )


def _spent(cause: Cause) -> str:
    spent = counted(cause.stuck_attempts or 0, "attempt")
    if cause.stuck_cost_usd:
        spent += f" and {money(cause.stuck_cost_usd)}"
    elif cause.stuck_tokens:
        spent += f" and {counted(cause.stuck_tokens, 'token')}"
    return f"Once stuck, they spent {spent}."

"""The tools that read episodes. Each does what the command of its name does, with the same renderer."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from rich.text import Text

from reflectrace.analysis.causes.cause import Cause
from reflectrace.analysis.diff import Comparison, diff_attempts, diff_episodes
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.mcp.answers import WIDTH, Answer, plain
from reflectrace.mcp.arguments import EPISODE, Arguments, Filters, Names, described
from reflectrace.mcp.tool import Call, Tool
from reflectrace.mcp.wording import as_call, for_tools, trial_call
from reflectrace.model import Episode
from reflectrace.render.diff.comparison import View, render_comparison
from reflectrace.render.diff.page import SIDE_BY_SIDE_WIDTH
from reflectrace.render.document.parts import Command, Paragraph, Part, Section, Table
from reflectrace.render.document.terminal import terminal_lines
from reflectrace.render.episode.listing import SHORT_ID, episode_table, totals_line
from reflectrace.render.episode.step import render_step
from reflectrace.render.episode.tree import render_episode
from reflectrace.render.episode.why import render_why
from reflectrace.render.report.causes import cause_sections
from reflectrace.render.report.compare import comparison_sections
from reflectrace.render.report.sections import report_sections
from reflectrace.render.selection import scope_of, why_empty, why_none_finished
from reflectrace.render.trial_command import NEEDS_COMMAND, trial_filters, trial_of_cause, trial_of_episode
from reflectrace.store import reports
from reflectrace.store.interface import EpisodeReader, Order
from reflectrace.store.listing import find_step
from reflectrace.store.selection import Selection, parse_time

_MOST_LISTED = 2000
# Each takes time to work out, whichever page is asked for.
_MOST_DIFFS = 10
# A model reads one column better than two side by side.
_DIFF_WIDTH = SIDE_BY_SIDE_WIDTH - 1
_RULE = re.compile(r" [─╌]{2,}$")


class ListArguments(Filters):
    order: Order = described('"worst" puts the stuck first, by what they wasted.', "newest")
    limit: int = described("How many episodes.", 30, ge=1, le=_MOST_LISTED)


class ShowArguments(Arguments):
    episode: str = described(EPISODE, "last")
    step: str | None = described(
        "The start of a step's id: gives that step's whole prompt, input and output."
    )


class DiffArguments(Arguments):
    episode: str = described(EPISODE, "last")
    attempts: list[int] | None = described("Two attempt numbers, such as [1, 3].", min_length=2, max_length=2)
    other: str | None = described("Another episode to compare this one with, such as a fork of it.")
    view: View | None = described('Only this. "prompt" shows whether the feedback reached the next request.')
    full: bool = described("Do not fold what is unchanged.", False)


class WhyArguments(Filters):
    episode: str | None = described(f"Explain this episode alone, in place of filters. {EPISODE}")
    limit: int = described("How many causes for each agent; 0 means all.", 5, ge=0)


class ReportArguments(Filters):
    by: Names = described("Group by agent, variant, model, day or label:NAME.", [])
    latency_budget: float | None = described(
        "Seconds: gives the share of episodes that took no longer.", gt=0
    )


class CompareArguments(Filters):
    a: str = described("The variant to compare against.", ...)
    b: str = described("The variant on trial. Differences are b less a.", ...)


def list_episodes(given: ListArguments, call: Call) -> Answer:
    with call.reader() as reader:
        selection = _selection(given, reader)
        episodes, totals = reader.summaries(selection, given.order, given.limit), reader.totals(selection)
        if not episodes:
            return Answer("", for_tools(why_empty(reader)))
    heading, *rows = episode_table(episodes, WIDTH + 40)
    notes = [f"{totals_line(totals)}."]
    if selection.since and not given.since:
        notes.append(f"That is in the last {reader.window}: `since` goes further back.")
    if len(episodes) < totals.episodes:
        more = "raise `limit`, " if given.limit < _MOST_LISTED else ""
        notes.append(f"These are the first {len(episodes):,}: {more}add filters, or use `sql`.")
    notes.append("Give an id as `episode` to why, diff or show_episode.")
    return Answer(plain(rows), " ".join(notes), heading.plain)


def show_episode(given: ShowArguments, call: Call) -> Answer:
    with call.reader() as reader:
        episode = reader.episode(given.episode)
    if given.step is not None:
        return Answer(plain(render_step(episode, find_step(episode, given.step))))
    return Answer(
        plain(render_episode(episode, WIDTH)),
        "Each step's line starts with its id: give that as `step` for its whole text."
        + (" The findings come last." if episode.findings else ""),
    )


def diff(given: DiffArguments, call: Call) -> Answer:
    if given.attempts and given.other is not None:
        raise ReflectraceError("Give either `attempts` or `other`, not both.")
    with call.reader() as reader:
        episode = reader.episode(given.episode)
        other = None if given.other is None else reader.episode(given.other)
    comparisons = [diff_episodes(episode, other)] if other else _of_attempts(episode, given.attempts)
    if not comparisons:
        return Answer("", "This episode has fewer than two attempts: there is nothing to compare.")
    rendered = (
        render_comparison(one, width=_DIFF_WIDTH, view=given.view, fold=not given.full, colour=False)
        for one in comparisons
    )
    note = "[-removed-] {+added+}." + ("" if given.full else " full=true unfolds what is folded.")
    if not (other or given.attempts) and len(comparisons) < episode.attempt_count - 1:
        note += (
            f" These are attempts 1 to {_MOST_DIFFS + 1} of {episode.attempt_count}:"
            f" for any other two, give attempts=[{_MOST_DIFFS + 1}, {_MOST_DIFFS + 2}]."
        )
    return Answer("\n\n".join(_without_rules(one.lines) for one in rendered), note)


def why(given: WhyArguments, call: Call) -> Answer:
    with call.reader() as reader:
        if given.episode is not None:
            if given.selection() != Selection():
                raise ReflectraceError("Give either `episode` or filters, not both.")
            return _why_one(reader, reader.episode(given.episode), given.limit or None, call)
        selection = _selection(given, reader)
        found = reports.causes(reader, selection, given.limit or None)
        if not found.agents:
            return Answer("", for_tools(why_none_finished(reader, selection)))
    return Answer(
        document(cause_sections(found, scope_of(selection), partial(_trial_of, selection, call))),
        "Each quote starts with its episode's id. Narrow this with `agent`, or give one `episode`.",
    )


def _why_one(reader: EpisodeReader, episode: Episode, limit: int | None, call: Call) -> Answer:
    causes = reports.episode_causes(reader, episode, limit)
    needs_command = any(cause.needs_command for cause in causes)
    text = plain(render_why(episode, causes))
    change = next((cause.change for cause in causes if cause.change), None)
    if change and not location.url_of(call.store):
        trial = (
            trial_call([("episodes", episode.id[:SHORT_ID]), *change.items()])
            if call.may_run and not needs_command
            else trial_of_episode(causes, episode.id, call.store)
        )
        text += f"\n\nTest a change against a control:\n  {trial}" if trial else ""
        text += f"\n  {NEEDS_COMMAND}" if trial and needs_command else ""
    note = "A cause is a hypothesis. Check it with diff, or with show_episode and a `step`."
    return Answer(text if causes else for_tools(text), note)


def _trial_of(selection: Selection, call: Call, cause: Cause) -> str | None:
    """A call where this server can run it, and else the command for the user."""
    if call.may_run and cause.change and not cause.needs_command:
        return trial_call([*trial_filters(cause, selection), *cause.change.items()])
    return trial_of_cause(cause, selection, call.store)


def report(given: ReportArguments, call: Call) -> Answer:
    keys = [key.strip() for names in given.by for key in names.split(",")]
    with call.reader() as reader:
        selection = _selection(given, reader)
        found = reports.report(reader, selection, keys, given.latency_budget)
        if not found.episodes:
            return Answer("", for_tools(why_none_finished(reader, selection)))
        found = reports.with_causes(found, reader, selection)
    return Answer(document(report_sections(found, scope_of(selection), [])))


def compare(given: CompareArguments, call: Call) -> Answer:
    with call.reader() as reader:
        selection = _selection(given, reader)
        found = reports.compare(reader, selection, given.a, given.b)
    return Answer(document(comparison_sections(found, scope_of(selection))))


def document(sections: Iterable[Section]) -> str:
    for_a_model = [replace(section, parts=list(_for_a_model(section.parts))) for section in sections]
    return _without_rules(terminal_lines(for_a_model, WIDTH))


def _for_a_model(parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        if isinstance(part, Table):
            yield part.only([index for index in range(len(part.headings)) if not part.has_bars(index)])
        elif isinstance(part, Command):
            yield replace(part, text=as_call(part.text))
        elif isinstance(part, Paragraph) and not part.verbatim and part.style != "bold":
            yield replace(part, text=for_tools(part.text))
        else:
            yield part


def _without_rules(lines: Iterable[Text]) -> str:
    return "\n".join(_RULE.sub(" ──", line.plain).rstrip() for line in lines)


def _selection(given: Filters, reader: EpisodeReader) -> Selection:
    selection = given.selection()
    if reader.window is None or selection.since:
        return selection
    return replace(selection, since=parse_time(reader.window))


def _of_attempts(episode: Episode, numbers: Sequence[int] | None) -> list[Comparison]:
    count = episode.attempt_count
    if numbers is None:
        return [diff_attempts(episode, index, index + 1) for index in range(1, min(count, _MOST_DIFFS + 1))]
    return [diff_attempts(episode, *numbers)]


TOOLS = [
    Tool(
        "list_episodes",
        "List episodes (runs of an agent's loop) with their ids, verdicts, attempts, cost and findings.",
        ListArguments,
        list_episodes,
    ),
    Tool(
        "show_episode",
        "One episode: its verdict, its steps by attempt, and its findings. With `step`, that step in full.",
        ShowArguments,
        show_episode,
    ),
    Tool(
        "diff",
        "What each reflection changed from one attempt to the next, or what differs between two attempts or episodes.",
        DiffArguments,
        diff,
    ),
    Tool(
        "why",
        "Why loops get stuck: what sets them apart from those that recovered, with quotes and what to try."
        " With `episode`, that one's likely causes. Start here.",
        WhyArguments,
        why,
    ),
    Tool(
        "report",
        "Whether reflection pays: what each further attempt gains and costs, and where loops get stuck.",
        ReportArguments,
        report,
    ),
    Tool(
        "compare",
        "Two variants, paired by task: pass rate, score, attempts, cost and latency.",
        CompareArguments,
        compare,
    ),
]

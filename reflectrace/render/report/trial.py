"""What a trial is about to do, and what it showed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from reflectrace.analysis.reporting.wording import points, tenths
from reflectrace.analysis.trials import ArmTotals, Effect, Fork, LeftOut, Outlook, Pair, TrialResult
from reflectrace.render.document.parts import (
    Cell,
    Command,
    Paragraph,
    Part,
    Row,
    Section,
    Table,
    amount,
    closing,
    faint,
    from_trace,
    id_cell,
)
from reflectrace.render.episode.listing import task_name
from reflectrace.render.text import one_line
from reflectrace.text.phrases import counted, money

_MOST_PAIRS = 10
_MOST_COMMANDS = 4
_STYLES = {"helps": "green", "hurts": "red", "unclear": "yellow"}


def outlook_lines(outlook: Outlook, max_cost: float | None = None) -> list[str]:
    sample = f", and {outlook.had_passed} that had passed" if outlook.had_passed else ""
    times = "once" if outlook.runs == 1 else f"{outlook.runs} times"
    tools = one_line(", ".join(outlook.live_tools), 400)
    memory = "Memory is read and written for real." if outlook.writes_memory else "Memory is not written."
    lines = [
        f"Trying {counted(outlook.episodes, 'episode')}{sample}, {times} {outlook.change} and {times} without:"
        f" {outlook.forks} forks.",
        _estimate(outlook) + ("" if max_cost is None else f" It stops at {money(max_cost, exact=True)}."),
        f"{f'These tools run live: {tools}.' if tools else 'The recordings call no tool.'} {memory}",
        *_what_runs(outlook),
    ]
    if outlook.forks_done or outlook.spent_usd:
        lines.append(
            f"Going on from a trial that did not end, with {counted(outlook.forks_done, 'fork')} done"
            f" and {money(outlook.spent_usd)} spent. --fresh starts anew."
        )
    return [*lines, *_left_out(outlook.left_out), *outlook.notes]


def _estimate(outlook: Outlook) -> str:
    if outlook.cost_usd is None:
        return "The estimated cost is unknown, since the recordings hold no priced request."
    about = "at least" if outlook.cost_partial else "about"
    sentence = (
        f"Estimated cost: {about} {money(outlook.cost_usd)}, if the forks run as long as their recordings."
    )
    if outlook.cost_from_start_usd is None:
        return sentence
    most = money(outlook.cost_from_start_usd)
    return f"{sentence} Where the code differs too early they start at attempt 1: {most} if all do."


def _what_runs(outlook: Outlook) -> Iterator[str]:
    whole = outlook.episodes + outlook.had_passed - outlook.alone
    if not whole:
        yield "Each episode's function runs alone. Only if that fails does its whole command run:"
    else:
        others = (
            f"{counted(outlook.alone, 'episode')} can run alone. For the others, each"
            if outlook.alone
            else "Each"
        )
        yield f"{others} fork runs the whole command, with its side effects, such as the files that it writes:"
    yield from (f"  {one_line(command, 400)}" for command in outlook.commands[:_MOST_COMMANDS])
    if len(outlook.commands) > _MOST_COMMANDS:
        yield f"  and {len(outlook.commands) - _MOST_COMMANDS} more"


def _left_out(left_out: Sequence[LeftOut]) -> Iterator[str]:
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for one in left_out:
        short = one.episode[:8]
        reason = one.reason.replace(f", which is episode {short}", "").replace(f"Episode {short}", "It")
        by_reason[reason.replace(f"episode {short}", "it")].append(short)
    for reason, ids in by_reason.items():
        yield f"Left out: {' '.join(ids)}. {one_line(reason, 400)}"


def trial_sections(result: TrialResult) -> list[Section]:
    arms = Table(
        ["", "passed", "attempts", "cost"],
        [_arm_row("changed", result.changed), _arm_row("unchanged", result.unchanged)],
        words=[""],
    )
    parts: list[Part] = [faint(result.change), *([arms] if result.episodes else [])]
    parts.append(Paragraph(conclusion_of(result), _STYLES[result.conclusion]))
    if result.stopped:
        advice = "The same command goes on from here, given room under --max-cost."
        parts.append(Paragraph(f"The trial stopped early: {result.stopped}. {advice}", "yellow"))
    if result.cost_usd is not None:
        bound = "at least " if result.cost_partial else ""
        parts.append(faint(f"The whole trial cost {bound}{money(result.cost_usd)}."))
    notes = [*result.notes, *_left_out(result.left_out)]
    return [Section("Trial", parts), *_forks(result), *closing(notes)]


def _arm_row(name: str, arm: ArmTotals) -> Row:
    passed = Cell(f"{arm.passed} of {arm.passed + arm.failed}")
    return [Cell(name), passed, amount(arm.attempts, tenths), amount(arm.cost_usd, money)]


def conclusion_of(result: TrialResult) -> str:
    if result.difference is None or result.interval is None:
        return "The result is unclear: no episode has a pass or fail both with the change and without."
    low, high = map(points, result.interval)
    size = f"{points(result.difference)} points ({low} to {high})"
    if result.conclusion != "unclear":
        sentence = f"The change {result.conclusion}: {size}."
    else:
        shown = "settle it" if abs(result.difference) >= 0.1 else "show a difference of 10 points"
        sentence = f"The result is unclear: {size}. About {result.episodes_needed:,} episodes would {shown}."
    return (
        sentence
        if not result.had_passed or not result.had_passed.episodes
        else f"{sentence} {_broken(result.had_passed)}"
    )


def _broken(sample: Effect) -> str:
    """An episode that passed once may fail on a mere rerun, so the control's failures stand beside the change's."""
    start = f"Of {counted(sample.episodes, 'episode')} that had passed"
    if not sample.worse:
        also = f" ({sample.changed.failed} failed as often without it)" if sample.changed.failed else ""
        return f"{start}, it broke none{also}."
    chance = "more than chance explains" if sample.conclusion == "hurts" else "which may be chance"
    mended = f" and {sample.better} did worse without it" if sample.better else ""
    return f"{start}, it broke {sample.worse}{mended}, {chance}."


def telling_pairs(result: TrialResult) -> list[Pair]:
    """Those in which the change made a difference come first, and of these the ones that it broke."""
    pairs = [*result.pairs, *(result.had_passed.pairs if result.had_passed else ())]
    return sorted(
        pairs, key=lambda pair: (pair.changed.passed == pair.unchanged.passed, bool(pair.changed.passed))
    )


def _forks(result: TrialResult) -> list[Section]:
    if not (pairs := telling_pairs(result)):
        return []
    rows = [
        [
            id_cell(pair.episode),
            _fork_cell(pair.unchanged),
            _fork_cell(pair.changed),
            from_trace(task_name(pair.task, pair.question), 60),
        ]
        for pair in pairs[:_MOST_PAIRS]
    ]
    headings = ["episode", "unchanged", "changed", "task"]
    more = [faint(f"--json lists all {len(pairs)} pairs.")] if len(pairs) > _MOST_PAIRS else []
    diff = Command(f"reflectrace diff {pairs[0].unchanged.id[:8]} {pairs[0].changed.id[:8]}")
    return [Section("Forks", [Table(headings, rows, words=headings), *more, diff])]


def _fork_cell(fork: Fork) -> Cell:
    sign, style = {True: ("✓", "green"), False: ("✗", "red"), None: ("?", "dim")}[fork.passed]
    return Cell(f"{sign} {fork.id[:8]}", "crashed" if fork.crash else "", style)

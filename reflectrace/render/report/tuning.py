"""What `tune` found, for people and as JSON."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from reflectrace.analysis.reporting.wording import whole
from reflectrace.analysis.stopping.learning import FEWEST_RUNS
from reflectrace.analysis.stopping.thresholds import ALLOWED_FOR_COUNTS
from reflectrace.analysis.stopping.tradeoff import Share, TradeOff
from reflectrace.analysis.stopping.tuning import Tuning
from reflectrace.core.values import Json
from reflectrace.render.marks import UNKNOWN
from reflectrace.render.text import literal, one_line
from reflectrace.text.phrases import counted, money

# The agents with the most to gain or lose are listed. The JSON has them all.
_MOST_AGENTS = 12


def tuning_view(tuning: Tuning) -> RenderableType:
    parts: list[RenderableType] = [Text(_history_line(tuning))]
    if tuning.default_rule.retries_saved or tuning.default_rule.recoveries_lost:
        parts += ["", _table("", list(_rules(tuning)), tuning.default_rule)]
    if len(tuning.by_agent) > 1:
        parts += ["", _table("Policy by agent", _agents(tuning), tuning.default_rule)]
    return Group(*parts, "", *map(literal, _notes(tuning)))


def tuning_json(tuning: Tuning, path: str | None) -> Json:
    history, policy = tuning.history, tuning.policy
    return {
        "path": path,
        "max_loss": policy.max_loss,
        "too_little_history": tuning.shortfall,
        "episodes": history.episodes,
        "recoveries": _whole(tuning.default_rule.recoveries_lost),
        "futile_retries": _whole(tuning.default_rule.retries_saved),
        "running": history.running,
        "without_results": history.without_results,
        "cut_short": sum(run.cut_short for run in history.runs),
        "policy": _trade_off_json(tuning.by_limit[policy.max_loss]) if tuning.by_limit else None,
        "default_rule": _trade_off_json(tuning.default_rule),
        "best_cap": {"attempts": tuning.cap, **_trade_off_json(tuning.capped)} if tuning.capped else None,
        "limits": [
            {"max_loss": limit, **_trade_off_json(result)} for limit, result in tuning.by_limit.items()
        ],
        "agents": [
            {"agent": name, "in_policy": name in policy.agents, **_trade_off_json(result)}
            for name, result in tuning.by_agent.items()
        ],
    }


def _trade_off_json(trade_off: TradeOff) -> dict[str, Json]:
    shares = {
        "retries_saved": trade_off.retries_saved,
        "tokens_saved": trade_off.tokens_saved,
        "cost_usd_saved": trade_off.cost_saved,
        "recoveries_lost": trade_off.recoveries_lost,
    }
    return {name: share and _share_json(share) for name, share in shares.items()}


def _share_json(share: Share) -> dict[str, Json]:
    return {
        "amount": share.part,
        "of": share.whole,
        "share": share.value,
        "low": share.low,
        "high": share.high,
    }


def _whole(share: Share | None) -> int:
    return round(share.whole) if share else 0


def _limit(share: float) -> str:
    return f"{share * 100:.3g}%"


def _history_line(tuning: Tuning) -> str:
    recoveries = _whole(tuning.default_rule.recoveries_lost)
    futile = _whole(tuning.default_rule.retries_saved)
    return (
        f"Of {counted(tuning.history.episodes, 'episode')}, {recoveries:,} recovered after failing."
        f" Those that never passed made {counted(futile, 'futile retry', 'futile retries')}."
    )


def _rules(tuning: Tuning) -> Iterator[tuple[Text, TradeOff]]:
    asked = tuning.policy.max_loss
    if tuning.by_limit:
        yield Text(f"Policy, limit {_limit(asked)}", "bold"), tuning.by_limit[asked]
    yield Text("Default rule"), tuning.default_rule
    if tuning.capped:
        yield Text(f"Best fixed cap ({tuning.cap})"), tuning.capped
    for limit, trade_off in tuning.by_limit.items():
        if limit != asked:
            yield Text(f"Policy, limit {_limit(limit)}", "dim"), trade_off


def _agents(tuning: Tuning) -> list[tuple[Text, TradeOff]]:
    largest = sorted(
        tuning.by_agent.items(),
        key=lambda item: -_whole(item[1].retries_saved) - _whole(item[1].recoveries_lost),
    )
    return [
        (
            literal(one_line(name or "(no name)", 40) + (" *" if name not in tuning.policy.agents else "")),
            trade_off,
        )
        for name, trade_off in largest[:_MOST_AGENTS]
    ]


def _table(title: str, rows: Sequence[tuple[Text, TradeOff]], known: TradeOff) -> Table:
    """Money is shown where it is known, and otherwise tokens."""
    spending = "Money saved" if known.cost_saved else "Tokens saved" if known.tokens_saved else None
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in (title, "Futile retries saved", *filter(None, [spending]), "Recoveries lost"):
        table.add_column(heading, overflow="fold")
    for name, result in rows:
        spent = [_spent(result.cost_saved, money) if known.cost_saved else _spent(result.tokens_saved, whole)]
        table.add_row(
            name, _share(result.retries_saved), *(spent if spending else []), _share(result.recoveries_lost)
        )
    return table


def _share(share: Share | None) -> Text:
    if share is None:
        return Text(f"{UNKNOWN:>6}")
    return Text.assemble(f"{share.value:6.1%}", (f" ({share.low * 100:.0f}–{share.high:.0%})", "dim"))


def _spent(share: Share | None, spelled: Callable[[float], str]) -> Text:
    if share is None:
        return Text(UNKNOWN)
    low, high = spelled(share.low * share.whole), spelled(share.high * share.whole)
    return Text.assemble(spelled(share.part), (f" ({low}–{high})", "dim"))


def _notes(tuning: Tuning) -> Iterator[str]:
    history, asked = tuning.history, tuning.policy.max_loss
    if tuning.shortfall:
        yield f"Too little history: {tuning.shortfall}. Until there is more, the default rule applies."
    else:
        yield "Policies are measured on tasks that they did not learn from. Ranges are 95% intervals."
        yield from _warnings(tuning, tuning.by_limit[asked])
    if len(tuning.by_agent) > 1 and not tuning.by_agent.keys() <= tuning.policy.agents.keys():
        yield f"* Keeps the default rule until it has {FEWEST_RUNS} episodes that tried again."
    if len(tuning.by_agent) > _MOST_AGENTS:
        yield f"--json lists all {len(tuning.by_agent):,} agents."
    if history.running:
        yield f"Left out: {counted(history.running, 'episode')} still running."
    if history.without_results:
        yield (
            f"Left out: {counted(history.without_results, 'episode')} with no pass or fail."
            " A critique that gives only a score needs pass_at=."
        )
    if cut := sum(run.cut_short for run in history.runs):
        yield (
            f"Stop advice ended {counted(cut, 'episode')}. The retries that it prevented are not in these"
            " figures, so let some episodes run to their cap."
        )


def _warnings(tuning: Tuning, policy: TradeOff) -> Iterator[str]:
    asked, lost = tuning.policy.max_loss, policy.recoveries_lost
    if lost and lost.value > asked:
        yield f"The policy lost more than {_limit(asked)} on those tasks: lower --max-loss, or record more episodes."
    over = [
        one_line(name or "(no name)", 40)
        for name, result in tuning.by_agent.items()
        if (own := result.recoveries_lost) and own.value > asked
    ]
    if over and len(tuning.by_agent) > 1:
        more = f" and {len(over) - _MOST_AGENTS:,} more" if len(over) > _MOST_AGENTS else ""
        yield (
            f"Over the limit on those tasks: {', '.join(over[:_MOST_AGENTS])}{more}. Holding it for one agent"
            f" takes about {ceil(ALLOWED_FOR_COUNTS / asked):,} recoveries of its own."
        )
    saved, capped = policy.retries_saved, tuning.capped and tuning.capped.retries_saved
    if tuning.cap and saved and capped and capped.part > saved.part:
        yield f"On this history, a plain cap of {counted(tuning.cap, 'attempt')} saves more than the policy."

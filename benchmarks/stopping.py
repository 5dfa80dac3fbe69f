"""What stop advice saves and loses on plain episode logs, by source, beside fixed caps and repeat rules.

python benchmarks/stopping.py LOG.jsonl... [--max-loss 0.05] [--splits 20]
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

from reflectrace.analysis.episode import analyse
from reflectrace.analysis.stopping.features import results_of
from reflectrace.analysis.stopping.history import Run, read_history, run_of, split_by_task
from reflectrace.analysis.stopping.learning import learn
from reflectrace.analysis.stopping.tradeoff import Share, Stop, TradeOff, policy_stop, trade_off
from reflectrace.analysis.stopping.tuning import check_limit, held_out_stops, shortfall_of
from reflectrace.core.errors import ReflectraceError
from reflectrace.importers.json_file import read_entries
from reflectrace.importers.plain_log import NotAnEpisodeError, episode_steps, fingerprint
from reflectrace.model import Episode
from reflectrace.render.text import one_line
from reflectrace.text.similarity import same_text

CAPS = (3, 5, 7)


def read_episodes(paths: Sequence[Path]) -> Iterator[Episode]:
    for path in paths:
        with path.open("rb") as file:
            for entry in read_entries(file):
                try:
                    if entry.problem:
                        raise NotAnEpisodeError(entry.problem)
                    name = fingerprint(entry.value)
                    yield analyse(name, episode_steps(entry.value, name, 0))
                except NotAnEpisodeError as error:
                    raise ReflectraceError(f"{path}, line {entry.line}: {error}.") from None


def same_output_stop(episode: Episode, times: int) -> int | None:
    results = results_of(episode.attempts)
    outputs = [one.output for one, result in zip(episode.attempts, results, strict=True) if result is False]
    for end in range(times, len(outputs) + 1):
        if all(same_text(output, outputs[end - 1]) for output in outputs[end - times : end]):
            return end
    return None


def simple_rules(episodes: Sequence[Episode]) -> dict[str, list[Stop]]:
    pairs = [(episode, run) for episode in episodes if (run := run_of(episode))]
    return {
        **{f"Cap at {cap} attempts": [(run, cap) for _, run in pairs] for cap in CAPS},
        "Output equals the one before": [(run, same_output_stop(episode, 2)) for episode, run in pairs],
        "Same output three times running": [(run, same_output_stop(episode, 3)) for episode, run in pairs],
        "Default rule": [(run, run.default_stop) for _, run in pairs],
    }


def percent(share: Share | None) -> str:
    return "–" if share is None else f"{share.value:.1%}"


def print_by_source(rules: dict[str, list[Stop]], runs: Sequence[Run]) -> None:
    sources = sorted({run.agent for run in runs}, key=lambda name: name or "")

    def columns(stops: list[Stop]) -> list[TradeOff]:
        return [trade_off(stops), *(trade_off(s for s in stops if s[0].agent == name) for name in sources)]

    def whole(share: Share | None) -> str:
        return f"{share.whole if share else 0:,.0f}"

    totals = columns([(run, None) for run in runs])
    rows = [
        ["Saved / lost", "All", *(one_line(name or "(no agent)", 30) for name in sources)],
        [
            "Futile retries / recoveries",
            *(f"{whole(t.retries_saved)} / {whole(t.recoveries_lost)}" for t in totals),
        ],
    ]
    for name, stops in rules.items():
        rows.append(
            [name, *(f"{percent(t.retries_saved)} / {percent(t.recoveries_lost)}" for t in columns(stops))]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")


def print_spread(name: str, trials: Sequence[TradeOff], max_loss: float, min_saved: float) -> None:
    pairs = [
        (t.retries_saved.value, t.recoveries_lost.value)
        for t in trials
        if t.retries_saved and t.recoveries_lost
    ]
    if len(pairs) < 2:
        return
    saved, lost = zip(*pairs, strict=True)
    print(
        f"{name}: saved {fmean(saved):.1%} (sd {stdev(saved):.1%}), lost {fmean(lost):.1%} (sd {stdev(lost):.1%});"
        f" within the limit in {sum(share <= max_loss for share in lost)} of {len(pairs)},"
        f" with {min_saved:.0%} saved as well in {sum(s >= min_saved and x <= max_loss for s, x in pairs)}"
    )


def print_splits(runs: Sequence[Run], splits: int, max_loss: float, min_saved: float) -> None:
    """The runs are the same in every split, so these spreads show the luck of the split, not of the tasks."""
    tenths, halves, without_feedback = [], [], []
    for seed in map(str, range(splits)):
        stops: list[Stop] = []
        blind: list[Stop] = []
        for rest, held in split_by_task(runs, 10, seed):
            policy = learn(rest).policy(max_loss)
            stops += [(run, policy_stop(policy, run)) for run in held]
            blind += [(run, policy_stop(policy, _without_feedback(run))) for run in held]
        tenths.append(trade_off(stops))
        without_feedback.append(trade_off(blind))
        for rest, held in split_by_task(runs, 2, seed):
            policy = learn(rest).policy(max_loss)
            halves.append(trade_off((run, policy_stop(policy, run)) for run in held))
    print_spread("Learned from 9/10 of the tasks", tenths, max_loss, min_saved)
    print_spread("The same, with no feedback at run time", without_feedback, max_loss, min_saved)
    print_spread("Learned from half, measured on the other", halves, max_loss, min_saved)


def _without_feedback(run: Run) -> Run:
    return replace(run, features=tuple(one._replace(repeated_feedback=None) for one in run.features))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--max-loss", type=float, default=0.05, help="the policy's limit (default 0.05)")
    parser.add_argument(
        "--splits", type=int, default=0, help="also measure on this many random splits by task"
    )
    parser.add_argument(
        "--min-saved", type=float, default=0.5, help="the saving that splits count (default 0.5)"
    )
    options = parser.parse_args()
    try:
        check_limit(options.max_loss)
        episodes = list(read_episodes(options.files))
    except (OSError, ReflectraceError) as error:
        parser.exit(2, f"{error}\n")

    runs = read_history(episodes).runs
    rules = simple_rules(episodes)
    shortfall = shortfall_of(runs, options.max_loss)
    if not shortfall:
        rules["Policy, on unseen tasks"] = held_out_stops(runs, [options.max_loss])[options.max_loss]
    print_by_source(rules, runs)
    print()
    if shortfall:
        print(f"Too little history for a policy: {shortfall}.")
    else:
        print_splits(runs, options.splits, options.max_loss, options.min_saved)


if __name__ == "__main__":
    main()

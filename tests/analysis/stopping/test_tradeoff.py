from dataclasses import replace

import pytest

from reflectrace.analysis.stopping.history import run_of
from reflectrace.analysis.stopping.tradeoff import best_cap, trade_off
from reflectrace.model import Usage
from tests.analysis.stopping.loops import episode_of, failing


def run(failures, *, recovered=False, task="t"):
    attempts = failing([None] * failures) + [{"passed": True}] * recovered
    return run_of(episode_of({"task": task, "attempts": attempts}))


def test_saved_counts_futile_retries_and_lost_counts_recoveries():
    priced = replace(run(4), usage=tuple(Usage(10 * n, 0, cost_usd=n) for n in (1, 2, 3, 4)))
    result = trade_off(
        [(priced, 2), (run(3), None), (run(2, recovered=True), 2), (run(2, recovered=True), 3)]
    )
    assert (result.retries_saved.part, result.retries_saved.whole) == (2, 5)
    assert (result.cost_saved.part, result.cost_saved.whole) == (7, 9)
    assert (result.tokens_saved.part, result.tokens_saved.whole) == (70, 90)
    assert result.recoveries_lost.value == 0.5


def test_unknown_is_not_zero():
    result = trade_off([(run(3), 1)])
    assert (result.cost_saved, result.tokens_saved, result.recoveries_lost) == (None, None, None)


def test_no_loss_in_few_recoveries_has_a_wide_interval():
    lost = trade_off((run(1, recovered=True, task=str(n)), None) for n in range(20)).recoveries_lost
    assert (lost.low, lost.high) == pytest.approx((0, 0.161), abs=0.001)


def test_running_the_same_tasks_again_does_not_narrow_the_interval():
    stops = [(run(1, recovered=True, task=str(n)), 1 if n < 4 else None) for n in range(40)]
    once, tenfold = trade_off(stops).recoveries_lost, trade_off(stops * 10).recoveries_lost
    assert (tenfold.low, tenfold.high) == pytest.approx((once.low, once.high))


@pytest.mark.parametrize(("limit", "cap"), [(0.05, 7), (0.1, 4), (0.2, 2)])
def test_the_best_cap_is_the_lowest_within_the_limit(limit, cap):
    runs = [run(failures, recovered=True) for failures in [6, 3, *[1] * 8]]
    assert best_cap([*runs, run(9)], limit) == cap

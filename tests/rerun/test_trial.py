from itertools import product

import pytest
from scipy.stats import binom, fisher_exact

import reflectrace as rt
from reflectrace.rerun.trial import ERROR_RATE, FEWEST_RUNS, Arm, compared


def trial(passed, runs, other, other_runs):
    return compared(Arm((), passed, runs - passed), Arm((), other, other_runs - other), None)


def concludes(*counts):
    low, high = trial(*counts).interval
    return low > 0 or high < 0


@pytest.mark.parametrize("sizes", [*((runs, runs) for runs in (*range(1, 13), 20, 30)), (2, 9), (10, 4)])
def test_a_change_that_does_nothing_is_rarely_said_to_do_something(sizes):
    """Every possible result of the two arms, weighed by its chance at each true pass rate."""
    runs, other_runs = sizes
    wrong = [
        (passed, other)
        for passed, other in product(range(runs + 1), range(other_runs + 1))
        if concludes(passed, runs, other, other_runs)
    ]
    for percent in range(2, 100, 4):
        first, second = (binom.pmf(range(size + 1), size, percent / 100) for size in sizes)
        assert sum(first[passed] * second[other] for passed, other in wrong) <= ERROR_RATE


def test_the_fewest_runs_that_can_show_a_difference():
    assert [runs for runs in range(1, 6) if concludes(runs, runs, 0, runs)] == [FEWEST_RUNS, 5]
    assert trial(2, 2, 0, 2).p_value == pytest.approx(1 / 3)


def test_arms_of_one_size_get_scipys_p_value():
    for passed, other in product(range(8), repeat=2):
        expected = fisher_exact([[passed, 7 - passed], [other, 7 - other]]).pvalue
        assert trial(passed, 7, other, 7).p_value == pytest.approx(expected)


def test_a_last_verdict_that_cannot_be_read_is_no_failure(record):
    write, judge = rt.generate(str), rt.critique(lambda draft: False if draft == "bad" else {"answer": draft})
    solve = rt.episode(lambda: [judge(write("bad")), judge(write("bad"))])
    result = rt.fork(record(solve)[1], "2:generate", output="other").trial(solve, runs=1)
    assert (result.changed.rate, result.unchanged.rate, result.interval) == (None, 0, None)

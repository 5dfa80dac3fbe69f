"""Our intervals against scipy's, and their coverage where scipy has no twin."""

import numpy as np
import pytest
from scipy import stats

from reflectrace.analysis import intervals
from reflectrace.analysis.intervals import Sums
from reflectrace.analysis.reporting import wording
from reflectrace.analysis.reporting.curves import pass_curve, slope_per_100
from reflectrace.analysis.reporting.tallies import Tally, Trend


def sums(x, y=None):
    x = np.asarray(x, float)
    y = np.ones_like(x) if y is None else np.asarray(y, float)
    return Sums(len(x), *map(float, (x.sum(), y.sum(), x @ x, x @ y, y @ y)))


def ends(estimate):
    return estimate.low, estimate.high


def coverage(truth, draw, times=600):
    return np.mean([low <= truth <= high for low, high in (ends(draw()) for _ in range(times))])


@pytest.fixture
def random():
    return np.random.default_rng(7)


def test_students_t():
    for freedom in (*range(1, 40), 200, 10**6):
        assert intervals.t_95(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-4)


@pytest.mark.parametrize(("count", "size"), [(0, 1), (0, 12), (3, 12), (12, 12), (499, 1000)])
def test_a_rate_has_wilsons_interval(count, size):
    expected = stats.binomtest(count, size).proportion_ci(method="wilson")
    assert ends(intervals.rate(count, size)) == pytest.approx(expected)
    assert ends(intervals.clustered_rate(sums([1] * count + [0] * (size - count)))) == pytest.approx(expected)


@pytest.mark.parametrize("size", [2, 7, 300])
def test_a_mean_has_students_interval(size, random):
    values = random.normal(5, 2, size)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert ends(intervals.mean(sums(values))) == pytest.approx(expected, rel=1e-4)


def test_nothing_has_no_figure_and_one_value_no_interval():
    for estimator in (intervals.mean, intervals.ratio, intervals.clustered_rate, intervals.paired_rates):
        assert estimator(Sums()) is None
    assert intervals.mean(sums([3])) == intervals.Estimate(3, None, None, 1)


def test_a_ratio_agrees_with_the_bootstrap(random):
    costs, passes = random.gamma(2, 0.01, 400), random.random(400) < 0.3
    expected = stats.bootstrap(
        (costs, passes),
        lambda x, y, axis: x.sum(axis) / y.sum(axis),
        paired=True,
        n_resamples=2000,
        rng=random,
    )
    assert ends(intervals.ratio(sums(costs, passes))) == pytest.approx(expected.confidence_interval, rel=0.03)


def test_trials_of_one_episode_count_for_less(random):
    def draw():
        return intervals.clustered_rate(sums(random.binomial(8, random.beta(0.6, 1.4, 40)), [8] * 40))

    assert 0.92 < coverage(0.3, draw) < 0.98


@pytest.mark.parametrize(("tasks", "runs"), [(12, 1), (50, 1), (6, 20), (40, 3)])
def test_paired_rates_cover_the_truth(tasks, runs, random):
    def draw():
        ease = random.uniform(0, 0.8, tasks)
        differences = random.binomial(runs, ease + random.uniform(0, 0.2, tasks)) - random.binomial(
            runs, ease
        )
        return intervals.paired_rates(sums(differences / runs), runs)

    assert 0.93 < coverage(0.1, draw) < 1


@pytest.mark.parametrize(("gained", "lost"), [(0, 0), (4, 0), (7, 0), (10, 4), (15, 3), (2, 14)])
def test_a_clear_difference_is_one_that_the_exact_test_finds(gained, lost):
    found = intervals.paired_rates(sums([1] * gained + [-1] * lost + [0] * (60 - gained - lost)))
    significant = bool(gained + lost) and stats.binomtest(gained, gained + lost).pvalue < 0.05
    assert found.sign == significant * np.sign(gained - lost)
    assert found.low < found.high


def censored(random, size):
    passes_at, caps = random.geometric(0.25, size), random.choice([2, 3, 6], size)
    tally = Tally(attempts=[(1, {"chance": Sums(1)})] * 6)
    tally.passed_at.update(passes_at[passes_at <= caps].tolist())
    tally.unpassed_at.update(caps[passes_at > caps].tolist())
    return tally, stats.CensoredData(passes_at[passes_at <= caps], right=caps[passes_at > caps])


def test_the_pass_curve_is_kaplan_and_meiers(random):
    tally, data = censored(random, 200)
    expected = stats.ecdf(data).cdf.evaluate(range(1, 7))
    assert [one.value for one in pass_curve(tally)] == pytest.approx(expected)
    assert coverage(1 - 0.75**5, lambda: list(pass_curve(censored(random, 120)[0]))[4], 300) > 0.93


def trend(passes):
    return Trend(len(passes), float(sum(passes)), float(np.arange(1, len(passes) + 1) @ passes))


def test_the_trend_is_least_squares(random):
    passes = random.random(150) < np.linspace(0.2, 0.8, 150)
    line = stats.linregress(np.arange(150), passes.astype(float))
    reach = stats.t.ppf(0.975, 148) * line.stderr
    assert ends(slope_per_100([trend(passes)])) == pytest.approx(
        (100 * (line.slope - reach), 100 * (line.slope + reach))
    )


def test_a_better_variant_is_no_trend_and_a_few_episodes_have_none():
    assert slope_per_100([trend([0, 1, 0] * 20), trend([1, 0, 1] * 20)]).value == pytest.approx(0)
    assert slope_per_100([trend([0, 1, 1] * 3)] * 10) is None
    assert slope_per_100([trend([1] * 50)]) is None


def test_only_none_and_all_are_spelled_so():
    shares = (0, 0.0001, 0.004, 0.5, 0.996, 0.9999, 1)
    assert list(map(wording.percent, shares)) == ["0%", "<0.1%", "0.4%", "50%", "99.6%", ">99.9%", "100%"]

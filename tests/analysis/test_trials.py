"""The statistics of a trial across episodes."""

import random
from fractions import Fraction

import pytest

from reflectrace.analysis.trials import Fork, Pair, concluded, effect_of


def pair(episode, changed, unchanged):
    def fork(passed):
        return Fork(id="f", passed=passed, judged_by="critic", attempts=2, cost_usd=0.5)

    return Pair(episode=str(episode), task=None, at="s", changed=fork(changed), unchanged=fork(unchanged))


def share_called(conclusion, episodes, runs, chances, trials=1000):
    """`chances` draws an episode's chance of a pass with the change, and without."""
    draw, called = random.Random(episodes * runs), 0
    for _ in range(trials):
        differences = [
            Fraction(sum((draw.random() < new) - (draw.random() < old) for _ in range(runs)), runs)
            for new, old in (chances(draw) for _ in range(episodes))
        ]
        called += concluded(differences, runs)[0] == conclusion
    return called / trials


NO_EFFECT = {
    "a coin": lambda draw: (0.5, 0.5),
    "episodes that differ": lambda draw: (draw.betavariate(0.5, 1),) * 2,
    "helps some as much as it hurts others": lambda draw: draw.choice([(0.95, 0.05), (0.05, 0.95)]),
}


@pytest.mark.parametrize("episodes", [5, 10, 40])
@pytest.mark.parametrize(
    ("runs", "chances"), [*zip((1, 2, 4), NO_EFFECT.values(), strict=True)], ids=list(NO_EFFECT)
)
def test_a_change_with_no_effect_is_called_helps_at_most_5_percent_of_the_time(episodes, runs, chances):
    assert share_called("helps", episodes, runs, chances) <= 0.05


def test_a_real_effect_is_found_at_about_the_size_that_unclear_advises():
    effect = effect_of([pair(n, n < 5, n in (4, 5)) for n in range(10)])
    assert (effect.conclusion, effect.difference, effect.better, effect.worse) == ("unclear", 0.3, 4, 1)
    assert effect.interval[0] <= 0
    assert 0.7 < share_called("helps", effect.episodes_needed, 1, lambda draw: (0.5, 0.2), 200) < 0.95


def test_five_episodes_can_settle_it_and_many_runs_of_four_cannot():
    assert effect_of([pair(n, True, False) for n in range(5)]).conclusion == "helps"
    assert effect_of([pair(n, False, True) for n in range(5)]).conclusion == "hurts"
    four = effect_of([pair(n % 4, True, False) for n in range(80)])
    assert (four.conclusion, four.episodes, four.changed.passed, four.episodes_needed) == (
        "unclear",
        4,
        80,
        5,
    )


def test_a_pair_with_an_unjudged_fork_is_in_neither_arm():
    effect = effect_of([pair(1, True, None), pair(2, None, False), pair(3, True, False)])
    assert (effect.episodes, effect.changed.passed, effect.unchanged.failed, len(effect.pairs)) == (
        1,
        1,
        1,
        3,
    )
    assert (effect_of([]).conclusion, effect_of([]).difference) == ("unclear", None)

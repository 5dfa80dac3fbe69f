from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflectrace.analysis.stopping.features import Features
from reflectrace.analysis.stopping.history import read_history, run_of, split_by_task
from reflectrace.analysis.stopping.learning import learn
from reflectrace.analysis.stopping.policy import chance_of
from reflectrace.analysis.stopping.regression import SPREADS, Cell, Group, fit
from reflectrace.analysis.stopping.tradeoff import policy_stop, trade_off
from reflectrace.analysis.stopping.tuning import tune
from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from tests.analysis.stopping.loops import episode_of, fading, failing, first_stop, scored, simulated, steady


def history_of(records):
    return read_history(map(episode_of, records))


def measured(policy, runs):
    result = trade_off((run, policy_stop(policy, run)) for run in runs)
    return result.retries_saved.value, result.recoveries_lost.value


def advised(episode):
    flagged = (replace(one, attributes={**one.attributes, attr.ADVISED_STOP: True}) for one in episode.steps)
    return replace(episode, steps=tuple(flagged))


@pytest.fixture(scope="module")
def history():
    return history_of(simulated(500, fading))


@pytest.fixture(scope="module")
def policy(history):
    return learn(history.runs).policy(0.05)


def test_the_fit_is_the_optimum():
    cells = [
        [Cell((1.0, 0.0), 40, 12), Cell((1.0, 1.0), 30, 2)],
        [Cell((1.0, 0.0), 9000, 0), Cell((1.0, 2.0), 5, 5)],
        [Cell((1.0, 0.5), 3, 3)],
    ]
    a, b, c = map(Group, cells)
    root = Group(members={"x": Group(members={"a": a, "b": b}), "y": Group(members={"c": c})})
    fit(root, 2)

    def check(group, parent, level, i):
        """The pull of the data and of the members on a weight equals that of its parent."""
        held = (group.weights[i] - parent[i]) / (SPREADS[level][i] if i else group.base_spread) ** 2
        data = sum((x.passes - x.tries * chance_of(group.weights, x.terms)) * x.terms[i] for x in group.cells)
        members = sum(check(member, group.weights, level + 1, i) for member in group.members.values())
        assert data + members == pytest.approx(held, abs=0.01)
        return held

    for i in (0, 1):
        check(root, (0, 0), 0, i)


def bump(failures, repeating):
    """A shape that the model cannot draw."""
    return {1: 0.5, 6: 0.2}.get(failures, 0)


@pytest.mark.parametrize(("chance", "cap"), [(fading, 8), (bump, 12)])
def test_the_limit_usually_holds_on_new_tasks(chance, cap):
    runs = history_of(simulated(1200, chance, cap=cap, seed=1)).runs
    results = [measured(learn(held).policy(0.05), rest) for rest, held in split_by_task(runs, 5, "seed")]
    assert sum(lost <= 0.05 and saved > 0.4 for saved, lost in results) >= 4


def test_a_policy_stops_where_recoveries_end():
    runs = history_of(simulated(200, lambda failures, _: 0.5 * (failures == 3), cap=10)).runs
    assert first_stop(failing("abcdefgh"), policy=learn(runs).policy(0.05)) == 4


def test_a_looser_limit_never_stops_later(history):
    learned = learn(history.runs)
    thresholds = [learned.policy(limit).stop_below for limit in (0.01, 0.02, 0.05, 0.1, 0.3, 0.9)]
    assert thresholds == sorted(thresholds)
    assert thresholds[0] < thresholds[-1]


def test_an_agent_that_recovers_late_is_left_to_go_on(history):
    runs = [*history.runs, *history_of(simulated(60, steady, agent="explorer")).runs]
    policy = learn(runs).policy(0.05)
    assert first_stop(failing("a" * 7), policy=policy, agent="explorer") is None
    assert first_stop(failing("a" * 7), policy=policy) <= 3


def test_an_agent_with_the_history_for_it_keeps_the_limit_by_itself():
    slow, unseen = (history_of(simulated(250, lambda *_: 0.03, agent="slow", seed=n)).runs for n in (0, 1))
    policy = learn([*slow, *history_of(simulated(600, lambda *_: 0.7)).runs]).policy(0.05)
    assert measured(policy, unseen)[1] <= 0.05
    pooled = {name: replace(agent, stop_below=None) for name, agent in policy.agents.items()}
    assert measured(replace(policy, agents=pooled), unseen)[1] > 0.2


def test_variants_that_differ_widely_are_not_drawn_together():
    records = [
        record
        for at, chance in enumerate([0.5, 0, 0.5, 0, 0.5, 0])
        for record in simulated(20, lambda *_, chance=chance: chance, variant=f"v{at}", cap=3)
    ]
    agent = learn(history_of(records).runs).agents["coder"]
    assert agent.chance("v1", Features(1, 0, None)) < 0.03


def test_a_variant_with_little_history_borrows_from_its_agent(history):
    few = history_of(simulated(2, lambda *_: 0, variant="v2", cap=2)).runs
    agent = learn([*history.runs, *few]).agents["coder"]
    assert 0.5 < agent.chance("v2", Features(1, 0, None)) / agent.chance("v1", Features(1, 0, None)) < 1


def test_an_agent_with_little_history_is_not_in_the_policy(history):
    few = history_of(simulated(9, fading, agent="new")).runs
    assert list(learn([*history.runs, *few]).agents) == ["coder"]


def test_learning_from_advised_loops_does_not_ratchet_up_the_loss(policy):
    unseen = history_of(simulated(800, fading, seed=1)).runs
    for generation in range(2, 5):
        episodes = []
        for record in simulated(300, fading, seed=generation):
            stop = policy_stop(policy, run_of(episode_of(record)))
            episode = episode_of({**record, "attempts": record["attempts"][:stop]})
            episodes.append(advised(episode) if stop else episode)
        policy = learn(read_history(episodes).runs).policy(0.05)
        assert measured(policy, unseen)[1] <= 0.06


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "b", "c", None]), st.sampled_from(["x", "KeyError: 3", None])),
        min_size=1,
    ),
    st.sampled_from(["coder", "stranger"]),
    st.sampled_from([0.0, 0.002, 0.03]),
)
def test_what_is_measured_is_what_is_advised(policy, pairs, agent, stop_below):
    policy = replace(policy, stop_below=stop_below)
    attempts = [{"output": output, "feedback": feedback, "passed": False} for output, feedback in pairs]
    run = run_of(episode_of({"agent": agent, "variant": "v1", "attempts": attempts}))
    assert policy_stop(policy, run) == first_stop(attempts, policy=policy, agent=agent)


def test_what_enters_the_history():
    recovery = episode_of({"attempts": [*failing("a"), {}, *failing("b"), {"passed": True}, *failing("c")]})
    graded = episode_of({"attempts": [{"correct": False}, {"correct": True}]})
    unreviewed_end = episode_of({"attempts": [*failing("ab"), {"correct": True}]})
    history = read_history(
        [
            recovery,
            graded,
            replace(unreviewed_end, status="error"),
            advised(episode_of({"attempts": failing("ab"), "max_attempts": 3})),
            advised(episode_of({"attempts": failing("abc"), "max_attempts": 3})),
            replace(recovery, status="running"),
            episode_of({"attempts": scored(1, 2)}),
            episode_of({"attempts": [{"passed": True}]}),
        ]
    )
    assert (history.episodes, history.running, history.without_results) == (8, 1, 1)
    assert [(len(run.features), run.recovered, run.cut_short) for run in history.runs] == [
        (2, True, False),
        (1, True, False),
        (2, False, False),
        (2, False, True),
        (3, False, False),
    ]


def test_a_task_is_never_on_both_sides_of_a_split():
    runs = history_of([*simulated(20, fading), *simulated(20, fading, variant="v2")]).runs
    folds = split_by_task(runs, 5, "seed")
    assert [(len(rest), len(held)) for rest, held in folds] == [(32, 8)] * 5
    assert all(not {run.task for run in rest} & {run.task for run in held} for rest, held in folds)


def test_tuning_does_not_depend_on_the_order_of_episodes(history):
    forward, backward = tune(history, 0.05), tune(replace(history, runs=history.runs[::-1]), 0.05)
    assert (forward.policy, forward.by_limit) == (backward.policy, backward.by_limit)


@pytest.mark.parametrize(
    ("records", "complaint"),
    [
        ([], "no agent has 10 episodes"),
        (simulated(15, fading), "a limit of 5% needs 20 episodes that passed after failing"),
        (
            [{**one, "task": "only"} for one in simulated(40, steady)],
            "10 different tasks, and the history has 1",
        ),
    ],
)
def test_too_little_history_gives_the_default_rule(records, complaint):
    tuning = tune(history_of(records), 0.05)
    assert complaint in tuning.shortfall
    assert not tuning.policy.agents


@pytest.mark.parametrize("limit", [0, 1, 5, -0.1, float("nan")])
def test_a_limit_must_be_a_share(history, limit):
    with pytest.raises(ReflectraceError, match="above 0 and below 1"):
        tune(history, limit)

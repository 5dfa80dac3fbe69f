import pytest
from scipy import stats

import reflectrace as rt
from tests.analysis.reporting.recorded import attempts, import_log, logged, paid


def compare(a="base", b="new"):
    with rt.open_store() as store:
        return store.compare(a, b)


def runs(variant, patterns, **about):
    return [logged(one, variant=variant, task=f"t{at}", **about) for at, one in enumerate(patterns)]


def test_tasks_are_paired(cli, tmp_path):
    base, new = ["FFF"] * 12 + ["P", "FP", "P"], ["FP"] * 12 + ["P", "FFF"]
    import_log(cli, tmp_path, runs("base", base) + runs("new", new))
    found = compare()
    assert (found.tasks, found.gained, found.lost, found.pass_rate.difference.sign) == (14, 12, 1, 1)
    assert (found.pass_rate.a, found.pass_rate.b) == (2 / 14, 13 / 14)
    expected = stats.ttest_rel(list(map(len, new)), list(map(len, base[:14]))).confidence_interval()
    assert (found.attempts.difference.low, found.attempts.difference.high) == pytest.approx(
        expected, rel=1e-4
    )
    assert (found.cost_usd, found.duration_s, found.score, found.shared_cap) == (None,) * 4
    assert 'Left out: 1 task that only "base" finished.' in found.notes
    lost = found.flipped[-1]
    with rt.open_store() as store:
        assert (lost.task, store.episode(lost.b_episode).results) == ("t13", (False,) * 3)
    assert compare("new", "base").pass_rate.difference.high == pytest.approx(-found.pass_rate.difference.low)
    assert "Lost by B: 1 task" in cli("compare", "base", "new").out


def test_a_task_counts_once_however_often_it_ran():
    for _ in range(9):
        paid("P", variant="new", task="easy")
    for variant, task, pattern in [("base", "easy", "P"), ("base", "hard", "F"), ("new", "hard", "F")]:
        paid(pattern, variant=variant, task=task)
    found = compare()
    assert (found.pass_rate.a, found.pass_rate.b, found.pass_rate.difference.n) == (0.5, 0.5, 2)
    assert found.cost_usd.difference.value == pytest.approx(0)
    assert "no clear difference" in found.summary[0]


def test_a_higher_cap_is_not_taken_for_better_reflection(cli, tmp_path):
    import_log(
        cli, tmp_path, runs("base", ["FF"] * 9, max_attempts=2) + runs("new", ["FFP"] * 9, max_attempts=3)
    )
    found = compare()
    assert (found.pass_rate.b, found.shared_cap, found.pass_rate_within_cap.b) == (1, 2, 0)


def test_tasks_of_different_agents_stay_apart_unless_the_variants_share_none(cli, tmp_path):
    episodes = runs("base", "P", agent="x") + runs("new", "P", agent="x") + runs("new", "F", agent="y")
    import_log(cli, tmp_path, episodes + runs("third", "F", agent="z"))
    assert compare().pass_rate.b == 1
    assert compare("base", "third").lost == 1


def test_scores_only(cli, tmp_path):
    scores = {"base": [1, 2, 3], "new": [3, 4.5, 5]}
    episodes = [
        {"variant": variant, "task": str(at), "attempts": [{"score": score}]}
        for variant, each in scores.items()
        for at, score in enumerate(each)
    ]
    import_log(cli, tmp_path, episodes)
    found = compare()
    assert (found.pass_rate, found.score.difference.sign) == (None, 1)
    assert "is higher" in found.summary[0]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["base", "base"], "two different"),
        (["base", "nwe"], 'The commonest are "base", "new"'),
        (["base", "new"], "no task in common"),
        (["base", "new", "--variant", "new"], "drop it"),
    ],
)
def test_what_cannot_be_compared(cli, arguments, said):
    paid("P", variant="base", task="one")
    paid("P", variant="new", task="another")
    ran = cli("compare", *arguments)
    assert ran.code == 2
    assert said in ran.err


@pytest.mark.parametrize(
    ("option", "kept", "broken"),
    [
        ("--max-stuck", "50%", "0.49"),
        ("--min-pass-rate", "0.5", "51%"),
        ("--max-cost", "0.032", "0.031"),
        ("--max-reflection-share", "0.375", "0.37"),
        ("--max-p95", "600", "0"),
    ],
)
def test_a_broken_limit_is_named_with_its_episodes(cli, option, kept, broken):
    paid("P")
    stuck = paid("FFF")
    assert cli("check", option, kept).code == 0
    ran = cli("check", option, broken)
    assert ran.code == 1
    assert f"FAILED {option}" in ran.out
    assert stuck[:8] in ran.out


def test_findings_can_be_forbidden(cli):
    with rt.episode() as episode:
        attempts("P")
        rt.outcome(correct=False)
    ran = cli("check", "--forbid", "tool_loop,false_approval", "--json")
    assert (ran.code, ran.json["passed"]) == (1, False)
    assert [[case["id"] for case in one["episodes"]] for one in ran.json["checks"]] == [[], [episode.id]]


def test_what_cannot_be_measured_is_no_pass(cli, tmp_path):
    import_log(cli, tmp_path, [logged("??")])
    for option in ("--min-pass-rate", "--max-cost", "--max-reflection-share", "--max-p95"):
        ran = cli("check", option, "1", "--max-stuck", "1")
        assert ran.code == 2
        assert f"cannot measure {option}" in ran.out


def test_a_partial_cost_can_break_a_limit_but_not_keep_one(cli):
    paid("P", priced=False)
    assert [cli("check", "--max-cost", limit).code for limit in ("0.001", "5")] == [1, 2]


def test_an_empty_selection_is_an_error(cli):
    with rt.episode():
        attempts("F")
        assert "still running" in cli("check", "--max-stuck", "1").err
    ran = cli("check", "--max-stuck", "1", "--agent", "nobody")
    assert ran.code == 2
    assert "No episode matches" in ran.err


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--max-stuck", "10"],
        ["--max-stuck", "nan"],
        ["--max-cost", "5%"],
        ["--max-p95", "inf"],
        ["--forbid", "x"],
    ],
)
def test_bad_limits(cli, options):
    paid("P")
    ran = cli("check", *options)
    assert (ran.code, ran.out) == (2, "")

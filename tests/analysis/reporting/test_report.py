import json
from collections import Counter
from dataclasses import asdict, fields

import numpy as np
import pytest

import reflectrace as rt
from reflectrace.analysis.reporting.facts import Facts
from reflectrace.core import attributes as attr
from reflectrace.store.duckdb import schema
from tests.analysis.reporting.recorded import attempts, import_log, logged, paid, taught
from tests.support.loops import judge, write
from tests.support.paths import SHARED

CORPUS = SHARED / "corpus"


def report(**options):
    with rt.open_store() as store:
        return store.report(**options)


def curve(found, name="pass_rate"):
    return [(one := getattr(attempt, name)) and one.value for attempt in found.by_attempt]


def test_every_fact_has_a_column():
    assert {field.name for field in fields(Facts)} == schema.FACTS.keys()


def test_gains_and_costs(cli):
    for pattern in ("P", "FP", "FFP", "FFF"):
        paid(pattern)
    found = report()
    assert (found.episodes, found.passed_by_attempt) == (4, [1, 2, 3])
    assert found.verdicts == {"first_try": 1, "converged": 2, "churning": 1}
    assert found.summary[0] == (
        "Reflection lifts the pass rate from 25% to 75% for 2.2 times the attempts and 2.4 times the cost."
    )
    assert curve(found, "pass_chance") == pytest.approx([1 / 4, 1 / 3, 1 / 2])
    # A reflection is paid for by the attempt that it prepares.
    assert curve(found, "cost_usd") == pytest.approx([0.015, 0.017, 0.017])
    spend = found.spend
    assert spend.cost_per_extra_pass_usd.value == pytest.approx(5 * 0.017 / 2)
    assert spend.passes_per_usd.value == pytest.approx(3 / 0.145)
    assert (spend.tokens, spend.stuck_tokens) == (1450, 320)
    assert spend.reflection.tokens.value == pytest.approx(550 / 1450)
    assert sum(one.time.value for one in spend.by_kind.values()) == pytest.approx(1)
    assert [case.verdict for case in found.costliest_stuck] == ["churning"]
    assert cli("report", "--json").json == json.loads(json.dumps(asdict(found)))


def test_a_cost_that_is_partly_unknown_is_left_out_and_said():
    paid("FP")
    paid("FFFP", priced=False)
    found = report()
    assert (found.spend.cost_per_episode_usd.value, found.spend.cost_per_episode_usd.n) == (0.032, 1)
    assert found.spend.cost_partial
    assert "times the tokens" in found.summary[0]
    assert any("1 episode with a request of unknown cost" in note for note in found.notes)


def test_a_lower_cap_does_not_drag_later_attempts_down(cli, tmp_path):
    short = [logged(pattern, max_attempts=1) for pattern in "PPFF"]
    long = [logged(pattern, max_attempts=2) for pattern in ("P", "P", "FP", "FF")]
    import_log(cli, tmp_path, short + long)
    found = report()
    assert found.passed_by_attempt == [4, 5]
    assert curve(found) == [0.5, 0.75]
    assert [one.pass_rate.n for one in found.by_attempt] == [8, 4]
    assert found.summary[0].startswith("Retrying lifts the pass rate from 50% to 62%")


def test_giving_up_is_not_taken_for_a_cap():
    paid("FP")
    with rt.episode(agent="coder"):
        attempts("F")
        assert rt.should_stop(max_tokens=1)
    paid("F", max_attempts=2)
    assert curve(report()) == pytest.approx([0, 1 / 3])


def test_a_running_episode_is_no_failure():
    paid("FP")
    paid("FF")
    with rt.episode(agent="coder"):
        attempts("F")
        found = report()
    assert (found.episodes, found.running, found.pass_rate.n, found.latency.n) == (3, 1, 2, 2)
    assert curve(found) == [0, 0.5]


def crash():
    with pytest.raises(ZeroDivisionError), rt.episode():
        write(1 / 0)


def test_a_crash_is_a_failure():
    paid("P")
    crash()
    assert report().pass_rate.value == 0.5


def test_a_loop_with_scores_only():
    for scores in ([2, 6, 5], [3, 7, 7], [4, 8, 7], [9]):
        with rt.episode(agent="writer"):
            for at, score in enumerate(scores):
                write(f"draft {at}")
                judge(rt.Review(score=score))
    crash()
    found = report()
    assert (found.pass_rate, curve(found)) == (None, [None] * 3)
    # The episode that stopped at 9 stays in the mean.
    assert curve(found, "score") == [4.5, 7.5, 7]
    assert curve(found, "score_gain")[:2] == [None, 4]
    assert "mean score from 4.50 to 7.00" in found.summary[0]
    assert "keeping the best would give 7.50" in found.summary[1]


def test_a_pass_that_a_revision_breaks_is_no_pass(cli, tmp_path):
    outcomes = [[True, False], [True, False], [False, True], [True, True]]
    import_log(cli, tmp_path, [{"attempts": [{"correct": one} for one in each]} for each in outcomes])
    found = report()
    assert found.passed_by_attempt == [3, 4]
    assert "lowers the pass rate from 75% to 50%" in found.summary[0]
    assert "stopping at a pass would give 100%" in found.summary[1]
    assert (found.outcomes.wrong_to_right.value, found.outcomes.right_to_wrong.value) == (1, 2 / 3)
    assert found.outcomes.false_approvals is None


def test_the_critic_against_the_outcome(cli, tmp_path):
    pairs = [(True, False), (True, True), (True, True), (True, None), (False, True), (False, False)]
    import_log(cli, tmp_path, [{"attempts": [{"passed": a, "correct": b}]} for a, b in pairs])
    outcomes = report().outcomes
    assert (outcomes.false_approvals.value, outcomes.false_rejections.value) == (1 / 3, 1 / 2)


def test_an_outcome_after_the_critics_failures_is_no_sure_recovery(cli, tmp_path):
    firsts = [{"passed": False}, {"passed": False, "correct": False}, {"correct": False}]
    import_log(cli, tmp_path, [{"attempts": [first, {"correct": True}]} for first in firsts])
    assert report().summary[1].startswith("That may overstate the gain: in 1 episode ")


def test_unjudged_first_attempts_are_not_failures(cli, tmp_path):
    import_log(cli, tmp_path, [logged("??P"), logged("??F")])
    found = report()
    assert (found.first_pass_rate, curve(found)) == (None, [None, None, 0.5])
    assert "unknown" in found.summary[0]


def test_an_imported_log_makes_no_claim_about_time_or_money(cli, tmp_path):
    import_log(cli, tmp_path, [logged("FFF")] * 30 + [logged("FP")] * 30)
    found = report(by="day", latency_budget=1)
    assert (found.latency.p50_s, found.latency.within_budget, found.learning.pass_rate_per_100) == (None,) * 3
    assert (found.spend.cost_usd, found.spend.reflection.time, found.spend.passes_per_usd) == (None,) * 3
    assert [one.group for one in found.groups] == [{"day": None}]
    assert "Attempts after the 2nd recovered nothing in 30 tries." in found.summary


def test_learning_and_latency():
    for at in range(40):
        taught(at >= 20, task=f"task {at % 10}", writes="Convert to metres first." * (at < 10))
    with rt.open_store() as store:
        seconds = [one.duration_s for one in store.episodes()]
    found = report(latency_budget=sorted(seconds)[9])
    assert found.learning.pass_rate_per_100.sign == 1
    assert (found.learning.task_fails_again.value, found.learning.task_fails_again.n) == (1 / 3, 30)
    expected = np.quantile(seconds, [0.5, 0.95], method="inverted_cdf")
    assert [found.latency.p50_s, found.latency.p95_s] == list(expected)
    assert found.latency.within_budget.value == np.mean(np.array(seconds) <= sorted(seconds)[9])


def test_a_failure_that_comes_back_after_its_lesson(cli, tmp_path):
    def retried(output, passed, reflection="Look the river up first."):
        first = {"output": "Rhine", "passed": False, "reflection": reflection}
        return {"attempts": [first, {"output": output, "passed": passed}]}

    episodes = [
        retried("Rhine", False),
        retried("Elbe", False),
        retried("Oder", True),
        retried("Rhine", False, None),
    ]
    import_log(cli, tmp_path, episodes)
    same = report().learning.same_failure
    assert (same.value, same.n) == (1 / 3, 3)


def test_reflection_on_a_reasoning_model_is_warned_of_only_if_it_gains_nothing():
    for _ in range(10):
        paid("FF", reasoning=15, variant="futile")
        paid("FP", reasoning=15, variant="useful")
        paid("FF", variant="plain")
    warned = {
        one.group["variant"]: one.summary[-1].startswith("Warning") for one in report(by="variant").groups
    }
    assert warned == {"futile": True, "plain": False, "useful": False}


def test_groups_keep_the_totals_at_the_top(cli):
    paid("P", model="small", labels={"tenant'); --": "a"})
    paid("FP", model="large")
    paid("FF", model="large")
    found = cli("report", "--json", "--by", "model,label:tenant'); --").json
    assert (found["episodes"], found["passed_by_attempt"]) == (3, [1, 2])
    assert [(*one["group"].values(), one["passed_by_attempt"]) for one in found["groups"]] == [
        ("large", None, [0, 1]),
        ("small", "a", [1]),
    ]
    assert len(report(by="day").groups[0].group["day"]) == len("2026-03-01")


def test_replays_and_forks_stay_out(cli, tmp_path):
    paid("FP", variant="v")
    cli("export", "--format", "reflectrace", "-o", tmp_path / "run.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "run.jsonl").read_text("utf-8").splitlines()]
    next(line for line in lines if line.get("role") == "episode")["attributes"][attr.RERUN] = "fork"
    (tmp_path / "fork.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines), "utf-8")
    other = ("--store", tmp_path / "other")
    cli("import", tmp_path / "fork.jsonl", *other)
    assert len(cli("list", "--json", *other).json) == 1
    assert cli("report", "--json", *other).json["episodes"] == 0
    assert cli("lessons", "--json", *other).json["count"] == 0
    checked, compared = cli("check", "--max-stuck", "1", *other), cli("compare", "v", "w", *other)
    assert (checked.code, compared.code) == (2, 2)
    assert "Only replays and forks" in checked.err
    assert "No finished episode" in compared.err


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--by", "colour"], "Cannot group"),
        (["--by", "label:"], "Cannot group"),
        (["--latency-budget", "nan"], "above 0"),
        (["-o", "report.txt"], "Cannot tell the format"),
        (["--json", "--format", "html"], "leave one out"),
        (["-o", "no/such/folder/report.md"], "Cannot write"),
    ],
)
def test_bad_input(cli, options, said):
    paid("P")
    ran = cli("report", *options)
    assert (ran.code, ran.out) == (2, "")
    assert said in ran.err


def test_a_misspelt_filter_is_refused():
    paid("P")
    with pytest.raises(TypeError, match="varient"):
        report(varient="a")


@pytest.mark.skipif(not CORPUS.exists(), reason="The published logs are not part of the repository")
def test_published_runs(cli):
    files = [CORPUS / "hotpotqa__react_reflexion.jsonl", CORPUS / "controls/hotpotqa__react_base.jsonl"]
    cli("import", *files)
    for file in files:
        episodes = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
        results = [[one["passed"] for one in episode["attempts"]] for episode in episodes]
        firsts = Counter(each.index(True) for each in results if True in each)
        expected = np.cumsum([firsts[at] for at in range(max(map(len, results)))]).tolist()
        assert report(variant=episodes[0]["variant"]).passed_by_attempt == expected
    assert (
        cli("compare", "react_base", "react_reflexion", "--json").json["pass_rate"]["difference"]["low"] > 0
    )


def test_one_long_episode_does_not_carry_the_pass_rate_of_all_that_were_cut_short(cli, tmp_path):
    failed = [{"passed": False}]
    import_log(cli, tmp_path, [*[{"attempts": failed}] * 20, {"attempts": [*failed, {"passed": True}]}])
    assert (curve(report()), report().passed_by_attempt) == ([0, None], [0, 1])


def test_a_crash_after_a_score_is_a_failure():
    with rt.episode():
        write("a"), judge(True)
    with pytest.raises(ZeroDivisionError), rt.episode():
        write("a"), judge(0.2), 1 / 0
    assert report().pass_rate.value == 0.5

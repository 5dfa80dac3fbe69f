"""Reports claim only what holds whatever the unjudged drafts, the filter or the pooling hide."""

import pytest

import reflectrace as rt
from tests.analysis.reporting.recorded import import_log, logged, paid
from tests.analysis.reporting.test_compare_and_check import compare, runs
from tests.analysis.reporting.test_report import report
from tests.support.loops import judge, write


def test_an_unjudged_last_draft_does_not_inherit_a_pass(cli, tmp_path):
    import_log(cli, tmp_path, map(logged, ["P?", "P?", "P", "FP", "F?"]))
    found = report()
    assert (found.pass_rate.value, found.pass_rate.n, found.unjudged) == (0.4, 5, 3)
    assert "unknown: the pass rate goes from 60% to between 40% and 100%" in found.summary[0]
    assert not any("ended on a failure" in sentence for sentence in found.summary)
    assert [cli("check", "--min-pass-rate", limit).code for limit in ("0.4", "0.9")] == [0, 2]


def test_a_gain_that_unjudged_drafts_cannot_undo_is_a_lower_bound(cli, tmp_path):
    import_log(cli, tmp_path, map(logged, ["FP", "FP", "FF", "F?"]))
    assert report().summary[0].startswith("Retrying lifts the pass rate from 0% to at least 50%")
    assert cli("check", "--min-pass-rate", "0.9").code == 1


@pytest.mark.parametrize(("last", "returned"), [("new", "good"), ("good", None)])
def test_a_text_that_was_judged_earlier_is_judged(last, returned):
    @rt.episode
    def solve():
        write("good")
        judge(rt.Review(passed=True))
        write(last)
        return returned

    solve()
    assert (report().pass_rate.value, report().unjudged) == (1, 0)


def test_compare_draws_no_conclusion_that_unjudged_drafts_could_reverse(cli, tmp_path):
    base = runs("base", ["P?"] * 20 + ["P"] * 20)
    import_log(cli, tmp_path, base + runs("new", ["P"] * 36 + ["FF"] * 4) + runs("bad", ["FF"] * 40))
    found = compare()
    assert (found.pass_rate.a, found.unjudged.a, found.unjudged.b) == (0.5, 0.5, 0)
    assert (found.pass_rate.difference.sign, found.pass_rate.settled) == (1, False)
    assert (found.gained, found.lost) == (0, 4)
    assert found.summary[0].startswith("Which variant is better is unknown.")
    [row] = [line for line in cli("compare", "base", "new").out.splitlines() if "pass rate " in line]
    assert "unclear" in row
    assert compare("base", "bad").summary[0].startswith('"bad" passes fewer tasks than "base"')


def test_a_filter_on_the_result_allows_no_claim_of_a_gain():
    for pattern in ("FP", "FFP", "FF"):
        paid(pattern)
    found = report(verdict="converged", by="agent")
    for one in (found, *found.groups):
        assert "cannot show whether reflection pays" in one.summary[0]
        assert one.spend.cost_per_extra_pass_usd is None


@pytest.mark.parametrize("plain", ["F", "FP"])
def test_variants_that_do_not_reflect_earn_reflection_no_credit(cli, tmp_path, plain):
    for _ in range(3):
        paid("FP", variant="reflective")
    import_log(cli, tmp_path, [logged(plain, agent="coder", variant="plain")])
    found = report(by="variant")
    assert not found.summary[0].startswith("Reflection")
    assert "1 of the 2 agents or variants here never reflected" in found.summary[1]
    assert found.groups[1].summary[0].startswith("Reflection lifts")


def test_groups_have_their_own_verdicts_and_the_option_is_not_advised_again(cli):
    paid("FP", variant="a")
    paid("FFF", variant="b")
    shown = cli("report", "--by", "variant").out
    rows = [line.split() for line in shown.splitlines()]
    assert [row[:2] for row in rows if row[:1] in (["a"], ["b"]) and row[1].isalpha()][:2] == [
        ["a", "converged"],
        ["b", "churning"],
    ]
    assert "--by" not in shown
    paid("FP", variant="a", agent="other")
    assert "Adding --by agent keeps them apart." in report(by="variant").notes[0]

"""A cause that is planted among noise is found, and noise alone gives none."""

import pytest

from reflectrace.analysis.causes.many import FINDING_SUMMARIES, find_causes, gather
from reflectrace.analysis.causes.phrases import opening_phrases, phrases_in
from reflectrace.analysis.episode import analyse
from reflectrace.importers.plain_log import episode_steps
from reflectrace.model import FINDING_KINDS
from tests.support.planted import logs, lost_search, unsourced


def why(*sources):
    lines = enumerate(line for source in sources for line in source)
    return find_causes(gather(analyse(f"{n:08x}", episode_steps(line, f"{n:08x}", 0)) for n, line in lines))


def clear(report):
    return [cause for cause in report.causes if cause.evidence == "clear"]


def test_complaints_that_differ_in_their_particulars_are_one_cause():
    lines = list(logs(80, plant=unsourced))
    having = [len(line["attempts"]) == 6 for line in lines if "citation" in line["attempts"][0]["feedback"]]
    report = why(lines)
    [cause] = clear(report)
    assert cause is report.causes[0]
    assert (cause.kind, cause.episodes) == ("complaint", len(having))
    assert (cause.stuck_share, cause.recovered_share) == (sum(having) / 40, having.count(False) / 40)
    assert "lacks a citation" in cause.summary
    assert all("citation" in example.quote for example in cause.examples)
    assert "house rules" not in str(report)


@pytest.mark.parametrize(
    ("wordings", "shared"),
    [
        (["Dates for {} use the wrong timezone.", "The timezone of {} is incorrect."], "timezone"),
        (["第{}段缺少数据来源。", "{}部分缺少数据来源。"], "缺少数据来源"),
    ],
)
def test_wordings_that_share_their_telling_words_are_one_cause(wordings, shared):
    def plant(chance, attempt):
        attempt["feedback"] += "\n- " + chance.choice(wordings).format(chance.choice(["zinc", "tin", "oil"]))

    [cause] = clear(why(logs(40, plant=plant, in_stuck=1, in_recovered=0)))
    assert (cause.stuck_share, shared in cause.summary) == (1, True)


def test_failed_searches_come_before_the_repeats_that_follow_from_them():
    lines = list(logs(60, plant=lost_search, in_stuck=0.8))
    for line in lines[::2]:
        line["attempts"] = [attempt | {"output": "I do not know."} for attempt in line["attempts"]]
    causes = why(lines).causes
    assert "Could not find" in causes[0].summary
    assert causes[0].evidence == "clear"
    assert [cause.evidence for cause in causes if cause.kind == "repeated_output"] == ["symptom"]


def test_what_any_attempt_may_bring_is_no_cause_although_stuck_episodes_have_more_of_it():
    def now_and_then(chance, attempt):
        if chance.random() < 0.25:
            unsourced(chance, attempt)
            lost_search(chance, attempt)

    report = why(logs(160, plant=now_and_then, in_stuck=1, in_recovered=1))
    failure = next(cause for cause in report.causes if cause.kind == "tool_failure")
    assert failure.stuck_share > 1.5 * failure.recovered_share
    assert not clear(report)
    assert report.agents[0].note.startswith("Nothing clearly")


@pytest.mark.parametrize("named", ["agent", "variant"])
def test_what_marks_a_setup_that_is_often_stuck_is_no_cause(named):
    def mostly(stuck, lines):
        return [line for n, line in enumerate(lines) if (n % 2 == 0) == stuck or n < 12]

    hard = mostly(True, logs(60, 1, unsourced, 1, 1, **{named: "hard"}))
    assert not clear(why(hard, mostly(False, logs(60, 2, **{named: "easy"}))))


def test_a_few_episodes_are_said_to_be_too_few():
    report = why(logs(8, plant=unsourced, in_stuck=1, in_recovered=0))
    assert report.agents[0].note.startswith("Too few episodes")
    assert (report.causes[0].evidence, "citation" in report.causes[0].summary) == ("too_few", True)
    assert "house rules" not in str(report)


def test_of_two_equally_common_causes_the_costlier_is_first():
    lines = list(logs(120))
    for number, line in enumerate(lines[::2]):
        costly = number % 2
        for attempt in line["attempts"]:
            attempt["feedback"] += "\n- Wrong units in tables." if costly else "\n- Broken links everywhere."
        line["attempts"] = line["attempts"][: 6 if costly else 3]
    first, second = clear(why(lines))
    assert ("units" in first.summary, "links" in second.summary) == (True, True)
    assert first.stuck_share == second.stuck_share
    assert first.stuck_attempts > second.stuck_attempts


def test_every_finding_can_be_told_as_a_cause():
    assert set(FINDING_SUMMARIES) == set(FINDING_KINDS)


def test_particulars_leave_no_trace_in_a_phrase():
    assert phrases_in("Field 'due' in /tmp/a1/form.json has 3 bad values") == phrases_in(
        'Field "owner" in data_2.csv has 17 bad values'
    )
    assert "引-用" in phrases_in("第3段缺少引用")
    assert "search-could-not-find" in opening_phrases("Search", "Could not find [Oslo]. Similar: ['Bergen']")


def few(*complaints):
    """A stuck episode for each complaint, and two that recover."""
    stuck = [[{"output": str(n), "passed": False, "feedback": said} for n in range(3)] for said in complaints]
    recovered = [
        {"output": "a", "passed": False, "feedback": "Add a title."},
        {"output": "b", "passed": True},
    ]
    report = why({"task": str(n), "attempts": one} for n, one in enumerate([*stuck, recovered, recovered]))
    return [cause for cause in report.causes if cause.kind == "complaint"]


@pytest.mark.parametrize(
    "complaints",
    [
        ("You need to improve the sentence.", "Say the sentence with a different tone."),
        ("It needs a specific explanation of ice.", "Provide more specific information on otters."),
        ("clock(75) gave '01:15', expected '1:15'", "initials('a b') gave 'A B', expected 'AB'"),
    ],
)
def test_a_stray_word_that_a_few_critiques_share_is_no_cause(complaints):
    assert few(*complaints) == []


def test_a_short_complaint_is_a_cause_but_a_few_episodes_do_not_show_that_retrying_is_futile():
    [cause] = few("Wrong timezone.", "Wrong timezone.")
    assert cause.summary == 'Critiques complain: "Wrong timezone."'
    assert "seldom" not in cause.advice

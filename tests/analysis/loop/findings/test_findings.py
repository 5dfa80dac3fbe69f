import pytest

import reflectrace as rt
from tests.support.loops import call, diagnose, judge, loop, write

COMPLAINT = rt.Review(False, feedback="The second paragraph gives no source.")


def finding(episode, kind):
    [found] = [one for one in episode.findings if one.kind == kind]
    named = {step.id: f"{step.name}{step.attempt}" for step in episode.steps}
    assert found.advice
    return found.message, [named[step] for step in found.steps]


def test_repeated_output():
    assert finding(loop("aba", [False] * 3), "repeated_output") == (
        "Attempt 3 repeats the output of attempt 1.",
        ["write1", "write3"],
    )


def test_repeated_critique():
    assert finding(loop("abc", [COMPLAINT, False, COMPLAINT]), "repeated_critique")[1] == ["judge1", "judge3"]


def test_repeated_lesson(last):
    with rt.episode():
        for draft in "ab":
            write(draft), judge(False), diagnose("Check the units first.")
    assert finding(last(), "repeated_lesson")[1] == ["diagnose1", "diagnose2"]


@pytest.mark.parametrize("cycle", ["a", "ab", "abcde"])
def test_a_tool_loop_of_any_short_length(cycle, last):
    with rt.episode():
        for argument in f"x{cycle * 3}y":
            call(argument, "nothing found")
    assert len(finding(last(), "tool_loop")[1]) == 3 * len(cycle)


@pytest.mark.parametrize(
    "calls",
    [
        [("job", "10%"), ("job", "50%"), ("job", "90%"), ("job", "done")],
        [("job", "pending")] * 5 + [("job", "done")],
        [(page, f"rows of {page}") for page in range(6)],
        [(item, "ok") for item in range(6)],
        [("a", 1), ("a", 1)],
    ],
    ids=["progress", "polling", "paging", "batch", "checking twice"],
)
def test_these_are_no_tool_loops(calls, last):
    tool = rt.tool(lambda argument: results.pop(0))
    results = [result for _, result in calls]
    with rt.episode():
        for argument, _ in calls:
            tool(argument)
    assert last().findings == ()


def test_a_graders_tool_call_is_no_action_of_the_agent(last):
    with rt.episode(), rt.attempt():
        call("look", 1), write("a"), judge(False), call("hidden tests", 0)
    assert [step.input["argument"] for step in last().attempts[0].actions] == ["look"]


def test_a_rising_score_finds_nothing_even_with_the_same_complaint():
    reviews = [rt.Review(False, score, feedback=COMPLAINT.feedback) for score in (1, 2, 3)]
    episode = loop("abc", reviews, returns="c")
    assert (episode.verdict, episode.findings) == ("improving", ())


def test_a_bare_verdict_is_no_complaint():
    assert loop("ab", ["NOT APPROVED"] * 2).findings == ()


def test_best_not_returned():
    message, steps = finding(loop("abc", [5, 8, 3], returns="c"), "best_not_returned")
    assert (message, steps) == (
        "Attempt 2 was the best (8), but attempt 3 was returned (3).",
        ["write2", "judge2", "write3", "judge3"],
    )
    assert loop("abc", [5, 8, 3], returns="b").findings == ()
    assert loop("abc", [5, 8], returns="c").finding_kinds == ("unreviewed_result",)


@pytest.mark.parametrize(
    ("drafts", "cap", "fires"),
    [("a", None, True), ("ab", 5, True), ("ab", 2, False), ("ab", None, False), ("a", 1, False)],
)
def test_rejected_but_returned(drafts, cap, fires):
    episode = loop(drafts, ["NOT APPROVED"] * len(drafts), returns=drafts[-1], max_attempts=cap)
    assert ("rejected_but_returned" in episode.finding_kinds) == fires


def test_stopping_on_our_advice_is_no_fault(last):
    @rt.episode(max_attempts=9)
    def solve():
        while not rt.should_stop():
            write("a"), judge(False)
        return "a"

    solve()
    assert last().finding_kinds == ("repeated_output",)


def test_the_critic_and_the_outcome_disagree(last):
    with rt.episode():
        write("a"), judge(False), rt.outcome(correct=True)
        write("b"), judge(True), rt.outcome(correct=False)
    episode = last()
    assert finding(episode, "false_rejection")[1] == ["write1", "judge1"]
    assert finding(episode, "false_approval")[1] == ["write2", "judge2"]
    assert episode.verdict == "converged"


@pytest.mark.parametrize("wrap", [lambda draft: {"answer": draft, "rounds": 3}, lambda draft: (draft, 3)])
def test_a_draft_that_is_returned_inside_a_larger_result(wrap):
    assert "best_not_returned" in loop("abc", [5, 8, 3], returns=wrap("c")).finding_kinds
    assert loop("abc", [5, 8, 3], returns=wrap(list("abc"))).findings == ()


def test_a_models_tool_calls_loop_although_each_has_a_new_id(last):
    dispatch = rt.tool(lambda asked: {"role": "tool", "tool_call_id": asked["id"], "content": "nothing"})
    with rt.episode():
        for number in range(3):
            dispatch({"id": f"call_{number}", "function": {"name": "search", "arguments": "{}"}})
    assert last().finding_kinds == ("tool_loop",)


def test_calls_whose_arguments_were_not_recorded_repeat_nothing(last):
    class Page:
        @rt.tool
        def save(self):
            return "ok"

    with rt.episode():
        for _ in range(3):
            Page().save()
        for _ in range(3):
            call(iter([]), iter([])), rt.tool(lambda file: "ok")(iter([]))
        for _ in range(3):
            with rt.tool() as block:
                block.output = "ok"
    assert last().findings == ()


def test_routine_calls_and_saving_the_whole_memory_are_no_repeats(last):
    lessons, save = [], rt.memory("write")(lambda lessons: None)
    with rt.episode():
        for draft in "abc":
            call("spec.md", "the spec"), write(draft), judge(draft == "c")
            lessons.append(f"about {draft}"), save(lessons)
    assert last().findings == ()

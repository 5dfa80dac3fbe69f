"""Loops whose revisions or reviews are not where the plain rule expects them."""

import pytest

import reflectrace as rt
from tests.support.loops import call, judge, write
from tests.support.model_server import ask

check = rt.critique(lambda task, text: text == "c", name="check")


@pytest.mark.parametrize("drafts", ["abc", "aaa"])
@pytest.mark.parametrize(
    "revise",
    [rt.reflect(lambda text: write(text)), rt.reflect(lambda text: text), "an undecorated request"],
    ids=["generate inside reflect", "reflect", "undecorated"],
)
def test_a_revision_that_is_no_generate_step_of_the_loops(revise, drafts, client, server, last):
    server.will_say(*drafts[1:])
    with rt.episode():
        check("t", write(drafts[0]))
        for draft in drafts[1:]:
            check("t", revise(draft) if callable(revise) else ask(client, "revise"))
    assert [(one.output, one.passed) for one in last().attempts] == [
        (draft, draft == "c") for draft in drafts
    ]


def test_a_reflection_that_only_uses_the_writer_starts_no_attempt(last):
    with rt.episode():
        for draft in "ab":
            check("t", write(draft)), rt.reflect(lambda: write("a lesson"))()
    assert [(one.output, one.reflection) for one in last().attempts] == [("a", "a lesson"), ("b", "a lesson")]


def test_a_writer_that_is_wrapped_in_a_tool(last):
    with rt.episode():
        for draft in "abc":
            check("t", rt.tool(lambda text: write(text))(draft))
        assert rt.best() == "c"
    assert [one.output for one in last().attempts] == list("abc")


def test_a_tool_that_asks_a_model_goes_with_the_draft_after_it(client, last):
    retrieve = rt.tool(lambda: ask(client, "embed"))
    with rt.episode():
        for draft in "abc":
            retrieve(), write(draft), judge(False)
    assert [(len(one.actions), one.usage.input_tokens) for one in last().attempts] == [(1, 100)] * 3


def raises():
    with pytest.raises(ZeroDivisionError):
        rt.critique(lambda: 1 / 0)()


@pytest.mark.parametrize(
    ("critics", "passed"),
    [
        (lambda: [(call(n, n), judge(n == 2)) for n in range(3)], False),
        (rt.critique(lambda: [rt.review(passed=True), rt.review(passed=False)]), False),
        (lambda: (judge(True), rt.critique(lambda: "Hm, interesting.")()), None),
        (lambda: (judge(True), raises()), None),
        (lambda: (raises(), rt.critique(lambda: True)()), True),
        (lambda: (judge(True), rt.critique(lambda: 0.7)()), True),
    ],
    ids=["case by case", "twice inside", "unreadable", "raised", "retried", "a score"],
)
def test_one_pass_does_not_speak_for_the_other_critics(critics, passed, last):
    with rt.episode():
        write("a"), critics()
        assert bool(rt.should_stop()) == bool(passed)
    assert last().results == (passed,)


def test_best_of_a_state_that_is_changed_in_place():
    state = {}
    with rt.episode():
        for version, score in enumerate([5, 9, 2]):
            state["draft"] = version
            write(state), judge(score)
        assert rt.best() == {"draft": 1}


def test_a_series_never_joins_different_tasks(warnings):
    class Agent:
        @rt.episode(series="s")
        def run(self):
            write("a"), judge(False)

    rt.configure(redact="email")
    agents, mail = [Agent(), Agent()], rt.episode(series="s")(lambda to: (write("a"), judge(False)))
    for _ in range(2):
        agents[0].run(), agents[1].run(), mail("a@example.org"), mail("b@example.org")
    assert [one.attempt_count for one in rt.open_store().episodes()] == [2] * 4
    assert "task=" in warnings()[0]

"""Each example runs against a scripted model, through the real client."""

import json
import runpy
import sys

import pytest

import reflectrace as rt
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def load(server):
    """Gives an example's globals, fresh: its client points at this test's server, and its memory is empty."""
    clients = []

    def run(name):
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"))["solve"].__wrapped__.__globals__
        clients.append(names["client"])
        return names

    yield run
    for client in clients:
        client.close()


@pytest.fixture
def run_script(server, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")["client"].close()
        return capsys.readouterr().out

    return run


def grade(score, feedback="Be more specific."):
    scores = dict.fromkeys(("clarity", "brevity", "relevance"), score)
    return json.dumps({"scores": scores, "feedback": feedback})


def planned_round(item, number, *, passed):
    return (
        json.dumps({"calls": [{"tool": "price", "item": item}]}),
        json.dumps({"working": "By the price list", "number": number}),
        json.dumps({"passed": passed, "feedback": "Right." if passed else "Look up the tent itself."}),
    )


def move(action, argument):
    return json.dumps({"thought": "Next.", "action": action, "argument": argument})


def test_the_critique_loop_goes_on_after_not_approved(server, run_script, last):
    server.will_say("Sorry.", "NOT APPROVED. Say what was late.", "Sorry for the late parcel.", "APPROVED")

    assert run_script("critique_loop", "Apologise.") == "Sorry for the late parcel.\n"

    episode = last()
    assert (episode.agent, episode.task, episode.verdict) == ("critique_loop", "Apologise.", "converged")
    assert [attempt.output for attempt in episode.attempts] == ["Sorry.", "Sorry for the late parcel."]
    assert episode.results == (False, True)
    assert episode.finding_kinds == ()
    assert (episode.input_tokens, episode.output_tokens) == (400, 80)


def test_score_improve_stops_at_its_threshold(server, run_script, last):
    server.will_say("A bicycle.", grade(4), "A bicycle that folds in ten seconds.", grade(9))

    assert run_script("score_improve") == "A bicycle that folds in ten seconds.\n"

    episode = last()
    assert (episode.verdict, episode.scores, episode.results) == ("converged", (4, 9), (False, True))
    assert episode.attempts[0].scores == {"clarity": 4, "brevity": 4, "relevance": 4}
    assert episode.attempts[0].feedback == "Be more specific."


@pytest.mark.parametrize(
    ("keep_best", "variant", "returned", "findings"),
    [(True, "keep-best", "green", ()), (False, "keep-last", "violet", ("best_not_returned",))],
)
def test_score_improve_can_keep_its_best_draft(server, load, last, keep_best, variant, returned, findings):
    for draft, score in (("red", 5), ("green", 8), ("blue", 6), ("violet", 3)):
        server.will_say(draft, grade(score, f"Not {draft}."))

    assert load("score_improve")["solve"]("Name a colour.", keep_best=keep_best) == returned

    episode = last()
    assert (episode.variant, episode.verdict, episode.finding_kinds) == (variant, "regressing", findings)


def test_plan_execute_plans_again_after_a_failed_check(server, run_script, last):
    server.will_say(*planned_round("yurt", 300, passed=False), *planned_round("tent", 285, passed=True))

    assert run_script("plan_execute") == "285\n"

    episode = last()
    assert (episode.verdict, episode.finding_kinds) == ("converged", ())
    assert [attempt.correct for attempt in episode.attempts] == [False, True]
    assert [[call.status for call in attempt.actions] for attempt in episode.attempts] == [["error"], ["ok"]]


def test_plan_execute_shows_a_self_check_that_is_wrong(server, load, last):
    server.will_say(*planned_round("tent", 100, passed=True))

    load("plan_execute")["solve"]("What does a tent cost?", expected=120)

    assert last().finding_kinds == ("false_approval",)


def test_code_tests_feeds_the_failures_back(server, run_script, last):
    right = "def double(n):\n    return 2 * n"
    server.will_say("def double(n):\n    return n * n", f"Here it is:\n```python\n{right}\n```")

    assert run_script("code_tests", "Write double(n).", "double(2) == 4", "double(3) == 6") == f"{right}\n"

    episode = last()
    assert (episode.verdict, episode.scores, episode.finding_kinds) == ("converged", (0.5, 1), ())
    assert "double(3) gave 9, expected 6" in server.requests[1]["messages"][-1]["content"]


def test_plain_retries_show_as_dropped_feedback(server, load, last):
    server.will_say("double = lambda n: n", "double = lambda n: n + n")

    load("code_tests")["solve"]("Write double(n).", ["double(3) == 6"], feed_back=False)

    assert (last().variant, last().finding_kinds) == ("plain-retry", ("feedback_dropped",))


def test_hidden_tests_give_the_outcome(server, load, last):
    server.will_say("double = lambda n: n * n")

    load("code_tests")["solve"]("Write double(n).", ["double(2) == 4"], hidden_tests=["double(3) == 6"])

    assert (last().verdict, last().finding_kinds) == ("first_try", ("false_approval",))


@pytest.mark.parametrize(
    ("code", "failure"),
    [
        ("def f(:", "f() raised SyntaxError"),
        ("def f(): raise ValueError('two\\nlines')", "f() raised ValueError: two\nlines"),
        ("print('noise')\ndef f(): return 2", "f() gave 2, expected 1"),
        ("import sys; sys.exit(0)", "f() raised SystemExit"),
        ("import os; os._exit(0)", "Python exited."),
    ],
)
def test_broken_code_is_one_failure(load, code, failure):
    [found] = load("code_tests")["run_tests"](code, ["f() == 1"])

    assert found.startswith(failure)


def test_code_that_never_ends_is_stopped(load):
    example = load("code_tests")
    example["TIMEOUT_S"] = 0.2

    assert example["run_tests"]("while True: pass", ["f() == 1"]) == [
        "The tests did not finish in 0.2 seconds."
    ]


def test_reflexion_carries_a_lesson_to_the_next_attempt_and_task(server, run_script):
    lesson = "Search for the island before answering."
    server.will_say(move("search", "Petrel"), move("finish", "slate"), lesson)
    server.will_say(move("search", "Skarra"), move("finish", "wool"))
    server.will_say(move("search", "Gannet Light"), move("finish", "1871"))

    assert run_script("reflexion") == "wool\n1871\n"

    with rt.open_store() as store:
        second, first = (store.episode(summary.id) for summary in store.episodes())
    assert (first.verdict, second.verdict) == ("converged", "first_try")
    assert [(one.output, one.reflection) for one in first.attempts] == [("slate", lesson), ("wool", None)]
    assert [(use.operation, use.text, use.in_prompt) for use in second.lessons] == [("read", lesson, True)]


def test_reflexion_grades_by_whole_words(load):
    graded = load("reflexion")["grade"]

    assert graded("It is Red.", "red")
    assert not graded("It is coloured.", "red")


@pytest.mark.parametrize("name", ["code_tests", "reflexion"])
def test_a_task_with_nothing_to_grade_it_is_refused(server, run_script, name):
    with pytest.raises(SystemExit, match="Give "):
        run_script(name, "A task alone")

    assert server.requests == []

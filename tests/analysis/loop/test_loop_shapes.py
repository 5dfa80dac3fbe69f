"""Loops as people write them, each as a small agent."""

import asyncio
from dataclasses import dataclass, field

import pytest

import reflectrace as rt
from tests.support.loops import call, diagnose, edges, judge, shape, write

plan = rt.plan(lambda: "a plan", name="plan")
recall = rt.memory("read", name="recall")(list)
remember = rt.memory("write", name="remember")(lambda lesson: None)


def summary(episode):
    return [(attempt.output, attempt.passed) for attempt in episode.attempts]


def test_reads_and_tools_go_with_the_draft_that_they_lead_up_to(last):
    with rt.episode():
        recall(), plan(), call(1, 1), write("a"), judge(False), diagnose("why"), remember("why")
        recall(), call(2, 2), plan(), write("b"), judge(True), call(3, 3)
    assert shape(last()) == [
        ["recall", "plan", "call", "write", "judge", "diagnose", "remember"],
        ["recall", "call", "plan", "write", "judge", "call"],
    ]


def test_steps_inside_a_critique_are_the_critiques(last):
    careful = rt.critique(
        lambda: (write("a reference answer"), call(1, 1), judge(True), False)[-1], name="careful"
    )
    with rt.episode():
        write("a"), careful(), write("b"), careful()
    assert summary(last()) == [("a", False), ("b", False)]


def test_inside_an_attempt_block_nothing_is_inferred(last):
    with rt.episode():
        for answer in "ab":
            with rt.attempt():
                write("act"), diagnose("hm"), write("act again"), diagnose("hm"), write(answer)
            judge(answer == "b")
    assert summary(last()) == [("a", False), ("b", True)]


def test_trial_by_trial_over_all_tasks_with_the_reflection_first():
    @dataclass
    class Agent:
        question: str
        answers: list
        done: bool = False
        tried: int = 0
        advice: list = field(default_factory=list)

        @rt.episode(series="run-1", task=lambda self: self.question)
        def run(self):
            if self.done:
                return
            if self.tried:
                recall(), diagnose(f"lesson {self.tried}")
            self.done = write(self.answers[self.tried]) == "right"
            self.tried += 1
            rt.review(passed=self.done, score=-self.tried)
            self.advice.append((bool(rt.should_stop()), rt.best()))

    agents = [Agent("easy", ["right"]), Agent("hard", ["x", "right"]), Agent("hopeless", ["x"] * 4)]
    for _ in range(4):
        for agent in agents:
            agent.run()
    store = rt.open_store()
    found = {one.task: store.episode(one.id) for one in store.episodes()}
    assert {task: (one.verdict, one.attempt_count) for task, one in found.items()} == {
        "easy": ("first_try", 1),
        "hard": ("converged", 2),
        "hopeless": ("stalled", 4),
    }
    assert [one.reflection for one in found["hopeless"].attempts] == [
        "lesson 1",
        "lesson 2",
        "lesson 3",
        None,
    ]
    assert [agents[2].advice[0], agents[2].advice[-1]] == [(False, "x"), (True, "x")]
    assert "rejected_but_returned" not in found["hopeless"].finding_kinds


def test_a_series_goes_on_in_another_process_and_nothing_else_is_joined(script):
    for series in ("one", "one", "two", "", ""):
        script(
            """
            import sys, reflectrace as rt
            with rt.episode(agent="a", task="t", series=sys.argv[1] or None):
                rt.generate(str)("draft"), rt.review(passed=False)
            """,
            series,
        )
    assert sorted(one.attempt_count for one in rt.open_store().episodes()) == [1, 1, 1, 2]


def test_a_critique_at_the_start_of_a_call_is_of_the_attempt_before(last):
    for trial, draft in enumerate("ab"):
        with rt.episode(series="s", task="t"):
            if trial:
                judge(False)
            write(draft)
    assert summary(last()) == [("a", False), ("b", None)]


def test_recursion_continues_the_episode():
    @rt.episode
    def solve(task, depth=0):
        draft = write(f"draft {depth}")
        return draft if judge(depth == 2) else solve(task, depth + 1)

    solve("t")
    [episode] = rt.open_store().episodes()
    assert (episode.task, episode.verdict, episode.attempt_count) == ("t", "converged", 3)


def test_the_same_method_of_another_object_is_another_episode():
    class Agent:
        @rt.episode
        def run(self, helper=None):
            return helper and helper.run()

    Agent().run(Agent())
    assert len(rt.open_store().episodes()) == 2


def test_a_critic_that_returns_its_feedback_and_the_revision(last):
    @rt.critique(draft="text")
    def improve(task, text):
        return {"passed": len(text) == 3, "feedback": "longer", "revision": text + "!"}

    with rt.episode():
        text = "a"
        while not (result := improve("t", text))["passed"]:
            text = result["revision"]
        assert rt.best() == "a!!"
    episode = last()
    assert summary(episode) == [("a", False), ("a!", False), ("a!!", True)]
    assert edges(episode, "revises") == [("improve2", "improve1"), ("improve3", "improve2")]


def test_a_first_draft_from_a_generate_step_and_the_rest_from_the_critic(last):
    improve = rt.critique(lambda text: False, draft="text")
    with rt.episode():
        improve(write("a")), improve("b"), improve(text="c")
    assert summary(last()) == [("a", False), ("b", False), ("c", False)]


def test_steps_that_return_state_or_nothing(last):
    @rt.generate(output=lambda state: state["draft"])
    def returns_state(state):
        return {**state, "draft": "a"}

    @rt.generate(output=lambda _, state: state["draft"])
    def changes_state(config, state):
        state["draft"] = "b"

    class Agent:
        @rt.generate(output=lambda result, self: self.answer)
        def changes_self(self, task):
            self.answer = "c"

    check = rt.critique(lambda state: {**state, "ok": 0}, parse=lambda state: rt.Review(passed=state["ok"]))
    with rt.episode():
        for step in (
            lambda: returns_state({}),
            lambda: changes_state(0, {}),
            lambda: Agent().changes_self("t"),
        ):
            step(), check({})
    assert summary(last()) == [("a", False), ("b", False), ("c", False)]


@pytest.mark.parametrize(
    "task",
    [
        lambda question: question,
        lambda q: q,
        lambda self, q, n: q,
        lambda *args, **kwargs: args[1],
        lambda *, question: question,
    ],
)
def test_an_option_gets_the_arguments_that_it_asks_for(task, last):
    class Agent:
        @rt.episode(task=task)
        def run(self, question, rounds=3):
            pass

    Agent().run("why?")
    assert last().task == "why?"


def test_success_that_is_only_a_flag_and_work_that_is_only_tool_calls(last):
    with rt.episode():
        for trial in range(3):
            call("look", "a room"), call("go", trial)
            rt.review(passed=trial == 2)
    assert shape(last()) == [["call", "call", "review"]] * 3
    assert last().verdict == "converged"


def test_a_review_inside_a_critique_is_that_critiques(last):
    with rt.episode():
        write("a")
        with rt.critique():
            rt.review(passed=False, scores={"tone": 2, "facts": 4}, feedback="flat")
    [attempt] = last().attempts
    assert (attempt.passed, attempt.score, attempt.feedback, len(attempt.steps)) == (False, 3, "flat", 2)


def test_the_outcome_stands_in_for_a_review(last):
    with rt.episode():
        for draft in "ab":
            with rt.attempt():
                write(draft), rt.outcome(correct=draft == "b")
    assert (last().verdict, [one.correct for one in last().attempts]) == ("converged", [False, True])


def test_a_loop_with_only_outcomes_still_goes_round(last):
    with rt.episode():
        for draft in "abc":
            write(draft), rt.outcome(correct=draft == "c")
    assert (last().verdict, last().results) == ("converged", (False, False, True))


def test_a_grader_that_comes_later_in_another_process(script, last):
    with rt.episode() as episode:
        write("a"), judge(0.9), write("b"), judge(0.2)
        episode.output = rt.best()
    before = last()
    script("import sys, reflectrace as rt; rt.outcome(correct=True, episode=sys.argv[1])", episode.id)
    after = last()
    assert [attempt.correct for attempt in after.attempts] == [True, None]
    assert (after.duration_s, after.status, after.attempt_count) == (before.duration_s, "ok", 2)


def test_a_grade_of_an_unknown_episode_makes_none(warnings):
    rt.outcome(correct=True, episode="0" * 32)
    rt.outcome(correct=True, episode="abc123")
    assert rt.open_store().episodes() == []
    assert "32 digits" in warnings()[0]


async def test_parallel_drafts_are_one_attempt_and_the_best_stands_for_it(last):
    @rt.generate
    async def draft(text):
        await asyncio.sleep(0)
        return text

    @rt.critique
    async def rate(text):
        await asyncio.sleep(0)
        return len(text)

    async def candidate(text):
        return await rate(await draft(text))

    async with rt.episode():
        await asyncio.gather(*map(candidate, ["a", "ccc", "a"]))
        await asyncio.gather(*map(rate, await asyncio.gather(*map(draft, ["dddd", "a", "a"]))))
        assert rt.best() == "dddd"
    episode = last()
    assert [(one.output, one.score) for one in episode.attempts] == [("ccc", 3), ("dddd", 4)]
    assert (episode.verdict, episode.findings) == ("improving", ())


def test_several_critics_on_one_draft_are_one_review(last):
    style = rt.critique(lambda: rt.Review(passed=True, score=1, feedback="the same four words"), name="style")
    with rt.episode():
        write("a"), judge(rt.Review(passed=False, score=0, feedback="the same four words")), style(), style()
    episode = last()
    assert (summary(episode), episode.findings) == ([("a", False)], ())


def test_best_gives_the_agents_own_value():
    draft = {"password": "not masked for the agent"}
    with rt.episode():
        assert rt.best() is None
        write("unreviewed")
        assert rt.best() == "unreviewed"
        judge(1), write(draft), judge(3), write("worse"), judge(2), write("newest")
        assert rt.best() is draft


@dataclass
class Note:
    body: str
    tags: tuple = ()


@pytest.mark.parametrize(
    ("operation", "options", "function", "arguments", "expected"),
    [
        ("read", {}, lambda: ["a", "", "b"], (), ("a", "b")),
        ("read", {}, lambda: "a", (), ("a",)),
        ("read", {}, lambda: None, (), ()),
        ("read", {}, lambda: [("a", 0.9), ("b", 0.2)], (), ("a", "b")),
        ("read", {}, lambda: {"results": [{"id": 1, "memory": "a"}]}, (), ("a",)),
        ("read", {"text": lambda note: note.body}, lambda: [Note("a"), Note("b")], (), ("a", "b")),
        ("write", {}, lambda task, what: None, ("a long task text", "a"), ("a",)),
        ("write", {}, lambda lesson, task: None, ("a", "t"), ("a",)),
        ("write", {}, lambda memory, reflection: None, (["old"], "a"), ("a",)),
        ("write", {"text": lambda one: one.body}, lambda record, key: None, (Note("a"), "k"), ("a",)),
        ("update", {}, lambda old, new: None, ("a", "b"), ("b",)),
        ("delete", {}, lambda which: None, (["a", "b"],), ("a", "b")),
    ],
)
def test_the_lessons_of_a_memory_step(operation, options, function, arguments, expected, last):
    with rt.episode():
        rt.memory(operation, **options)(function)(*arguments)
    assert last().steps[1].lessons == expected


def test_the_default_task_is_readable_and_tells_long_ones_apart():
    solve = rt.episode(lambda question, rounds=3: None)
    solve("Why is\nthe sky blue?"), solve("same start " * 30 + "a"), solve("same start " * 30 + "b")
    *long, short = (one.task for one in rt.open_store().episodes())
    assert short == "Why is the sky blue?"
    assert long[0] != long[1]
    assert all(task.startswith("same start") and len(task) <= 100 for task in long)


def test_labels_and_variant_from_the_settings(last):
    rt.configure(variant="v2", labels={"region": "a,b=c", "tenant": "default"})
    rt.episode(labels=lambda who: {"tenant": who, "tier": 2})(lambda who: None)("acme")
    assert (last().variant, last().labels) == ("v2", {"region": "a,b=c", "tenant": "acme", "tier": "2"})

"""The analysis of one episode takes work in step with its attempts, also where each request resends the history."""

import random
from itertools import count

import pytest

from reflectrace.analysis.episode import analyse
from reflectrace.analysis.loop import lineage
from reflectrace.analysis.loop.attempts import read_loop
from reflectrace.analysis.loop.inference.roles import with_roles
from reflectrace.analysis.loop.resent import ResentLists
from reflectrace.analysis.loop.verdicts import judge
from reflectrace.core import attributes as attr
from reflectrace.model import Step
from tests.support.work import calls_made


class Agent:
    def __init__(self, *, resends):
        self.steps, self._clock, self._chance, self._resends = [], count(1), random.Random(0), resends
        self.history = [said("system", "You are a poet."), said("user", "Write about the sea at night.")]

    def text(self):
        return " ".join("".join(self._chance.choices("etaoinshrdlu", k=5)) for _ in range(8))

    def step(self, kind, content, attributes=None):
        start, end = next(self._clock), next(self._clock)
        step = Step(
            str(start), "t", "root", "e", kind, kind, start, end, "ok", None, attributes or {}, content
        )
        self.steps.append(step)

    def ask(self, reply, messages=None):
        self.step("llm", {"input": {"messages": messages or self.history}, "output": reply})
        return reply

    def go_on(self, draft, feedback):
        kept = self.history if self._resends else self.history[:2]
        self.history = [*kept, said("assistant", draft), said("user", feedback)]

    def episode(self):
        return [
            Step("root", "t", None, "e", "other", "run", 0, next(self._clock), "ok", "episode"),
            *self.steps,
        ]


def said(role, content):
    return {"role": role, "content": content}


def marked(agent):
    draft, feedback = agent.ask(agent.text()), agent.text()
    agent.step("generate", {"result": draft})
    agent.step("critique", {"result": feedback, "feedback": feedback}, {attr.PASSED: False})
    agent.go_on(draft, feedback)


def with_lessons_that_go_nowhere(agent):
    agent.step("memory", {"lessons": [agent.text()]}, {attr.MEMORY_OPERATION: "read"})
    marked(agent)
    agent.step("memory", {"lessons": [agent.text()]}, {attr.MEMORY_OPERATION: "write"})


def model_critic(agent):
    draft = agent.ask(agent.text())
    asked = [said("system", "You are an editor."), said("user", draft)]
    agent.go_on(draft, agent.ask(f"NOT APPROVED. {agent.text()}", asked))


def code_critic(agent):
    agent.go_on(agent.ask(f"```\n{agent.text()}\n```"), "The tests failed, so try again.")


def node_critic(agent):
    draft, feedback = agent.ask(agent.text()), "The tests failed, so try again."
    agent.step("other", {"input": {"draft": draft}, "result": {"feedback": feedback}}, {attr.NODE: True})
    agent.go_on(draft, feedback)


def steps_of(one_round, rounds, *, resends):
    agent = Agent(resends=resends)
    for _ in range(rounds):
        one_round(agent)
    return agent.episode()


@pytest.mark.parametrize("resends", [False, True])
@pytest.mark.parametrize("one_round", [marked, model_critic, code_critic, node_critic])
def test_four_times_the_attempts_take_about_four_times_the_work(one_round, resends):
    assert_linear(one_round, resends=resends)


def test_lessons_that_are_never_found_take_linear_work(monkeypatch):
    monkeypatch.setattr(lineage, "LESSON_REACH", 3)
    assert_linear(with_lessons_that_go_nowhere, resends=False)


def assert_linear(one_round, *, resends):
    def work(rounds):
        steps = steps_of(one_round, rounds, resends=resends)

        def read():
            loop = read_loop(with_roles(steps))
            assert len(loop.attempts) == rounds
            judge(loop.attempts), lineage.trace_lineage(loop)

        return calls_made(read)

    work(3)  # patterns are compiled at their first use
    assert work(100) < 4.8 * work(25)


def test_a_lesson_is_not_called_unused_if_the_search_for_it_was_cut_short(monkeypatch):
    monkeypatch.setattr(lineage, "LESSON_REACH", 3)
    episode = analyse("e", steps_of(with_lessons_that_go_nowhere, 5, resends=False))
    reads = [use.in_prompt for use in episode.lessons if use.operation == "read"]
    assert reads == [None, None, False, False, False]


def test_feedback_is_found_far_back_in_a_resent_history():
    agent = Agent(resends=True)
    marked(agent)
    agent.step("reflect", {"result": agent.history[-1]["content"]})
    reflection = agent.steps[-1].id
    for _ in range(12):
        marked(agent)
    edges = analyse("e", agent.episode()).lineage
    assert sum(edge.source == reflection and edge.relation == "informs" for edge in edges) == 12


def test_a_history_that_is_cut_or_edited_is_read_as_it_is():
    lists = ResentLists([], lambda before, items: before + items)
    grown = list(range(30))
    for items in (
        grown[:12],
        grown[:20],
        [*grown[:19], -1, -2],
        [-1, *grown[1:]],
        grown[5:],
        grown,
        grown[:10],
    ):
        assert lists.read(items) == items

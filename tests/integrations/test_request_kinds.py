"""From one recording with no marks, tell the kinds of the requests that the agent makes on other courses."""

from dataclasses import replace

import pytest

import reflectrace as rt
from reflectrace.analysis.tree import Tree
from reflectrace.integrations import instrumentation
from reflectrace.rerun.request_kinds import RequestKinds
from tests.integrations import corpus


@pytest.mark.parametrize("name", ["evaluator_optimizer", "stored_conversation", "tests_and_reflection"])
def test_the_kinds_are_those_of_the_marked_agent(name, server, episodes, monkeypatch):
    def run(course, *, marked):
        monkeypatch.setitem(corpus.AGENTS, name, replace(corpus.AGENTS[name], courses=[course]))
        server.answer = corpus.script_for(name)
        corpus.run_batch(name, marked=marked, at_once=False)
        return RequestKinds(Tree(episodes()[-1].steps))

    rt.instrument(agent=name)
    recorded = run(corpus.COURSES[1], marked=False)
    instrumentation.start(None)
    other = run(corpus.COURSES[4], marked=True)
    expected = [other.of_recorded(step) for step in other.requests]
    assert len(set(expected)) == 2
    assert [recorded.of_live(step.input, [], None) for step in other.requests] == expected

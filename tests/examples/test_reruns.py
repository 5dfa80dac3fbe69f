"""Every agent that the README, the manual and `examples/` show can be replayed and forked."""

import json
import runpy
import sys

import openai
import pytest

import reflectrace as rt
from reflectrace.analysis.rerunnable import can_fork_at
from tests.support.paths import ROOT
from tests.test_docs import BLOCKS

# One answer that fits the schema of any example.
ANSWER = {
    "scores": {"clarity": 4, "brevity": 4, "relevance": 4},
    "feedback": "Be more specific.",
    "passed": False,
    "calls": [{"tool": "price", "item": "tent"}],
    "working": "By the price list",
    "number": 1,
    "thought": "Next.",
    "action": "finish",
    "argument": "wool",
}
AGENTS = [
    block
    for block in BLOCKS
    if block.values[0].startswith(("import ", "from ")) and "rt.episode" in block.values[0]
]


def replay_and_fork(program, server):
    server.answer = lambda request: (
        json.dumps(ANSWER) if "response_format" in request else "Not yet: add more."
    )
    program()
    with rt.open_store() as store:
        episode = store.episode(store.episodes()[0].id)
    requests = sum("input" in step.content for step in episode.steps if step.kind == "llm")
    server.requests.clear()
    with rt.replay(episode.id, strict=True) as replay:
        program()
    assert (server.requests, replay.checked.requests_compared) == ([], requests)
    if points := [step for step in episode.steps if can_fork_at(step)]:
        with rt.fork(episode.id, at=points[len(points) // 2].id) as fork:
            program()
        assert fork.checked.live_requests == len(server.requests)
        with rt.open_store() as store:
            assert store.episode(fork.episode_id).attempt_count == episode.attempt_count


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example(path, server, monkeypatch):
    arguments = ["Write f().", "f() == 1"] if path.stem == "code_tests" else []
    monkeypatch.setattr(sys, "argv", [path.name, *arguments])
    replay_and_fork(lambda: runpy.run_path(str(path), run_name="__main__")["client"].close(), server)


@pytest.mark.parametrize("block", AGENTS)
def test_an_agent_of_the_manual(block, server, tmp_path, monkeypatch):
    # What follows the agent in these blocks reads the store.
    source = block.partition("\nwith rt.open_store(")[0]
    monkeypatch.chdir(tmp_path)

    def forget_the_module_level_client():
        for name in ("api_type", "api_key", "_client", "base_url"):
            monkeypatch.setattr(openai, name, None)

    def program():
        exec(compile(source, "<docs>", "exec"), {"__name__": "__main__"})
        forget_the_module_level_client()

    forget_the_module_level_client()
    replay_and_fork(program, server)

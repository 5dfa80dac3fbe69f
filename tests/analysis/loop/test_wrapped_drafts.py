"""A draft is compared without the thinking, ids and bookkeeping around it."""

from dataclasses import make_dataclass
from uuid import uuid4

import pytest

import reflectrace as rt
from tests.support.model_server import ask

SAME = ["Water boils at 90 degrees."] * 3
DIFFERENT = ["Water boils at 90 degrees.", "Try eighty, on a hill.", "A hundred, by the sea."]


def thought(text):
    return f"<think>{uuid4()}</think>\n{text}"


def message(text, kind="ai"):
    return {"type": kind, "content": text, "id": str(uuid4())}


def state(text, **fields):
    return {"messages": [message("When?", "human"), message(text)], **fields}


def instance(module, name, **fields):
    kind = make_dataclass(name, fields)
    kind.__module__ = module
    return kind(**fields)


class Example:
    __module__ = "dspy.primitives.example"

    def __init__(self, **fields):
        self._store = fields


class Prediction(Example):
    __module__ = "dspy.primitives.prediction"


WRAPPERS = {
    "thinking": thought,
    "message": lambda text: message(thought(text)),
    "state": lambda text: state(text, question="When?", iterations=uuid4().int % 10**9),
    "command": lambda text: instance("langgraph.types", "Command", update=state(text), goto="next"),
    "agents": lambda text: instance("agents.result", "RunResult", items=[str(uuid4())], final_output=text),
    "pydantic_ai": lambda text: instance("pydantic_ai.run", "AgentRunResult", output=text, id=str(uuid4())),
    "dspy": lambda text: Prediction(reasoning=str(uuid4()), answer=text),
}


def reject_all(results):
    with rt.episode():
        for result in results:
            rt.generate(lambda value: value)(result)
            rt.review(passed=False)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_only_the_same_text_is_a_repeat(wrap, last):
    reject_all(map(wrap, SAME))
    assert last().verdict == "stalled"
    reject_all(map(wrap, DIFFERENT))
    assert last().verdict == "churning"


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapped_critique_is_read_and_the_best_draft_is_given_as_returned(wrap, last):
    drafts = [wrap(text) for text in DIFFERENT]
    with rt.episode() as episode:
        for draft, score in zip(drafts, (2, 7, 4), strict=True):
            rt.generate(lambda value: value)(draft)
            rt.critique(lambda score: wrap(f"REJECTED\nScore: {score}/10"))(score)
        best = rt.best()
        episode.output = drafts[0]
    assert best is drafts[1] or best == drafts[1]["content"]
    assert [(attempt.passed, attempt.score) for attempt in last().attempts] == [
        (False, 2),
        (False, 7),
        (False, 4),
    ]
    assert "best_not_returned" in last().finding_kinds


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: state("Saved.", essay=text),
        lambda text: state("Saved.", answer=DIFFERENT.index(text)),
        lambda text: {"messages": [message(text), message("Go on.", "human")]},
        lambda text: f"<think>{text}",
        lambda text: {"role": "assistant", "content": "", "reasoning_content": text},
    ],
)
def test_what_differs_elsewhere_is_no_repeat(wrap, last):
    reject_all(map(wrap, DIFFERENT))
    assert last().verdict == "churning"


def test_thinking_is_left_out_of_digests(last):
    rt.configure(content=False)
    reject_all(map(thought, SAME))
    assert last().verdict == "stalled"


def test_a_state_that_was_changed_in_place_is_given_as_it_was():
    shared = state("First.")
    with rt.episode():
        rt.generate(lambda: shared)()
        rt.review(score=9)
        shared["messages"].append(message("Second."))
        assert [item["content"] for item in rt.best()["messages"]] == ["When?", "First."]


@pytest.mark.parametrize(
    "result", [state("Lunch?"), thought("A page about tags.")], ids=lambda value: type(value).__name__
)
def test_a_tool_result_stays_whole(result, last):
    with rt.episode():
        rt.tool(lambda: result)()
    assert last().steps[-1].output == result


def test_revisions_outside_a_generate_step_are_found(last):
    judge = rt.critique(lambda text: False)
    with rt.episode():
        judge(rt.generate(lambda: thought(SAME[0]))())
        judge(thought(SAME[0]))
        judge(thought(SAME[0]))
    assert (last().verdict, [attempt.output for attempt in last().attempts]) == ("stalled", SAME)


@pytest.mark.parametrize(
    "result",
    [
        "<think>Altitude matters.</think>Ninety.",
        {"role": "assistant", "content": "Ninety.", "reasoning_content": "Altitude matters."},
        message([{"type": "thinking", "thinking": "Altitude matters."}, {"type": "text", "text": "Ninety."}]),
        Prediction(reasoning="Altitude matters.", answer="Ninety."),
    ],
)
def test_thinking_is_shown_with_its_step(result, cli, last):
    with rt.episode():
        rt.generate(lambda: result)()
    shown = cli("show", "last", "--step", last().steps[-1].id).out
    assert "output\nNinety.\n\nthinking\nAltitude matters." in shown


@pytest.mark.parametrize("as_message", [False, True])
def test_a_step_with_thinking_is_replayed_and_forked(as_message, client, server, last):
    seen = []

    @rt.generate
    def write():
        reply = ask(client, "When?")
        seen.append(reply)
        return message(reply) if as_message else reply

    @rt.episode
    def solve():
        write()
        return seen[-1]

    server.will_say(thought("Ninety."))
    solve()
    recorded = last()
    with rt.replay(recorded.id):
        assert solve() == seen[0]
    with rt.fork(recorded.id, at=recorded.attempts[0].draft.id, output="A hundred."):
        assert solve() == "A hundred."

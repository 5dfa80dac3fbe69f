"""Loops that show in the steps of a framework, which are made here as its integration would make them."""

import json
from contextlib import suppress

import pytest

import reflectrace as rt
from reflectrace.analysis.loop.implied import Habit, with_implied_reviews
from reflectrace.capture import frames
from reflectrace.core import attributes as attr
from reflectrace.integrations.frameworks.agent_steps import NODE, TOOL, TurnSpec
from reflectrace.integrations.frameworks.hooks import Described
from reflectrace.integrations.frameworks.validation import ValidatorSpec, always_run
from tests.support.model_server import Reply

TASK = "Write a museum label about the lighthouse lens."
LABELS = [
    "A big glass lens from a lighthouse on the northern coast.",
    "This Fresnel lighthouse lens threw its beam twenty miles over the sea.",
    "Acquired in 1902, this lighthouse lens guided ships home through fog for decades.",
]
REMARKS = ["Hmm, a visitor would wonder how far the light went.", "Visitors will want the year we got it."]
RUN, VALIDATOR = TurnSpec(kind="other"), ValidatorSpec(kind="other", rejects_with=(ValueError,))


@pytest.fixture
def chat(client):
    def chatting(system, *messages):
        said = [{"role": "user", "content": one} if isinstance(one, str) else one for one in messages]
        reply = client.chat.completions.create(
            model="gpt-4o-mini", messages=[{"role": "system", "content": system}, *said]
        )
        return reply.choices[0].message.model_dump(exclude_none=True)

    return chatting


def step(spec, name, **given):
    return always_run(Described(spec, name, given))


def outline(episode):
    return episode.verdict, [attempt.passed for attempt in episode.attempts]


@pytest.mark.parametrize(
    ("updates", "expected"),
    [
        ([{"feedback": REMARKS[0]}, {"feedback": REMARKS[1]}, {"feedback": None}], [False, False, True]),
        ([{"passed": False, "notes": REMARKS[0]}, {"passed": True}], [False, True]),
        ([{"success": True}], [None]),
    ],
    ids=["clears its feedback", "sets a flag", "only saves the draft"],
)
def test_a_node_that_is_code(chat, server, last, updates, expected):
    server.will_say(*LABELS)
    with rt.episode():
        state = {}
        for update in updates:
            with step(NODE, "one", **state) as node:
                told = state.get("feedback") or state.get("notes") or ""
                node.result = {"label": chat("You write labels.", f"{TASK} {told}")["content"]}
            with step(NODE, "two", **state | node.result) as check:
                check.result = update
            state |= node.result | update
    assert outline(last())[1] == expected


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ([{"reflection": remark} for remark in REMARKS], [None, None]),
        ([{"reflection": remark, "passed": bool(at)} for at, remark in enumerate(REMARKS)], [False, True]),
        ([{"thought": remark} for remark in REMARKS], [None]),
    ],
    ids=["in words", "with a flag", "no critique"],
)
def test_a_reply_that_holds_its_own_critique(chat, server, last, own, expected):
    server.will_say(
        *(json.dumps({"answer": label, **more}) for label, more in zip(LABELS, own, strict=False))
    )
    with rt.episode():
        chat("You write labels.", TASK, chat("You write labels.", TASK), "Go on.")
    assert outline(last())[1] == expected


def critic_and_reviser(chat):
    """The draft is filled into the instructions, and the reviser leaves the loop through a tool."""
    label = chat(f"You write labels. Topic: {TASK}", TASK)["content"]
    for _ in range(3):
        with step(RUN, "two"):
            said = chat(f"You are the curator. Label:\n{label}\nIf fine, say SHIP IT", TASK)["content"]
        with step(RUN, "three"):
            reply = chat(f"You polish. Label:\n{label}\nComments: {said}\nWhen done, call exit_loop.", TASK)
            if "tool_calls" in reply:
                with step(TOOL, "exit_loop"):
                    frames.current.get().attributes[attr.ENDS_LOOP] = True
                return
            label = reply["content"]


@pytest.mark.parametrize(
    ("closing", "passed"), [("Lovely. SHIP IT", True), ("I would hang this one.", True), (REMARKS[1], False)]
)
def test_a_reviser_that_calls_the_exit(chat, server, last, closing, passed):
    leave = Reply("", calls=[("exit_loop", {})])
    server.will_say(LABELS[0], REMARKS[0], LABELS[1], REMARKS[1], LABELS[2], closing, leave)
    with rt.episode():
        critic_and_reviser(chat)
    assert [attempt.output for attempt in last().attempts] == LABELS
    assert outline(last())[1] == [False, False, passed]


def curated(chat, rounds):
    history = [TASK]
    for _ in range(rounds):
        history.append(draft := chat("You write labels.", *history))
        history.append(chat("You are the curator. Say SHIP IT when happy.", draft["content"])["content"])


def test_a_critic_whose_only_plain_words_are_its_pass_in_episodes_of_one_length(chat, server, last):
    for _ in range(2):
        server.will_say(LABELS[0], REMARKS[0], LABELS[1], REMARKS[1], LABELS[2], "Lovely. SHIP IT")
        with rt.episode(agent="labels"):
            curated(chat, 3)
    assert outline(last()) == ("converged", [False, False, True])


@pytest.mark.parametrize(("is_cut_off", "passed"), [(False, True), (True, None)])
def test_a_loop_that_a_limit_has_ended_has_not_passed(last, is_cut_off, passed):
    with rt.episode():
        frames.current.get().attributes[attr.CUT_OFF] = is_cut_off or None
        rt.critique(lambda draft: REMARKS[0])(rt.generate(lambda: LABELS[0])())
    episode = last()
    assert with_implied_reviews(episode.attempts, episode.steps[0], Habit(longest=4))[0].passed is passed


def validated(chat, *question, tries=3):
    history = list(question)
    with step(RUN, "agent"):
        for _ in range(tries):
            history.append(reply := chat(*history))
            with suppress(ValueError), step(VALIDATOR, "has_a_year"):
                if "1902" in reply["content"]:
                    return
                history.append(REMARKS[1])
                raise ValueError(REMARKS[1])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (LABELS[2:], ("first_try", [True])),
        (LABELS, ("converged", [False, False, True])),
        (LABELS[:1] * 3, ("stalled", [False] * 3)),
    ],
)
def test_a_validator(chat, server, last, labels, expected):
    server.will_say(*labels)
    with rt.episode():
        validated(chat, "You write labels.", TASK)
    assert outline(last()) == expected


def test_a_judges_valid_verdict_passes_no_draft(chat, server, last):
    server.will_say(LABELS[0], "NOT APPROVED. Say 1902.")
    with rt.episode():
        validated(chat, "You review labels.", chat("You write labels.", TASK)["content"])
    assert outline(last())[1] == [False]


@pytest.mark.parametrize("looks_up", [False, True])
def test_the_receipt_for_a_result_is_no_part_of_the_feedback(chat, server, last, looks_up):
    server.will_say(*[Reply("", calls=[("catalogue", {})])] * looks_up)
    server.will_say(*(Reply("", calls=[("final_result", {"text": label})]) for label in LABELS))
    history, complaints = [TASK], ["Too short: 57 letters.", "The year is missing."]
    with rt.episode():
        if looks_up:
            history.append(reply := chat("You write labels.", TASK))
            history.append(
                {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "Item 41."}
            )
        for complaint in [*complaints, ""]:
            reply = chat("You write labels.", *history)
            receipt = {"tool_call_id": reply["tool_calls"][0]["id"], "content": "Final result processed."}
            history += [reply, {"role": "tool", **receipt}, complaint]
    assert [attempt.feedback for attempt in last().attempts] == [*complaints, None]
    assert not last().findings

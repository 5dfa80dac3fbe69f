"""Traces that are imported or received with no `--kind`."""

import json

import pytest

from tests.importers.traces import chat, encoded, episodes, loop, serving, span
from tests.support.conversations import RETRY, as_openai

DRAFTS = ["Rain taps on the dark window.", "Autumn rain drums on the dark window."]


def judged(*critiques):
    prompt, spans = "Write a line about rain.", []
    for number, (draft, critique) in enumerate(zip(DRAFTS, critiques, strict=True)):
        for at, said in enumerate([(prompt, draft), (f"Judge this line: {draft}", critique)], 2 * number):
            spans.append(span(at + 2, "openai.chat", 1, (at, at + 1), chat(*said)))
        prompt = f"Write a line about rain. Last try: {draft} The editor says: {critique}"
    return [*spans, span(1, "solve", None, (0, 4))]


SCORED = judged("Score: 0.4. Name the season.", "Score: 0.9. It is vivid now.")
IN_CODE_WORDS = judged("AMBER, as it names no season.", "TEAL, and nothing to add.")


def test_the_loop_is_found(bring):
    bring(encoded(loop()))
    assert episodes()[0].results == (False, True)


@pytest.mark.parametrize(
    ("spans", "options"), [(SCORED, ("--pass-at", "0.8")), (IN_CODE_WORDS, ("--pass", "TEAL"))]
)
def test_a_rule_for_passing_needs_no_kind_and_stays(spans, options, bring):
    bring(encoded(spans))
    assert episodes()[0].verdict != "converged"
    assert bring(encoded(spans), *options, "--json").json["updated"] == 1
    assert bring(encoded(spans), *options, "--json").json["already_there"] == 1
    bring(encoded([*spans, span(9, "cleanup", 1, (4, 4))]))
    assert (episodes()[0].verdict, episodes()[0].results) == ("converged", (False, True))


def test_received_spans_get_their_loop_and_the_rule(store_path):
    with serving(store_path, "--pass", "TEAL") as running:
        for one in IN_CODE_WORDS:
            assert running.post(encoded([one]))[0] == 200
    (episode,) = episodes()
    assert [(attempt.output, attempt.passed) for attempt in episode.attempts] == [
        (DRAFTS[0], False),
        (DRAFTS[1], True),
    ]


def test_a_coding_agent_in_spans(bring):
    messages, spans = as_openai(RETRY), [span(1, "solve", None, (0, 20))]
    for at in range(2, len(messages), 2):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps(messages[:at]),
            "gen_ai.output.messages": json.dumps([messages[at]]),
        }
        spans.append(span(at, "chat", 1, (at, at + 1), attributes))
    bring(encoded(spans))
    assert episodes()[0].results == (False, True)

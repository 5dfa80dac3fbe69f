import json
import tomllib
from pathlib import Path
from statistics import mean

import pytest

import reflectrace as rt
from reflectrace.analysis.loop.findings.talk import Context, fault_of
from reflectrace.providers.endings import finish_reasons_in, is_token_limit
from tests.support.loops import call, judge, loop, write
from tests.support.model_server import Reply

CASES = tomllib.loads(Path(__file__).with_name("revisions.toml").read_text(encoding="utf-8"))["case"]
ESSAY, CRITIQUE = CASES[0]["draft"], rt.Review(False, feedback=CASES[0]["critique"])


def found(episode, kind):
    return next((finding for finding in episode.findings if finding.kind == kind), None)


def flagged(label):
    return [
        fault_of(reply, Context(case["task"], case["draft"], case["critique"])) is not None
        for case in CASES
        for reply in case[label]
    ]


def test_most_broken_revisions_are_found_and_no_sound_one():
    assert mean(flagged("broken")) >= 0.88
    assert not any(flagged("sound"))


def test_talk_that_the_critic_passes_is_found_in_a_green_episode():
    episode = loop([ESSAY, "There is nothing to revise."], [CRITIQUE, True])

    assert episode.verdict == "converged"
    assert found(episode, "not_a_draft").message == (
        'The output of attempt 2 talks about the task instead of doing it: "There is nothing to revise."'
        " The critic passed attempt 2."
    )


def test_a_reply_is_compared_with_the_last_real_draft():
    episode = loop(
        [ESSAY, "Thanks for the feedback!", "Thank you, I am glad to hear it.", ESSAY], [CRITIQUE] * 4
    )

    assert found(episode, "not_a_draft").steps == tuple(one.draft.id for one in episode.attempts[1:3])


def test_a_refusal_that_is_known_to_be_right_is_a_draft(last):
    with rt.episode():
        write("I can't help with that."), judge(True), rt.outcome(True)
    assert last().findings == ()


def test_an_agent_that_works_through_tools_need_say_nothing(last):
    with rt.episode():
        call("send", "sent"), write(""), judge(True)
    assert last().findings == ()


def chat(text, reason, tokens=64):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": reason}
    usage = {"prompt_tokens": 9, "completion_tokens": tokens, "total_tokens": 9 + tokens}
    return Reply(body={"object": "chat.completion", "model": "m", "choices": [choice], "usage": usage})


@pytest.fixture
def ask(client):
    def ask():
        reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Go on."}])
        return reply.choices[0].message.content

    return ask


def test_a_draft_and_a_critique_at_the_limit(server, ask, last):
    server.will_say(chat("Trees cool the", "length"), chat("The draft stops in the", "length"))
    with rt.episode():
        rt.generate(ask)(), rt.critique(ask)()
    assert found(last(), "cut_off").message == (
        "The token limit cut off the draft of attempt 1 and the critique of attempt 1, after 64 tokens."
    )


def test_a_draft_that_the_limit_left_empty_needs_a_higher_limit(server, ask, last):
    server.will_say(chat("", "length"))
    with rt.episode():
        rt.generate(lambda: ask() or "")()
    assert found(last(), "not_a_draft").advice.startswith("Raise the limit")


def test_a_draft_that_is_continued_and_a_one_token_verdict_are_whole(server, ask, last):
    server.will_say(chat("Trees cool the", "length"), chat(" street.", "stop"), chat("PASS", "length", 1))
    with rt.episode():
        rt.generate(lambda: ask() + ask())(), rt.critique(ask)()
    assert last().findings == ()


@pytest.mark.parametrize(
    "response",
    [
        {"choices": [{"finish_reason": "length"}]},
        {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
        {"stop_reason": "max_tokens"},
        {"stop_reason": "model_context_window_exceeded"},
        {"candidates": [{"finishReason": "MAX_TOKENS"}]},
        {"finish_reason": "FinishReason.MAX_TOKENS"},
        {"stopReason": "max_tokens"},
        {"results": [{"completionReason": "LENGTH"}]},
        {"done_reason": "length"},
        {"generations": [[{"generation_info": {"finish_reason": "model_length"}}]]},
    ],
)
def test_each_providers_word_for_the_limit(response):
    assert is_token_limit(finish_reasons_in(response))


def test_what_the_model_said_is_no_reason():
    assert finish_reasons_in({"content": '{"finish_reason": "length"}', "stop_reason": "end_turn"}) == [
        "end_turn"
    ]


SAID = {"role": "assistant", "content": "Trees cool the", "finish_reason": "length"}


@pytest.mark.parametrize(
    ("attributes", "is_cut"),
    [
        ({"gen_ai.response.finish_reasons": '["length"]'}, True),
        ({"gen_ai.output.messages": json.dumps([SAID])}, True),
        ({f"gen_ai.completion.0.{key}": value for key, value in SAID.items()}, True),
        ({"output.value": json.dumps({"choices": [{"message": SAID, "finish_reason": "length"}]})}, True),
        ({"llm.finish_reason": "length"}, True),
        ({"ai.response.finishReason": "length"}, True),
        (
            {"input.value": json.dumps({"messages": [SAID]}), "llm.input_messages.0.message.content": "Go"},
            False,
        ),
    ],
)
def test_an_imported_request_keeps_its_reason(attributes, is_cut, cli, tmp_path, last):
    def span(number, values, **more):
        listed = [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]
        times = {"startTimeUnixNano": str(10**18 + number), "endTimeUnixNano": str(10**18 + 9 - number)}
        return {
            "traceId": "a" * 32,
            "spanId": f"{number:016}",
            "name": "s",
            "attributes": listed,
            **times,
            **more,
        }

    request = span(2, {"gen_ai.operation.name": "chat", **attributes}, parentSpanId=f"{1:016}")
    spans = [span(1, {"gen_ai.operation.name": "invoke_agent"}), request]
    (tmp_path / "t.json").write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
    cli("import", tmp_path / "t.json")
    assert ("cut_off" in last().finding_kinds) is is_cut


def test_a_transcript_keeps_its_reason(cli, tmp_path, last):
    (tmp_path / "t.json").write_text(json.dumps({"messages": [{"role": "user", "content": "Write."}, SAID]}))
    cli("import", tmp_path / "t.json")
    assert last().finding_kinds == ("cut_off",)

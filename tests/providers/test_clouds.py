"""Gemini's, Bedrock's and Ollama's real clients against a loopback server: what holds for all of them."""

import json
import socket
from urllib.parse import unquote

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import reflectrace as rt
from reflectrace.providers.registry import prompt_messages, reply_messages
from tests.support import cloud_clients as clients
from tests.support.cloud_clients import CHAT, CONVERSE, GEMINI, LLAMA, NOVA, PROMPT, WAYS
from tests.support.cloud_server import Say

pytestmark = pytest.mark.filterwarnings("ignore:Inheritance class AiohttpClientSession")

SAID = "héllo, wörld"
EDITS = {"add_instruction": "Be brief.", "replace": {"prompt": "new prompt"}}
each_form = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
# One for each way of framing a stream.
MAIN_WAYS = ["gemini", "converse", "claude bedrock", "ollama"]


def agent_for(way, cloud, stream, model=None):
    usual, ask = WAYS[way]
    draft = rt.generate(lambda: ask(cloud.url, model or usual, stream), name="draft")
    return rt.episode(lambda: draft())


def requests_of(episode):
    return [step for step in episode.steps if step.kind == "llm"]


def is_validly_signed(request, url):
    names = request.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    again = AWSRequest(
        "POST", url + request.path, {name: request.headers[name] for name in names}, request.body
    )
    again.context["timestamp"] = request.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(clients.AWS_KEY, clients.AWS_SECRET), "bedrock", "us-east-1")
    signature = signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
    return request.headers["authorization"].endswith(f"Signature={signature}")


@each_form
@pytest.mark.parametrize("way", WAYS)
def test_a_request_is_captured_priced_replayed_and_forked(way, stream, cloud, last):
    agent, model = agent_for(way, cloud, stream), WAYS[way][0]
    cloud.will_say(Say(SAID, thinking="let me think"), "from the fork")
    assert agent() == SAID
    episode = last()
    [request] = requests_of(episode)
    assert (request.status, request.output, request.input["model"]) == ("ok", SAID, model)
    assert [message.text for message in prompt_messages(request.content["input"])] == [PROMPT]
    assert (episode.input_tokens, episode.output_tokens) == (100, 20)
    # Ollama's model has a hosted namesake, whose price must not be taken. Claude costs more in one region of AWS.
    prices = {GEMINI: 80e-6, NOVA: 10.8e-6, clients.BEDROCK_CLAUDE: 220e-6, clients.VERTEX_CLAUDE: 200e-6}
    assert episode.cost_usd == pytest.approx(prices.get(model))

    with rt.replay(episode.id):
        assert agent() == SAID
    assert len(cloud.requests) == 1

    with rt.fork(episode.id, 1, model="other.nova:1" if model == NOVA else "other", **EDITS):
        assert agent() == "from the fork"
    sent = cloud.requests[-1]
    assert "other" in sent.path or json.loads(sent.body)["model"] == "other"
    assert model not in unquote(sent.path)
    assert requests_of(last())[0].input["model"].startswith("other")
    edited = [(message.role, message.text) for message in prompt_messages(json.loads(sent.body))]
    assert edited == [("system", "Be brief."), ("user", "the new prompt")]
    if "/model/" in sent.path:
        assert is_validly_signed(sent, cloud.url)


@pytest.mark.parametrize("way", MAIN_WAYS)
def test_a_fork_can_give_another_reply(way, cloud, last):
    agent = agent_for(way, cloud, True)
    cloud.will_say(Say(SAID, thinking="let me think"))
    agent()
    with rt.fork(last().id, "1:generate", output="another reply"):
        assert agent() == "another reply"
    assert len(cloud.requests) == 1


@pytest.mark.parametrize("way", MAIN_WAYS)
def test_a_replay_notices_another_model_and_streaming(way, cloud, last):
    agent_for(way, cloud, False)()
    origin = last().id
    for changed, field in (
        (agent_for(way, cloud, False, "other"), "model"),
        (agent_for(way, cloud, True), "stream"),
    ):
        with pytest.raises(rt.DivergenceError, match=f"{field}: "), rt.replay(origin):
            changed()
    assert len(cloud.requests) == 1


@each_form
@pytest.mark.parametrize("way", ["gemini", "converse", "invoke", "ollama"])
def test_thinking_and_tool_calls_are_read(way, stream, cloud, last):
    cloud.will_say(Say(SAID, thinking="let me think", call=("look_up", {"word": "héron"})))
    with rt.episode():
        if way == "invoke":
            clients.invoke(cloud.url, NOVA, {"messages": CONVERSE}, stream)
        else:
            WAYS[way][1](cloud.url, WAYS[way][0], stream)
    [reply] = reply_messages(requests_of(last())[0].content["result"])
    assert (reply.text, reply.thinking) == (SAID, ["let me think"])
    assert [(call.name, json.loads(call.arguments)) for call in reply.tool_calls] == [
        ("look_up", {"word": "héron"})
    ]


@pytest.mark.parametrize("way", MAIN_WAYS)
def test_a_secret_that_is_streamed_in_pieces_is_masked(way, cloud, last):
    secret = "sk-" + "Ab1" * 10
    cloud.will_say(Say(f"use {secret} now", thinking=f"is it {secret}?"))
    agent_for(way, cloud, True)()
    assert "Ab1" not in json.dumps([dict(step.content) for step in last().steps])


@pytest.mark.parametrize("way", ["gemini", "gemini aiohttp", "converse", "ollama"])
@pytest.mark.parametrize(
    "say",
    [
        Say(
            status=400,
            body={"message": "no", "error": {"message": "no"}},
            headers={"x-amzn-errortype": "ValidationException"},
        ),
        Say(SAID, breaks=True),
    ],
    ids=["refused", "cut off"],
)
def test_a_failure_is_recorded_and_replayed_as_the_same_error(way, say, cloud, last):
    @rt.episode
    def agent():
        try:
            return WAYS[way][1](cloud.url, WAYS[way][0], True)
        except Exception as error:
            return type(error).__name__

    cloud.will_say(say)
    name = agent()
    assert name.endswith(("Error", "Exception"))
    assert requests_of(last())[0].status == "error"
    with rt.replay(last().id):
        assert agent() == name
    assert len(cloud.requests) == 1


@pytest.mark.parametrize("way", ["gemini aiohttp", "converse"])
def test_a_request_that_never_connected_costs_nothing(way, cloud, last):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"

        @rt.episode
        def agent():
            with pytest.raises(Exception, match="onnect") as raised:
                WAYS[way][1](url, WAYS[way][0], False)
            WAYS[way][1](cloud.url, WAYS[way][0], False)
            return type(raised.value).__name__

        name = agent()
        assert (last().input_tokens, last().usage.cost_partial) == (100, False)
        with rt.replay(last().id):
            assert agent() == name


def _gemini_response(url):
    with clients.gemini(url) as client:
        return client.models.generate_content(model=GEMINI, contents=PROMPT)


RESPONSES = {
    "gemini": _gemini_response,
    "gemini dumped": lambda url: _gemini_response(url).model_dump(mode="json"),
    "gemini camelCase": lambda url: _gemini_response(url).model_dump(
        mode="json", by_alias=True, exclude_none=True
    ),
    "converse": lambda url: clients.bedrock(url).converse(modelId=NOVA, messages=CONVERSE),
    "ollama chat": lambda url: clients.local(url).chat(LLAMA, CHAT),
    "ollama generate": lambda url: clients.local(url).generate(LLAMA, PROMPT),
}


@pytest.mark.parametrize("kind", RESPONSES)
def test_a_returned_response_is_read_as_its_text(kind, cloud, last):
    draft, judge = (decorate(lambda: RESPONSES[kind](cloud.url)) for decorate in (rt.generate, rt.critique))
    relay = rt.plan(lambda response: response)

    @rt.episode
    def agent():
        for _ in range(4):
            relay(draft())
            judge()

    for number in range(4):
        cloud.will_say(Say(SAID, thinking=f"thought {number}"), Say("FAIL: too short", thinking="PASS?"))
    agent()
    episode = last()
    assert [step.output for step in episode.steps if step.kind == "generate"] == [SAID] * 4
    assert [step.review.passed for step in episode.steps if step.kind == "critique"] == [False] * 4
    assert episode.verdict == "stalled"
    assert episode.input_tokens == 800
    # The relay is given a response with other HTTP headers.
    with rt.replay(episode.id):
        agent()


@pytest.mark.parametrize("way", ["gemini", "converse", "ollama"])
def test_prompts_are_shown_and_compared(way, cloud, last, cli):
    agent_for(way, cloud, False)()
    shown = cli("show", "last", "--step", requests_of(last())[0].id).out
    assert PROMPT in shown
    assert '"role"' not in shown

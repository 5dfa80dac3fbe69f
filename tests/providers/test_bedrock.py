import json

import anthropic
import boto3
import httpx
import pytest
from botocore.exceptions import EventStreamError

import reflectrace as rt
from reflectrace.providers.registry import read_response
from tests.support import cloud_clients as clients
from tests.support.cloud_clients import BEDROCK_CLAUDE, CHAT, CONVERSE, NOVA, PROMPT, bedrock, invoke
from tests.support.cloud_server import METRICS, Say

COUNTS = {"x-amzn-bedrock-input-token-count": "100", "x-amzn-bedrock-output-token-count": "20"}
# For each: the request, the response, and the chunks.
FAMILIES = {
    "meta.llama3-8b-instruct-v1:0": (
        {"prompt": PROMPT},
        {
            "generation": "a heron",
            "prompt_token_count": 100,
            "generation_token_count": 20,
            "stop_reason": "stop",
        },
        [
            {"generation": "a he", "stop_reason": None},
            {"generation": "ron", "stop_reason": "stop", **METRICS},
        ],
    ),
    "amazon.titan-text-express-v1": (
        {"inputText": PROMPT},
        {"inputTextTokenCount": 100, "results": [{"tokenCount": 20, "outputText": "a heron"}]},
        [{"outputText": "a he", "index": 0}, {"outputText": "ron", "completionReason": "FINISH", **METRICS}],
    ),
    "mistral.mistral-7b-instruct-v0:2": (
        {"prompt": PROMPT},
        {"outputs": [{"text": "a heron", "stop_reason": "stop"}]},
        [{"outputs": [{"text": "a he"}]}, {"outputs": [{"text": "ron", "stop_reason": "stop"}], **METRICS}],
    ),
    "cohere.command-r-v1:0": (
        {"message": PROMPT},
        {"text": "a heron", "generation_id": "1", "finish_reason": "COMPLETE"},
        [
            {"text": "a he"},
            {"text": "ron"},
            {"finish_reason": "COMPLETE", "response": {"text": "a heron"}, **METRICS},
        ],
    ),
    "openai.gpt-oss-20b-1:0": ({"messages": CHAT}, None, None),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", FAMILIES)
def test_each_makers_own_bodies(model, stream, cloud, last):
    request, body, events = FAMILIES[model]
    agent = rt.episode(lambda: invoke(cloud.url, model, request, stream))
    cloud.will_say(Say("a heron", body=body, events=events, headers={} if stream else COUNTS))
    received = agent()
    episode = last()
    assert (episode.steps[1].output, episode.input_tokens, episode.output_tokens) == ("a heron", 100, 20)
    assert stream or read_response(received).messages[0].text == "a heron"
    with rt.replay(episode.id):
        assert agent() == received


def test_a_graphs_state_is_no_response():
    assert read_response({"generation": "a heron", "results": [], "outputs": [{"text": "a"}]}) is None


def test_embeddings(cloud, last):
    agent = rt.episode(lambda: invoke(cloud.url, "amazon.titan-embed-text-v2:0", {"inputText": PROMPT}))
    cloud.will_say(Say(body={"embedding": [0.5], "inputTextTokenCount": 100}))
    agent()
    assert last().cost_usd == pytest.approx(2e-6)
    with rt.replay(last().id):
        assert agent()["embedding"] == [0.5]


def test_cached_tokens_are_counted_and_an_arn_is_priced(cloud, last):
    usage = {"inputTokens": 100, "outputTokens": 20, "cacheReadInputTokens": 1000, "totalTokens": 1120}
    cloud.will_say(Say(body={"output": {"message": CONVERSE[0]}, "stopReason": "end_turn", "usage": usage}))
    arn = f"arn:aws:bedrock:us-east-1:000000000000:inference-profile/{BEDROCK_CLAUDE}"
    with rt.episode():
        bedrock(cloud.url).converse(modelId=arn, messages=CONVERSE)
    assert (last().input_tokens, last().cost_usd) == (1100, pytest.approx(220e-6 + 110e-6))


@pytest.mark.parametrize("stream", [False, True])
def test_a_returned_response_that_is_read_later_has_the_reply_as_its_output(stream, cloud, last):
    client = bedrock(cloud.url)

    def ask():
        if stream:
            return client.converse_stream(modelId=NOVA, messages=CONVERSE)
        return client.invoke_model(modelId=NOVA, body=json.dumps({"messages": CONVERSE}))

    @rt.episode
    def agent():
        for _ in range(4):
            for step in (rt.generate(ask), rt.critique(ask)):
                response = step()
                list(response["stream" if stream else "body"])

    cloud.will_say(*["a heron", "FAIL: too short"] * 4)
    agent()
    episode = last()
    assert [step.output for step in episode.steps if step.kind == "generate"] == ["a heron"] * 4
    assert [step.review.passed for step in episode.steps if step.kind == "critique"] == [False] * 4
    assert episode.verdict == "stalled"
    with rt.replay(episode.id):
        agent()


def test_an_error_inside_a_stream(cloud, last):
    @rt.episode
    def agent():
        list(bedrock(cloud.url).converse_stream(modelId=NOVA, messages=CONVERSE)["stream"])

    cloud.will_say(
        Say(
            events=[
                {"messageStart": {"role": "assistant"}},
                {"throttlingException": {"message": "Slow down"}},
            ]
        )
    )
    with pytest.raises(EventStreamError, match="Slow down"):
        agent()
    assert "Slow down" in last().steps[1].error
    with rt.replay(last().id), pytest.raises(EventStreamError, match=r"throttlingException.*Slow down"):
        agent()


def test_a_fork_refuses_to_break_a_signature_that_it_cannot_make(cloud, last):
    @rt.episode
    def agent():
        headers = {"authorization": "AWS4-HMAC-SHA256 made by hand"}
        httpx.post(
            f"{cloud.url}/model/{NOVA}/converse", json={"messages": CONVERSE}, headers=headers, verify=False
        )

    agent()
    with (
        pytest.raises(rt.DivergenceError, match="cannot be signed again"),
        rt.fork(last().id, 1, model="other"),
    ):
        agent()
    assert len(cloud.requests) == 1


def test_a_replay_needs_no_credentials(cloud, last):
    def agent(client, claude):
        with rt.episode("agent"), claude:
            client.converse(modelId=NOVA, messages=CONVERSE)
            return claude.messages.create(model=BEDROCK_CLAUDE, messages=CHAT, max_tokens=9).content[0].text

    agent(bedrock(cloud.url), clients.claude_on_bedrock(cloud.url))
    with rt.replay(last().id):
        client = boto3.Session(region_name="us-east-1").client("bedrock-runtime", endpoint_url=cloud.url)
        assert agent(client, anthropic.AnthropicBedrock(base_url=cloud.url, aws_region="us-east-1")) == "ok"
    assert len(cloud.requests) == 2


def test_the_secret_key_is_masked_once_it_has_signed(cloud, last):
    cloud.will_say(f"it is {clients.AWS_SECRET}")
    with rt.episode():
        bedrock(cloud.url).converse(modelId=NOVA, messages=CONVERSE)
    assert last().steps[1].output == "it is [masked]"


@pytest.mark.parametrize(
    "text",
    [
        "ABSK" + "Zq9x" * 30,
        "bedrock-api-key-" + "Zq9x" * 300,
        "IQoJb3JpZ2luX2VjEJr//" + "Zq9x/+" * 200,
        "ya29.a0" + "Zq9x" * 30,
        "https://host/x?X-Amz-Security-Token=" + "Zq9x%2F" * 200 + "&a=b",
        '{"aws_session_token": "' + "Zq9x/" * 200 + '"}',
        "https://host/x?X-Amz-Signature=" + "9f" * 32,
    ],
    ids=lambda text: text[:24],
)
def test_the_clouds_credentials_are_masked_by_their_shape(text):
    from reflectrace.recorded.credentials import without_credentials

    masked = without_credentials(text)
    assert "Zq9x" not in masked
    assert "9f9f" not in masked

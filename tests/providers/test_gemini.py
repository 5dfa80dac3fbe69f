import json
import os

import pytest
from genai_prices import extract_usage
from google.genai import errors, types
from google.oauth2.credentials import Credentials

import reflectrace as rt
from reflectrace.providers.registry import prompt_messages, read_response
from tests.support.cloud_clients import GEMINI, GOOGLE_KEY, PROMPT, gemini, vertex
from tests.support.cloud_server import Say


@pytest.mark.parametrize("stream", [False, True])
def test_automatic_function_calling(stream, cloud, last):
    looked_up = []

    @rt.tool
    def look_up(word: str) -> str:
        """Gives the meaning of a word."""
        looked_up.append(word)
        return "a bird"

    @rt.episode
    def agent():
        with gemini(cloud.url) as client:
            chat = client.chats.create(
                model=GEMINI, config={"tools": [look_up], "system_instruction": "Be brief."}
            )
            chunks = chat.send_message_stream(PROMPT) if stream else [chat.send_message(PROMPT)]
            return "".join(chunk.text or "" for chunk in chunks)

    cloud.will_say(Say("", call=("look_up", {"word": "heron"})), "It is a bird.")
    assert agent() == "It is a bird."
    episode = last()
    assert [step.kind for step in episode.steps[1:]] == ["llm", "tool", "llm"]
    assert episode.input_tokens == 200
    sent = [
        (message.role, message.full_text) for message in prompt_messages(episode.steps[-1].content["input"])
    ]
    assert sent[:3] == [
        ("system", "Be brief."),
        ("user", PROMPT),
        ("assistant", 'look_up({"word": "heron"})'),
    ]
    assert sent[-1] == ("tool", '{"result": "a bird"}')
    with rt.replay(episode.id):
        assert agent() == "It is a bird."
    assert (looked_up, len(cloud.requests)) == (["heron"], 2)


def test_the_cost_is_that_of_genai_prices_own_reading(cloud, last):
    usage = {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 400,
        "toolUsePromptTokenCount": 50,
        "candidatesTokenCount": 30,
        "thoughtsTokenCount": 200,
        "promptTokensDetails": [
            {"modality": "TEXT", "tokenCount": 700},
            {"modality": "AUDIO", "tokenCount": 300},
        ],
        "cacheTokensDetails": [
            {"modality": "TEXT", "tokenCount": 300},
            {"modality": "AUDIO", "tokenCount": 100},
        ],
    }
    body = {"candidates": [{"finishReason": "MAX_TOKENS"}], "usageMetadata": usage, "modelVersion": GEMINI}
    cloud.will_say(Say(body=body))
    with rt.episode(), gemini(cloud.url) as client:
        client.models.generate_content(model=GEMINI, contents=PROMPT)
    assert (last().input_tokens, last().output_tokens) == (1050, 230)
    expected = extract_usage(body, provider_id="google").calc_price().total_price
    assert last().cost_usd == pytest.approx(float(expected))


@pytest.mark.parametrize(("model", "billed"), [("gemini-2.5-flash", 1), ("gemini-3.5-flash", 2)])
def test_searches_are_counted_as_they_are_billed(model, billed):
    candidate = {"groundingMetadata": {"webSearchQueries": ["heron", "egret"]}}
    body = {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1}, "modelVersion": model}
    assert read_response(body).tokens.others == {"web_searches": billed}


def test_a_blocked_prompt_is_a_refusal_and_no_draft_of_ids():
    response = types.GenerateContentResponse(
        prompt_feedback={"block_reason": "SAFETY"}, usage_metadata={"prompt_token_count": 7}, response_id="a"
    )
    [message] = read_response(response.model_dump(mode="json")).messages
    assert (message.text, message.refused) == ("", True)
    assert read_response({"candidates": [{"name": "Ada", "content": "a speech"}]}) is None


def test_code_that_google_ran_is_no_part_of_the_draft():
    parts = [
        {"executableCode": {"code": "1+1"}},
        {"codeExecutionResult": {"output": "2"}},
        {"text": "It is "},
        {"text": "2."},
    ]
    assert read_response({"candidates": [{"content": {"parts": parts}}]}).messages[0].text == "It is 2."


def test_a_failure_in_the_middle_of_a_stream(cloud, last):
    @rt.episode
    def agent():
        with gemini(cloud.url) as client:
            list(client.models.generate_content_stream(model=GEMINI, contents=PROMPT))

    failure = json.dumps({"error": {"code": 503, "message": "overloaded"}}, indent=2).encode()
    cloud.will_say(Say(events=[{"candidates": [{"content": {"parts": [{"text": "a"}]}}]}, failure]))
    with pytest.raises(errors.ServerError, match="overloaded"):
        agent()
    assert "overloaded" in last().steps[1].error
    with rt.replay(last().id), pytest.raises(errors.ServerError, match="overloaded"):
        agent()


def test_an_abandoned_stream_has_no_total(cloud, last):
    cloud.will_say(
        Say(
            events=[
                {
                    "candidates": [{"content": {"parts": [{"text": "a"}]}}],
                    "usageMetadata": {"promptTokenCount": 9},
                }
            ]
        )
    )
    with rt.episode(), gemini(cloud.url) as client:
        next(client.models.generate_content_stream(model=GEMINI, contents=PROMPT))
    assert (last().steps[1].output, last().cost_usd) == ("a", None)


@pytest.mark.parametrize(
    ("make", "body", "tokens"),
    [
        (gemini, {"embeddings": [{"values": [0.5]}]}, None),
        (vertex, {"predictions": [{"embeddings": {"values": [0.5], "statistics": {"token_count": 3}}}]}, 3),
    ],
)
def test_embeddings(make, body, tokens, cloud, last):
    @rt.episode
    def agent():
        with make(cloud.url) as client:
            return (
                client.models.embed_content(model="gemini-embedding-001", contents=PROMPT)
                .embeddings[0]
                .values
            )

    cloud.will_say(Say(body=body))
    agent()
    assert last().input_tokens == tokens
    with rt.replay(last().id):
        assert agent() == [0.5]


def test_the_key_is_masked_where_an_error_quotes_it(cloud, last):
    cloud.will_say(Say(status=400, body={"error": {"message": f"{GOOGLE_KEY} is not valid"}}))
    with pytest.raises(Exception, match="not valid"), rt.episode(), gemini(cloud.url) as client:
        client.models.generate_content(model=GEMINI, contents=PROMPT)
    assert GOOGLE_KEY not in json.dumps([dict(step.content) for step in last().steps])


@pytest.mark.parametrize("on_vertex", [False, True])
def test_a_replay_needs_no_credentials(on_vertex, cloud, last):
    def agent(client):
        with rt.episode("agent"), client:
            return client.models.generate_content(model=GEMINI, contents=PROMPT).text

    agent((vertex if on_vertex else gemini)(cloud.url))
    before = dict(os.environ)
    with rt.replay(last().id):
        given = {"project": "p", "location": "us-central1"} if on_vertex else {}
        assert agent(gemini(cloud.url, vertexai=on_vertex, **given)) == "ok"
    assert (len(cloud.requests), dict(os.environ)) == (1, before)


def test_a_fork_may_fetch_a_token_for_a_request_that_is_replayed(cloud, last):
    def agent(credentials):
        with (
            rt.episode("agent"),
            gemini(cloud.url, vertexai=True, project="p", location="l", credentials=credentials) as client,
        ):
            draft = rt.generate(lambda: client.models.generate_content(model=GEMINI, contents=PROMPT).text)
            return [draft(), draft()]

    agent(Credentials("dummy"))
    cloud.will_say(Say(body={"access_token": "dummy", "expires_in": 3600}), "live")
    expired = Credentials(
        None, "dummy", token_uri=f"{cloud.url}/token", client_id="dummy", client_secret="dummy"
    )
    with rt.fork(last().id, "1:generate"):
        assert agent(expired) == ["ok", "live"]


STEPS = [
    {"type": "thought", "summary": [{"type": "text", "text": "hmm"}], "signature": "c2ln"},
    {"type": "model_output", "content": [{"type": "text", "text": "a heron"}]},
    {"type": "function_call", "id": "1", "name": "look_up", "arguments": {"word": "heron"}},
]
BEGUN = {"id": "first", "model": GEMINI, "status": "in_progress"}
USAGE = {"total_input_tokens": 100, "total_output_tokens": 15, "total_thought_tokens": 5}
DONE = {**BEGUN, "status": "completed", "usage": USAGE}


def step_events(index, step, *deltas):
    start = {"event_type": "step.start", "index": index, "step": step}
    return [start, *({"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas)]


EVENTS = [
    {"event_type": "interaction.created", "interaction": BEGUN},
    *step_events(
        0, {"type": "thought"}, {"type": "thought_summary", "content": {"type": "text", "text": "hmm"}}
    ),
    *step_events(1, {"type": "model_output"}, *({"type": "text", "text": text} for text in ("a he", "ron"))),
    *step_events(
        2,
        {**STEPS[2], "arguments": {}},
        *({"type": "arguments_delta", "arguments": text} for text in ('{"word":', ' "heron"}')),
    ),
    {"event_type": "interaction.completed", "interaction": DONE},
]


@pytest.mark.parametrize("way", ["whole", "streamed", "background"])
def test_interactions(way, cloud, last):
    @rt.generate
    def draft(client):
        given = [{"type": "user_input", "content": [{"type": "text", "text": PROMPT}]}]
        made = client.interactions.create(model=GEMINI, input=given, stream=way == "streamed")
        if way == "streamed":
            return "".join(
                getattr(event.delta, "text", "") for event in made if event.event_type == "step.delta"
            )
        return client.interactions.get(made.id) if way == "background" else made

    @rt.episode
    def agent():
        with gemini(cloud.url) as client:
            draft(client)

    if way == "background":
        cloud.will_say(Say(body=BEGUN))
    cloud.will_say(Say(body={**DONE, "steps": STEPS}, events=EVENTS))
    agent()
    episode, sent = last(), len(cloud.requests)
    assert (episode.steps[1].output, episode.output_tokens, episode.cost_usd) == (
        "a heron" if way == "streamed" else 'a heron\nlook_up({"word": "heron"})',
        20,
        pytest.approx(80e-6),
    )
    assert [(m.role, m.text) for m in prompt_messages(episode.steps[2].content["input"])] == [
        ("user", PROMPT)
    ]
    [reply] = read_response(episode.steps[-1].content["result"]).messages
    assert (reply.full_text, reply.thinking) == ('a heron\nlook_up({"word": "heron"})', ["hmm"])
    with rt.replay(episode.id):
        agent()
    assert len(cloud.requests) == sent

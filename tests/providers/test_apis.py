"""The real clients against a loopback server: every way of asking is one `llm` step."""

import anthropic
import openai
import pydantic
import pytest

import reflectrace as rt
from reflectrace.providers.registry import prompt_messages
from tests.support.model_server import Reply, ask

SAID = '{"answer": "héllo"}'
CHAT = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "the prompt"}]}
RESPONSES = {"model": "gpt-4o-mini", "input": "the prompt"}
MESSAGES = {**CHAT, "model": "claude-haiku-4-5", "max_tokens": 50}
WITH_USAGE = {"stream_options": {"include_usage": True}}


class Answer(pydantic.BaseModel):
    answer: str


def within(manager, use):
    with manager as opened:
        return use(opened)


WAYS = {
    "chat": lambda c: c.chat.completions.create(**CHAT),
    "parse": lambda c: c.chat.completions.parse(**CHAT, response_format=Answer),
    "stream": lambda c: list(c.chat.completions.create(**CHAT, stream=True, **WITH_USAGE)),
    "stream helper": lambda c: within(c.chat.completions.stream(**CHAT, **WITH_USAGE), list),
    "raw": lambda c: c.chat.completions.with_raw_response.create(**CHAT).parse(),
    "streaming raw": lambda c: within(
        c.chat.completions.with_streaming_response.create(**CHAT), lambda r: r.parse()
    ),
    "responses": lambda c: c.responses.create(**RESPONSES),
    "responses parse": lambda c: c.responses.parse(**RESPONSES, text_format=Answer),
    "responses stream": lambda c: list(c.responses.create(**RESPONSES, stream=True)),
    "completions": lambda c: c.completions.create(model="gpt-4o-mini", prompt="the prompt"),
    "anthropic": lambda c: anthropic.Anthropic().messages.create(**MESSAGES),
    "anthropic stream": lambda c: within(anthropic.Anthropic().messages.stream(**MESSAGES), list),
}


def check_one_request(episode):
    [request] = [step for step in episode.steps if step.kind == "llm"]
    assert (request.status, request.output) == ("ok", SAID)
    assert [message.text for message in prompt_messages(request.content["input"])] == ["the prompt"]
    assert (episode.input_tokens, episode.output_tokens) == (100, 20)
    assert episode.cost_usd > 0
    return request


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("gzip", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_asking(way, gzip, client, server, last):
    server.will_say(Reply(SAID, gzip=gzip))
    rt.episode(rt.generate(lambda: WAYS[way](client)))()
    check_one_request(last())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_async_clients(api, stream, server, last):
    server.will_say(SAID)
    async with rt.episode(), openai.AsyncOpenAI() as first, anthropic.AsyncAnthropic() as second:
        create, request = {
            "chat": (first.chat.completions.create, CHAT | WITH_USAGE),
            "responses": (first.responses.create, RESPONSES),
            "anthropic": (second.messages.create, MESSAGES),
        }[api]
        response = await create(**request, stream=stream)
        assert not stream or len([event async for event in response]) > 3
    check_one_request(last())


def test_azure(server, last):
    server.will_say(SAID)
    with rt.episode():
        openai.AzureOpenAI(
            azure_endpoint=server.url, api_key="unused", api_version="1"
        ).chat.completions.create(**CHAT)
    assert check_one_request(last()).attributes["gen_ai.provider.name"] == "azure.ai.openai"


def test_embeddings(client, last):
    with rt.episode():
        assert client.embeddings.create(model="text-embedding-3-small", input="text").data[0].embedding == [
            0.25,
            0.5,
        ]
    episode = last()
    assert (episode.input_tokens, episode.output_tokens) == (100, 0)
    assert episode.cost_usd == pytest.approx(100 * 0.02 / 1e6)


def test_requests_are_not_altered(client, server):
    def twice():
        ask(client, "hello")
        list(client.chat.completions.create(**CHAT, stream=True))

    twice()
    rt.episode(twice)()
    assert (server.requests[:2], server.headers[:2]) == (server.requests[2:], server.headers[2:])


def test_the_client_still_reads_and_retries_in_its_own_way(client):
    from openai._httpx2 import uses_default_send

    rt.episode(ask)(client, "hello")
    assert uses_default_send(client._client.send)


def test_other_http_calls_and_calls_outside_any_step_are_not_recorded(client, server, last):
    import httpx2

    ask(client, "outside")
    with rt.episode():
        httpx2.post(f"{server.url}/channels/1/messages", json={"content": "a chat app's message"})
    assert rt.open_store().sql("SELECT kind FROM steps") == [("other",)]


def test_a_client_imported_in_the_middle_of_a_step(script, server, last):
    script("""
        import reflectrace as rt
        with rt.episode():
            import openai
            openai.OpenAI().chat.completions.create(model="m", messages=[])
    """)
    assert last().input_tokens == 100


def test_retries_and_errors_are_visible_and_not_billed(client, server, last):
    server.will_say(Reply("slow down", status=429), Reply("oops", status=500), "fine")
    with rt.episode():
        assert ask(client, "hello") == "fine"
    episode = last()
    assert [(step.error, step.attributes.get("http.request.resend_count")) for step in episode.steps[1:]] == [
        ("429: slow down", None),
        ("500: oops", 1),
        (None, 2),
    ]
    assert (episode.input_tokens, episode.usage.tokens_partial, episode.status) == (100, False, "ok")


def test_a_refused_connection(server, last):
    server.__exit__()
    with pytest.raises(openai.APIConnectionError), rt.episode():
        ask(openai.OpenAI(max_retries=0), "hello")
    assert last().steps[1].error.startswith("ConnectError")


def test_without_the_hook_it_warns_and_counts_returned_responses(script, server, warnings, last):
    ran = script("""
        import httpx2, openai
        import reflectrace as rt
        # As if a later version had renamed the method.
        send_one = httpx2.Client._send_single_request
        del httpx2.Client._send_single_request
        client = openai.OpenAI()
        client._client._send_single_request = send_one.__get__(client._client)
        ask = rt.generate(lambda: client.chat.completions.create(model="gpt-4o", messages=[]))
        rt.episode(lambda: [ask(), ask()][1])()
    """)
    assert "only responses that steps return are counted" in ran.err
    assert (last().input_tokens, last().attempts[0].output) == (200, "ok")


def test_a_block_takes_the_reply_as_its_output(client, server, last):
    server.will_say("a draft", "NOT APPROVED: too short")
    with rt.episode():
        with rt.generate():
            draft = ask(client, "write")
        with rt.critique():
            ask(client, f"judge {draft}")
    [attempt] = last().attempts
    assert (attempt.output, attempt.passed, attempt.feedback) == ("a draft", False, "NOT APPROVED: too short")


@pytest.mark.parametrize("way", ["chat", "parse", "responses", "anthropic"])
def test_a_returned_response_is_unwrapped_to_its_text(way, client, server, last):
    server.will_say(SAID)
    with rt.episode():
        rt.generate(lambda: WAYS[way](client))()
        assert rt.best() == SAID
    assert last().attempts[0].output == SAID


@pytest.mark.parametrize(
    ("message", "texts"),
    [
        ({"content": [{"guardContent": {"text": {"text": "Checked"}}}]}, ["Checked"]),
        ({"content": [{"toolResult": {"toolUseId": "t", "content": [{"json": {"n": 2}}]}}]}, ['{"n": 2}']),
        ({"content": "What is this?", "images": ["aGVsbG8="]}, ["What is this?\n[image]"]),
    ],
    ids=["Bedrock's guarded text", "Bedrock's JSON result", "Ollama's image"],
)
def test_parts_of_a_prompt(message, texts):
    assert [read.text for read in prompt_messages({"messages": [{"role": "user", **message}]})] == texts

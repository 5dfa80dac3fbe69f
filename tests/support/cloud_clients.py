"""Each way of asking Gemini, Bedrock and Ollama. All clients have dummy credentials and a loopback address."""

import asyncio
import json
import os
from functools import cache

import anthropic
import boto3
import httpx
import ollama
from botocore.config import Config
from google import genai
from google.oauth2.credentials import Credentials

GOOGLE_KEY, AWS_KEY, AWS_SECRET = "dummy-google-key-1", "dummy-aws-id", "dummy/aws/secret/1"
GEMINI, NOVA, LLAMA = "gemini-2.5-flash", "us.amazon.nova-lite-v1:0", "deepseek-r1"
BEDROCK_CLAUDE, VERTEX_CLAUDE = "us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5@20251001"
PROMPT = "the prompt"
CHAT = [{"role": "user", "content": PROMPT}]
CONVERSE = [{"role": "user", "content": [{"text": PROMPT}]}]
# Nothing here has a certificate to check, and loading the authorities would take most of each test's time.
_NO_TLS = {"verify": False}


def isolate(folder):
    """Keep the clients from the credentials of whoever runs the tests."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GEMINI_", "OLLAMA_"))]:
        del os.environ[name]
    missing = str(folder / "missing")
    os.environ.update(
        AWS_CONFIG_FILE=missing, AWS_SHARED_CREDENTIALS_FILE=missing, GOOGLE_APPLICATION_CREDENTIALS=missing
    )
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")


def gemini(url, options=None, **given):
    # Without retry options, the client waits for seconds before it tries a lost connection again.
    options = {"retry_options": {"attempts": 1}, **(options or {})}
    without_tls = {"client_args": _NO_TLS, "async_client_args": {**_NO_TLS, "ssl": False}}
    return genai.Client(
        **(given or {"api_key": GOOGLE_KEY}), http_options={"base_url": url, **without_tls, **options}
    )


def vertex(url):
    return gemini(
        url, vertexai=True, project="p", location="us-central1", credentials=Credentials("dummy-token-1")
    )


@cache
def _aws():
    return boto3.Session(AWS_KEY, AWS_SECRET, region_name="us-east-1")


def bedrock(url):
    return _aws().client(
        "bedrock-runtime", endpoint_url=url, config=Config(retries={"total_max_attempts": 1})
    )


def claude_on_bedrock(url, kind=anthropic.AnthropicBedrock):
    return kind(
        base_url=url, aws_access_key=AWS_KEY, aws_secret_key=AWS_SECRET, aws_region="us-east-1", max_retries=0
    )


def claude_on_vertex(url, kind=anthropic.AnthropicVertex):
    return kind(base_url=url, access_token="dummy-token-1", project_id="p", region="us-east5", max_retries=0)


def _gemini(client, model, stream):
    with client:
        if stream:
            return "".join(
                c.text or "" for c in client.models.generate_content_stream(model=model, contents=PROMPT)
            )
        return client.models.generate_content(model=model, contents=PROMPT).text


async def _gemini_async(client, model, stream):
    async with client.aio as aio:
        if stream:
            chunks = await aio.models.generate_content_stream(model=model, contents=PROMPT)
            return "".join([chunk.text or "" async for chunk in chunks])
        return (await aio.models.generate_content(model=model, contents=PROMPT)).text


def _text_of_converse(events):
    return "".join(event.get("contentBlockDelta", {}).get("delta", {}).get("text", "") for event in events)


def _converse(url, model, stream):
    if stream:
        return _text_of_converse(bedrock(url).converse_stream(modelId=model, messages=CONVERSE)["stream"])
    content = bedrock(url).converse(modelId=model, messages=CONVERSE)["output"]["message"]["content"]
    return "".join(block.get("text", "") for block in content)


def invoke(url, model, body, stream=False):
    """The model's own response, or its chunks."""
    if stream:
        events = bedrock(url).invoke_model_with_response_stream(modelId=model, body=json.dumps(body))["body"]
        return [json.loads(event["chunk"]["bytes"]) for event in events]
    return json.load(bedrock(url).invoke_model(modelId=model, body=json.dumps(body))["body"])


def _invoke_nova(url, model, stream):
    got = invoke(url, model, {"messages": CONVERSE}, stream)
    return _text_of_converse(got) if stream else got["output"]["message"]["content"][-1]["text"]


def _claude(client, model, stream):
    with client:
        if stream:
            with client.messages.stream(model=model, messages=CHAT, max_tokens=9) as events:
                return events.get_final_text()
        return client.messages.create(model=model, messages=CHAT, max_tokens=9).content[0].text


async def _claude_async(client, model, stream):
    async with client:
        if stream:
            async with client.messages.stream(model=model, messages=CHAT, max_tokens=9) as events:
                return await events.get_final_text()
        return (await client.messages.create(model=model, messages=CHAT, max_tokens=9)).content[0].text


def local(url):
    return ollama.Client(url, **_NO_TLS)


def _ollama_chat(url, model, stream):
    got = local(url).chat(model, CHAT, stream=stream)
    return "".join(chunk.message.content for chunk in (got if stream else [got]))


async def _ollama_generate_async(url, model, stream):
    async with ollama.AsyncClient(url, **_NO_TLS) as client:
        got = await client.generate(model, PROMPT, stream=stream)
        return "".join([chunk.response async for chunk in got]) if stream else got.response


def _over_httpx(url):
    return gemini(url, {"httpx_async_client": httpx.AsyncClient(**_NO_TLS)})


# The model of each, and a function from the address, a model and whether to stream to the reply's text.
WAYS = {
    "gemini": (GEMINI, lambda url, *how: _gemini(gemini(url), *how)),
    "gemini aiohttp": (GEMINI, lambda url, *how: asyncio.run(_gemini_async(gemini(url), *how))),
    "gemini async httpx": (GEMINI, lambda url, *how: asyncio.run(_gemini_async(_over_httpx(url), *how))),
    "gemini vertex": (GEMINI, lambda url, *how: _gemini(vertex(url), *how)),
    "converse": (NOVA, _converse),
    "invoke": (NOVA, _invoke_nova),
    "claude bedrock": (BEDROCK_CLAUDE, lambda url, *how: _claude(claude_on_bedrock(url), *how)),
    "claude bedrock async": (
        BEDROCK_CLAUDE,
        lambda url, *how: asyncio.run(
            _claude_async(claude_on_bedrock(url, anthropic.AsyncAnthropicBedrock), *how)
        ),
    ),
    "claude vertex": (VERTEX_CLAUDE, lambda url, *how: _claude(claude_on_vertex(url), *how)),
    "ollama": (LLAMA, _ollama_chat),
    "ollama async": (LLAMA, lambda *how: asyncio.run(_ollama_generate_async(*how))),
}

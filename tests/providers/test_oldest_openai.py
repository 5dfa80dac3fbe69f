import sys
from pathlib import Path

import pytest

OLDEST = Path(sys.prefix) / "oldest-openai"


@pytest.mark.skipif(not OLDEST.is_dir(), reason="`make test` installs it")
def test_openai_1_0(script, server, last, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(OLDEST))
    server.will_say("plain", "streamed", "awaited")
    ran = script("""
        import asyncio, os, openai
        import reflectrace as rt
        request = {"model": "my-model", "messages": [{"role": "user", "content": "hello"}]}
        address = {"base_url": os.environ["OPENAI_BASE_URL"]}
        with rt.episode():
            rt.generate(openai.OpenAI(**address).chat.completions.create)(**request)
            list(openai.OpenAI(**address).chat.completions.create(**request, stream=True))
            asyncio.run(openai.AsyncOpenAI(**address).chat.completions.create(**request))
        print(openai.__version__)
    """)
    episode = last()
    assert ran.out == "1.0.0\n"
    assert [step.output for step in episode.steps[1:]] == ["plain", "plain", "streamed", "awaited"]
    assert (episode.input_tokens, episode.usage.tokens_partial) == (200, True)

"""An application that has its own TracerProvider. It can be set once a process, hence the scripts."""

import reflectrace as rt

APPLICATION = """
    import asyncio, json, logging, os, random, sys
    from concurrent.futures import ThreadPoolExecutor
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider, sampling
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    import httpx2
    import reflectrace as rt

    logging.basicConfig(level=logging.WARNING)
    exporter = InMemorySpanExporter()
    provider = TracerProvider(sampler=sampling.ALWAYS_OFF if "unsampled" in sys.argv else sampling.ALWAYS_ON)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    tracer = trace.get_tracer("app")
    rt.configure(share_content="share" in sys.argv)

    @rt.tool
    def look_up(question):
        with tracer.start_as_current_span("database"):
            raise KeyError(question)

    @rt.generate
    async def write(question):
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": question}]}
        response = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        yield response.json()["choices"][0]["message"]["content"]

    @rt.episode
    async def solve(question):
        with ThreadPoolExecutor() as pool:
            pool.submit(look_up, question).exception()
        draft = write(question)
        await anext(draft)
        await asyncio.create_task(draft.aclose())
        rt.review(passed=False, score=0.5, feedback=question)

    with tracer.start_as_current_span("request"):
        for _ in range(2):
            random.seed(0)
            asyncio.run(solve("private words"))
    state = random.getstate()
    rt.tool(len)("")
    assert trace.get_tracer_provider() is provider and random.getstate() == state
    print(json.dumps([json.loads(span.to_json()) for span in exporter.get_finished_spans()]))
"""


def test_our_spans_join_its_trace_without_text(script, server):
    ran = script(APPLICATION)
    spans = ran.json[:-1]
    names = {span["context"]["span_id"]: span["name"] for span in spans}
    assert {(span["name"], names.get(span["parent_id"])) for span in spans} == {
        ("request", None),
        ("invoke_agent solve", "request"),
        ("execute_tool look_up", "invoke_agent solve"),
        ("database", "execute_tool look_up"),
        ("generate write", "invoke_agent solve"),
        ("chat gpt-4o", "generate write"),
        ("critique review", "invoke_agent solve"),
    }
    assert len({span["context"]["trace_id"] for span in spans}) == 1
    ours = [span for span in spans if span["name"] != "database"]
    assert "private words" not in str(ours)
    chat = next(span for span in spans if span["name"] == "chat gpt-4o")
    assert chat["attributes"]["gen_ai.usage.input_tokens"] == 100
    assert ran.err == ""

    store = rt.open_store()
    assert len(store.episodes(task="private words")) == 2
    stored = {f"0x{step_id}" for (step_id,) in store.sql("SELECT id FROM steps WHERE episode_id IS NOT NULL")}
    assert stored == {span["context"]["span_id"] for span in ours if span["name"] != "request"}


def test_text_is_shared_when_asked_for(script, server):
    chat = next(span for span in script(APPLICATION, "share").json if span["name"] == "chat gpt-4o")
    assert "private words" in chat["attributes"]["gen_ai.input.messages"]


def test_its_sampler_costs_no_local_record(script, server):
    assert script(APPLICATION, "unsampled").json == []
    assert [(one.span_count, one.input_tokens) for one in rt.open_store().episodes()] == [(5, 100)] * 2


def test_a_provider_that_is_set_late_gets_whole_episodes_only(script):
    ran = script("""
        import json, reflectrace as rt
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        with rt.episode(agent="early"):
            trace.set_tracer_provider(provider)
            rt.tool(abs)(1)
        with rt.episode(agent="late"):
            rt.tool(len)("")
        print(json.dumps([span.name for span in exporter.get_finished_spans()]))
    """)
    assert ran.json == ["execute_tool len", "invoke_agent late"]
    assert [one.span_count for one in rt.open_store().episodes()] == [2, 2]


def test_a_request_that_the_client_traces_itself_is_counted_once(script, server, last):
    ran = script("""
        import anthropic, openai
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        import reflectrace as rt

        provider, exported = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exported))
        trace.set_tracer_provider(provider)
        asked = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
        with rt.episode(agent="bare"):
            anthropic.Anthropic().messages.create(**asked)
            list(anthropic.Anthropic().messages.create(**asked, stream=True))
            openai.chat.completions.create(**asked)
        print(sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in exported.get_finished_spans()))
        with rt.episode(agent="decorated"):
            rt.generate(anthropic.Anthropic().messages.create)(**asked)
    """)
    [bare], episode = rt.open_store().episodes(agent="bare"), last()
    assert (ran.out, bare.input_tokens) == ("300\n", 300)
    assert (episode.input_tokens, episode.output_tokens, episode.attempts[0].output) == (100, 20, "ok")

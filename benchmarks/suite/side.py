"""One tracer, in the environment that has it: `side.py TRACER JOB FOLDER URL`. Prints its figures as JSON.

Every tracer keeps its defaults, but for where its spans go: to the URL, which is on this machine, or to the folder.
"""

import json
import sys
import time
from pathlib import Path

from workloads import SPANS_AN_EPISODE, Texts, resending_agent

# Fewer than a batching exporter's queue holds, so that nobody gains by dropping spans.
CALLS, ROUNDS = 900, 9
STORED_EPISODES = 40


def null_processor():
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Null(SpanExporter):
        def export(self, spans):
            return SpanExportResult.SUCCESS

    return BatchSpanProcessor(Null())


def reflectrace(folder, url):
    import reflectrace as rt

    rt.configure(store=folder)
    return rt.episode, rt.generate, lambda: None


def logfire(folder, url):
    import logfire

    logfire.configure(
        send_to_logfire=False, console=False, data_dir=folder, additional_span_processors=[null_processor()]
    )
    return logfire.instrument(record_return=True), logfire.instrument(record_return=True), logfire.force_flush


def langfuse(folder, url):
    import langfuse

    client = langfuse.Langfuse(public_key="pk", secret_key="sk", base_url=url)
    return langfuse.observe, langfuse.observe, client.flush


def phoenix(folder, url):
    from phoenix.otel import register

    provider = register(endpoint=f"{url}/v1/traces", batch=True, verbose=False)
    return provider.get_tracer("bench").agent, provider.get_tracer("bench").chain, provider.force_flush


def mlflow(folder, url):
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("bench", f"{folder}/artifacts"))
    return mlflow.trace, mlflow.trace, mlflow.flush_trace_async_logging


def call(episode, step, flush):
    """1 KB in and 1 KB out, in turn with a plain SDK span that has the same text and 10 attributes."""
    from opentelemetry.sdk.trace import TracerProvider

    provider = TracerProvider()
    provider.add_span_processor(null_processor())
    tracer, eight, replies = provider.get_tracer("plain"), {f"key.{n}": n for n in range(8)}, {}

    def plain(prompt):
        with tracer.start_as_current_span("write", attributes={"input": prompt, **eight}) as span:
            span.set_attribute("output", replies[prompt])

    @step
    def write(prompt):
        return replies[prompt]

    @episode
    def solve():
        for _ in range(30):
            write(prompts.pop())

    def baseline():
        for _ in range(30):
            plain(prompts.pop())

    texts, seconds = Texts(), {baseline: [], solve: []}
    for _ in range(ROUNDS):
        for run, times in seconds.items():
            replies = {texts(1024): texts(1024) for _ in range(CALLS)}
            prompts, start = list(replies), time.thread_time()
            while prompts:
                run()
            # The agent's own thread: what a tracer does in the background is not held against it.
            times.append((time.thread_time() - start) / CALLS)
            provider.force_flush(), flush()
    return {"plain": min(seconds[baseline]), "traced": min(seconds[solve])}


def store(episode, step, flush):
    """Until the last span has left this process. For a tracer with a store of its own, that is in the store."""
    solve, start = resending_agent(Texts(), episode, step, step, step), time.perf_counter()
    for number in range(STORED_EPISODES):
        solve(f"task {number}")
    flush()
    return {"spans": STORED_EPISODES * SPANS_AN_EPISODE, "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    tracer, job, folder, url = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    sides = {one.__name__: one for one in (reflectrace, logfire, langfuse, phoenix, mlflow)}
    print(json.dumps({"call": call, "store": store}[job](*sides[tracer](folder, url))))

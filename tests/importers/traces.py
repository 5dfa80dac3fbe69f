"""Foreign spans to import, and the files and requests that carry them."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

import reflectrace as rt
from reflectrace.spans.span import Span
from tests.exporters.backends import json_request

TRACE = "0a" * 16
# 2025-06-15
START = 1_750_000_000 * 10**9
RESOURCE = (("service.name", "writer"),)
LOOP = ("--kind", "generate=write", "--kind", "critique=review*")


def span(number, name, parent=None, at=(0, 1), attributes=None, **fields):
    return Span(
        id=f"{number:016x}",
        trace_id=fields.pop("trace_id", TRACE),
        parent=parent and f"{parent:016x}",
        name=name,
        start_ns=START + at[0] * 10**9,
        end_ns=START + at[1] * 10**9,
        attributes=attributes or {},
        **fields,
    )


def chat(prompt, reply, tokens=(100, 10)):
    return {
        "gen_ai.system": "openai",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.usage.prompt_tokens": tokens[0],
        "gen_ai.usage.completion_tokens": tokens[1],
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": prompt,
        "gen_ai.completion.0.content": reply,
    }


def loop(first=10, parent=None, at=0):
    """Nine spans in the order in which they end. Only the requests have any text."""
    said = [
        ("write", "Write a line", "A dull line"),
        ("review draft", "Judge: A dull line", "FAIL: it needs a walrus and a good deal more salt"),
        ("write", "Again: it needs a walrus and a good deal more salt", "A salty walrus"),
        ("review draft", "Judge: A salty walrus", "PASS"),
    ]
    spans = []
    for position, (name, prompt, reply) in enumerate(said):
        own, times = first + 1 + 2 * position, (at + position, at + position + 1)
        spans += [
            span(own + 1, "openai.chat", own, times, chat(prompt, reply)),
            span(own, name, first, times),
        ]
    return [*spans, span(first, "solve", parent, (at, at + 4), {"input.value": "A line, please"})]


def encoded(spans, encoding=json_request):
    return encoding(spans, RESOURCE)


def document(spans):
    return json.loads(encoded(spans))


def episodes(store=None):
    with rt.open_store(store) as opened:
        return sorted(
            (opened.episode(one.id) for one in opened.episodes()), key=lambda one: (one.started_at, one.id)
        )


def loose_names(store=None):
    with rt.open_store(store) as opened:
        return [
            name for (name,) in opened.sql("SELECT name FROM steps WHERE episode_id IS NULL ORDER BY name")
        ]


def gist(episode):
    """All that must not depend on how the spans came. Revisions move times by nanoseconds."""
    steps = [
        (step.id, step.parent, step.kind, step.role, step.attempt, step.duration_s) for step in episode.steps
    ]
    attempts = [(one.output, one.passed, one.feedback) for one in episode.attempts]
    return (
        episode.id,
        episode.agent,
        episode.task,
        episode.verdict,
        episode.usage,
        episode.lineage,
        attempts,
        steps,
    )


@dataclass
class Serving:
    process: subprocess.Popen
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def post(self, body, headers=None, path="/v1/traces", method="POST"):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, {"content-type": "application/json", **(headers or {})})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()


@contextmanager
def serving(store, *options):
    command = [sys.executable, "-m", "reflectrace", "serve", "--port", "0", "--store", store, *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
    ) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Listening on http://127.0.0.1:"), process.stderr.read()
            yield Serving(process, int(line.split()[2].rpartition(":")[2]))
        finally:
            process.kill()

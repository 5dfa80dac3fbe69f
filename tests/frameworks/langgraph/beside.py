"""Graphs beside decorators and OpenInference. Usage: beside.py early | late, for when `instrument` is called."""

import sys

import reflectrace as rt

if sys.argv[1] == "early":
    rt.instrument()

import loops
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

spans, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(provider)
LangChainInstrumentor().instrument()
built_before, _ = loops.evaluator()
if sys.argv[1] == "late":
    rt.instrument()

built_before.invoke({"topic": "slow1"})
assert sum(span.name == "ChatOpenAI" for span in spans.get_finished_spans()) == 4

with rt.episode(task="slow2"):
    loops.reflexion()[0].invoke(loops.asked("slow2"))
with rt.episode(task="good3"):
    loops.code()[0].invoke({"topic": "good3"})


@tool
@rt.tool
def search(query: str) -> str:
    """Search the web."""
    return loops.searched(query)


class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document(loops.searched(query))]


@rt.generate
def drafting(state):
    search.invoke({"query": "a"})
    Shelf().invoke("b")
    return loops.drafting(state)


loops.cycle(loops.Note, drafting, loops.grading, loops.until_good).invoke({"topic": "good4"})


@task
@rt.generate
def write(topic):
    return loops.write(topic, None)


entrypoint()(lambda topic: write(topic).result()).invoke("good5")

try:
    loops.cycle(loops.Note, loops.drafting, lambda state: 1 / 0, loops.until_good).invoke({"topic": "good6"})
except ZeroDivisionError as error:
    print(error)

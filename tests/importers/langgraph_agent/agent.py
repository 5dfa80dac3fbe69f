"""Two reflection graphs that know nothing of reflectrace. They run in an environment of their own.

Spans go where the `OTEL_*` variables say.
"""

from typing import TypedDict

from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

ROUNDS = 3
model = ChatOpenAI(model="gpt-4o-mini")


class Essay(TypedDict, total=False):
    task: str
    essay: str
    notes: str
    rounds: int


def looping(state_type, write, review, is_done):
    def route(state):
        return END if is_done(state) else "write"

    graph = StateGraph(state_type).add_node("write", write).add_node("review_draft", review)
    graph.add_edge(START, "write").add_edge("write", "review_draft")
    return graph.add_conditional_edges("review_draft", route).compile()


def with_fields(task):
    """Each node returns the whole state."""

    def write(state):
        essay = model.invoke(f"{task}\nNotes on your last try: {state.get('notes')}").content
        return {**state, "essay": essay, "rounds": state.get("rounds", 0) + 1}

    def review(state):
        return {**state, "notes": model.invoke(f"Review this: {state['essay']}").content}

    def is_done(state):
        return "SHIP IT" in state["notes"] or state["rounds"] == ROUNDS

    looping(Essay, write, review, is_done).invoke({"task": task})


def with_messages(task):
    """The critic speaks as the user, in a history that grows."""

    def write(state):
        return {"messages": [model.invoke(state["messages"])]}

    def review(state):
        return {
            "messages": [HumanMessage(model.invoke(f"Review this: {state['messages'][-1].content}").content)]
        }

    def is_done(state):
        return "SHIP IT" in state["messages"][-1].content or len(state["messages"]) > 2 * ROUNDS

    looping(MessagesState, write, review, is_done).invoke({"messages": [HumanMessage(task)]})


provider = TracerProvider()
# Small batches, so that a trace arrives in many parts with its root last.
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_export_batch_size=4))
LangChainInstrumentor().instrument(tracer_provider=provider)
with_fields("Write a line about the sea.")
with_messages("Write a line about the hills.")
provider.shutdown()

"""LangGraph's evaluator and optimiser, with no reflectrace in it. Needs `langgraph` and `langchain-openai`.

Usage: reflectrace run -- python examples/frameworks/langgraph_evaluator.py ["Write a tagline for a bakery."]
"""

import os
import sys
from typing import TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel, Field

MAX_ATTEMPTS = 4

llm = ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"), max_completion_tokens=200)


class Review(BaseModel):
    feedback: str = Field(description="What to fix, in one sentence")
    approved: bool


class State(TypedDict, total=False):
    task: str
    draft: str
    feedback: str
    approved: bool
    attempts: int


def write(state: State) -> State:
    messages = [("user", state["task"])]
    if "feedback" in state:
        again = f"An editor says: {state['feedback']}\nReply with the revised text only."
        messages += [("assistant", state["draft"]), ("user", again)]
    return {"draft": llm.invoke(messages).text, "attempts": state.get("attempts", 0) + 1}


def edit(state: State) -> State:
    review = llm.with_structured_output(Review).invoke(
        [
            ("system", "You are an editor. Approve a draft only if it does its task well."),
            ("user", f"Task: {state['task']}\nDraft: {state['draft']}"),
        ]
    )
    return {"feedback": review.feedback, "approved": review.approved}


def route(state: State) -> str:
    return END if state["approved"] or state["attempts"] == MAX_ATTEMPTS else "write"


builder = StateGraph(State)
builder.add_node(write)
builder.add_node(edit)
builder.add_edge(START, "write")
builder.add_edge("write", "edit")
builder.add_conditional_edges("edit", route, ["write", END])
graph = builder.compile()

if __name__ == "__main__":
    print(graph.invoke({"task": " ".join(sys.argv[1:]) or "Write a tagline for a bakery."})["draft"])

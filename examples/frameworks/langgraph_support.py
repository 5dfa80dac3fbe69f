"""A support desk in LangGraph, with no reflectrace in it. Needs `langgraph` and `langchain-openai`.

Usage: reflectrace run -- python examples/frameworks/langgraph_support.py [--with-policy] "TICKET"...

It has two faults for `reflectrace why` to find. Only the reviewer knows the refund policy, unless
--with-policy is given. And the courier's tracking, which is simulated, fails for parcels sent abroad.
"""

import argparse
import os
from typing import TypedDict

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph

WRITER = "You answer customers of a kitchen shop. Be brief."
REVIEWER = "Review the reply. Answer APPROVED, or NOT APPROVED and a list of what to fix."
POLICY = "Refunds take 5 days."
MAX_ATTEMPTS = 3

llm = ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"))


class State(TypedDict, total=False):
    ticket: str
    tracking: str
    reply: str
    review: str
    attempts: int


@tool
def track_parcel(ticket: str) -> str:
    """Asks the courier when the parcel of a ticket arrives."""
    if "abroad" in ticket:
        raise ConnectionError("The courier's tracking service is unavailable")
    return "The parcel arrives on Friday."


def write(state: State) -> State:
    tracking = state.get("tracking", "")
    if "parcel" in state["ticket"] and not tracking:
        try:
            tracking = track_parcel.invoke({"ticket": state["ticket"]})
        except ConnectionError:
            tracking = ""
    messages = [("system", f"{WRITER} {tracking}".strip()), ("user", state["ticket"])]
    if "review" in state:
        messages += [("assistant", state["reply"]), ("user", f"{state['review']}\nWrite the reply again.")]
    return {
        "reply": llm.invoke(messages).text,
        "tracking": tracking,
        "attempts": state.get("attempts", 0) + 1,
    }


def review(state: State) -> State:
    system = f"{REVIEWER} {POLICY} {state['tracking']}".strip()
    messages = [("system", system), ("user", f"Ticket: {state['ticket']}\nReply: {state['reply']}")]
    return {"review": llm.invoke(messages).text}


def route(state: State) -> str:
    return END if state["review"].startswith("APPROVED") or state["attempts"] == MAX_ATTEMPTS else "write"


builder = StateGraph(State)
builder.add_node(write)
builder.add_node(review)
builder.add_edge(START, "write")
builder.add_edge("write", "review")
builder.add_conditional_edges("review", route, ["write", END])
graph = builder.compile()

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tickets", nargs="+", metavar="TICKET")
    parser.add_argument("--with-policy", action="store_true", help="tell the writer the refund policy")
    options = parser.parse_args()
    if options.with_policy:
        WRITER += f" {POLICY}"
    for ticket in options.tickets:
        print(graph.invoke({"ticket": ticket})["reply"])

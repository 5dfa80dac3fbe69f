"""With no `instrument`: a pause in a marked step, and its replay."""

import loops
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

import reflectrace as rt


@rt.critique
def beta(state):
    return {"ok": interrupt("Send it?")}


@rt.episode
def solve(topic):
    graph = loops.cycle(
        loops.Note, rt.generate(loops.drafting), beta, loops.until_good, checkpointer=InMemorySaver()
    )
    thread = {"configurable": {"thread_id": "1"}}
    assert graph.invoke({"topic": topic}, thread)["__interrupt__"][0].value == "Send it?"
    return graph.invoke(Command(resume=True), thread)["note"]


solve("good1")
with rt.replay("last"):
    solve("good1")

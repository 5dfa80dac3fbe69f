"""Usage: threads.py memory | pause | resume ANSWER"""

import asyncio
import sys

import loops
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command, interrupt

THREAD = {"configurable": {"thread_id": "1"}}


@tool
def search(query: str) -> str:
    """Search the web."""
    return loops.searched(query) if interrupt("May I?") else "No."


def memory():
    graph = loops.person(InMemorySaver())
    assert graph.invoke({"topic": "slow1"}, THREAD)["__interrupt__"]
    graph.invoke(Command(resume="Name a case, please."), THREAD)
    assert graph.invoke(Command(resume="yes"), THREAD)["ok"]
    graph.invoke({"topic": "good2", "rounds": 0}, THREAD)

    graph = loops.cycle(
        loops.Note, loops.drafting, loops.grading, loops.until_good, checkpointer=InMemorySaver()
    )
    graph.invoke({"topic": "slow3"}, THREAD, interrupt_before=["beta"])
    graph.invoke(None, graph.update_state(THREAD, {"rounds": 1}))

    agent = loops.create_agent(loops.llm, [search], checkpointer=InMemorySaver())
    waiting = agent.invoke(loops.asked("good4"), THREAD)["__interrupt__"]
    agent.invoke(Command(resume={pause.id: True for pause in waiting}), THREAD)


def pause():
    with SqliteSaver.from_conn_string("threads.db") as saver:
        loops.person(saver).invoke({"topic": "slow1"}, THREAD)


def resume(answer):
    async def run():
        async with AsyncSqliteSaver.from_conn_string("threads.db") as saver:
            await loops.person(saver).ainvoke(Command(resume=answer), THREAD)

    asyncio.run(run())


globals()[sys.argv[1]](*sys.argv[2:])

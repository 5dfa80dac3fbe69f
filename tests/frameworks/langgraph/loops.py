"""Loops as LangGraph's and LangChain's manuals write them. The names of the nodes give no hint of their roles."""

from pathlib import Path
from typing import Annotated, Literal, TypedDict

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, tool
from langchain_openai import ChatOpenAI
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.types import Command, interrupt
from pydantic import BaseModel

llm = ChatOpenAI(model="gpt-4o-mini", stream_usage=True, max_retries=0)
WRITER, JUDGE = "You write short notes.", "You are a teacher. Grade the note."
ROUNDS = 3


def chain(system):
    return ChatPromptTemplate.from_messages([("system", system), MessagesPlaceholder("messages")]) | llm


def cycle(state, first, second, route, **options):
    graph = StateGraph(state).add_node("alpha", first).add_node("beta", second)
    graph.add_edge(START, "alpha").add_edge("alpha", "beta").add_conditional_edges("beta", route)
    return graph.compile(**options)


def asked(topic):
    return {"messages": [HumanMessage(f"Write about {topic}.")]}


def swapped():
    def alpha(state):
        return {"messages": [chain(WRITER).invoke(state)]}

    def beta(state):
        other = {"ai": HumanMessage, "human": AIMessage}
        first, *rest = state["messages"]
        reply = chain(JUDGE).invoke({"messages": [first, *(other[said.type](said.content) for said in rest)]})
        return {"messages": [HumanMessage(reply.content)]}

    graph = StateGraph(MessagesState).add_node(alpha).add_node(beta)
    graph.add_conditional_edges(
        "alpha", lambda state: END if len(state["messages"]) >= 2 * ROUNDS else "beta"
    )
    return graph.add_edge(START, "alpha").add_edge("beta", "alpha").compile(), asked


class Feedback(BaseModel):
    grade: Literal["funny", "not funny"]
    feedback: str


class Note(TypedDict, total=False):
    topic: str
    note: str
    feedback: str
    grade: str
    ok: bool
    rounds: int


def write(topic, feedback):
    more = f" Take into account the feedback: {feedback}" if feedback else ""
    return llm.invoke([SystemMessage(WRITER), HumanMessage(f"Write about {topic}.{more}")]).content


def grade(note):
    return llm.with_structured_output(Feedback).invoke(f"Grade the note {note}")


def drafting(state):
    return {"note": write(state["topic"], state.get("feedback")), "rounds": state.get("rounds", 0) + 1}


def grading(state):
    return grade(state["note"]).model_dump()


def until_good(state):
    return END if state.get("grade") == "funny" or state.get("ok") or state["rounds"] == ROUNDS else "alpha"


def about(topic):
    return {"topic": topic}


def evaluator():
    return cycle(Note, drafting, grading, until_good), about


def checking(state):
    ok = "example" in state["note"]
    return {"ok": ok, "feedback": "" if ok else "Nobody learns from a note without a case in it."}


def code():
    return cycle(Note, drafting, checking, until_good), about


def saved():
    """No loop, and a node whose result reads like a pass."""
    graph = StateGraph(Note).add_sequence([("alpha", drafting), ("beta", lambda state: {"ok": True})])
    return graph.add_edge(START, "alpha").compile(), about


def logged():
    """A node between the draft and its check has words of its own, which judge nothing."""

    def log(state):
        return {"grade": f"Stored as version {state['rounds']}"}

    graph = StateGraph(Note).add_sequence([("alpha", drafting), ("log", log), ("beta", checking)])
    return graph.add_edge(START, "alpha").add_conditional_edges("beta", until_good).compile(), about


def silent():
    """The critic returns the whole state, and passes a draft by having no feedback."""

    def beta(state):
        return {**state, "feedback": checking(state)["feedback"] or None}

    return cycle(Note, drafting, beta, lambda state: until_good(state) if state["feedback"] else END), about


def commands():
    """The critic says nothing but where to go, and what to tell the writer."""

    def alpha(state):
        return Command(update={"messages": [chain(WRITER).invoke(state)]}, goto="beta")

    def beta(state):
        if "example" in state["messages"][-1].content or len(state["messages"]) >= 2 * ROUNDS:
            return Command(goto=END)
        return Command(update={"messages": [("user", "The check failed: no case is given.")]}, goto="alpha")

    return StateGraph(MessagesState).add_node(alpha).add_node(beta).add_edge(START, "alpha").compile(), asked


def nested():
    writer = StateGraph(Note).add_node("tidy", lambda state: {}).add_node("inner", drafting)
    writer.add_edge(START, "tidy").add_edge("tidy", "inner")
    loop = cycle(Note, writer.compile(), grading, until_good)
    outer = StateGraph(Note).add_node("work", loop).add_node("file", lambda state: {"ok": True})
    return outer.add_edge(START, "work").add_edge("work", "file").compile(name="desk"), about


def functional():
    @task
    def alpha(topic, feedback):
        return write(topic, feedback)

    @task
    def beta(note):
        return grade(note)

    @entrypoint()
    def workflow(topic):
        feedback = None
        for _ in range(ROUNDS):
            note = alpha(topic, feedback).result()
            review = beta(note).result()
            if review.grade == "funny":
                break
            feedback = review.feedback
        return note

    return workflow, str


def searched(query):
    with Path("searches.txt").open("a") as log:
        log.write(f"{query}\n")
    return f"Three pages mention {query}."


class Reflection(BaseModel):
    missing: str
    superfluous: str


class AnswerQuestion(BaseModel):
    """Answer the question, reflect, and give queries."""

    answer: str
    reflection: Reflection
    search_queries: list[str]


class ReviseAnswer(AnswerQuestion):
    """Revise the answer."""

    references: list[str]


def reflexion():
    def responder(instruction, form):
        prompt = ChatPromptTemplate.from_messages(
            [
                ("system", f"You are a researcher. 1. {instruction} 2. Reflect and critique your answer."),
                MessagesPlaceholder("messages"),
                (
                    "user",
                    f"Reflect on the question and the actions so far. Use the {form.__name__} function.",
                ),
            ]
        )
        return lambda state: {"messages": (prompt | llm.bind_tools([form])).invoke(state)}

    def run_queries(search_queries: list[str], **kwargs):
        """Run the queries."""
        return [searched(query) for query in search_queries]

    tools = [
        StructuredTool.from_function(run_queries, name=form.__name__)
        for form in (AnswerQuestion, ReviseAnswer)
    ]
    graph = StateGraph(MessagesState).add_node("beta", ToolNode(tools))
    graph.add_node("alpha", responder("Give a detailed answer.", AnswerQuestion))
    graph.add_node("gamma", responder("Revise your previous answer with what is new.", ReviseAnswer))
    graph.add_edge(START, "alpha").add_edge("alpha", "beta").add_edge("beta", "gamma")
    graph.add_conditional_edges(
        "gamma", lambda state: END if len(state["messages"]) >= 2 * ROUNDS else "beta"
    )
    return graph.compile(), asked


@tool
def search(query: str, state: Annotated[dict, InjectedState]) -> str:
    """Search the web."""
    return searched(query)


def agents():
    writer = create_agent(llm, [search], system_prompt=WRITER, name="alpha")
    judge = create_agent(llm, system_prompt=JUDGE, name="beta")

    def solve(topic):
        messages = asked(topic)["messages"]
        for _ in range(ROUNDS):
            messages = writer.invoke({"messages": messages})["messages"]
            note = messages[-1].content
            review = judge.invoke({"messages": [("user", note)]})["messages"][-1].content
            if review.startswith("APPROVED"):
                break
            messages = [*messages, HumanMessage(review)]
        return note

    return RunnableLambda(solve), str


def agent_in_a_graph():
    writer = create_agent(llm, [search], system_prompt=WRITER)

    def beta(state):
        review = chain(JUDGE).invoke({"messages": [("user", state["messages"][-1].content)]})
        return {"messages": [HumanMessage(review.content, name="judge")]}

    def route(state):
        reviews = [said.content for said in state["messages"] if said.name == "judge"]
        return END if reviews[-1].startswith("APPROVED") or len(reviews) == ROUNDS else "alpha"

    return cycle(MessagesState, writer, beta, route), asked


def two_graphs():
    def alpha(state):
        return {"note": write(state["topic"], state.get("feedback"))}

    def beta(state):
        return grade(state["note"]).model_dump()

    writer, judge = (
        StateGraph(Note).add_node(node).set_entry_point(node.__name__).compile() for node in (alpha, beta)
    )

    def solve(state):
        for _ in range(ROUNDS):
            state = judge.invoke(writer.invoke(state))
            if state["grade"] == "funny":
                break

    return RunnableLambda(solve), lambda topic: {"topic": topic}


def chains():
    writer, judge = chain(WRITER) | StrOutputParser(), chain(JUDGE) | StrOutputParser()

    def solve(topic):
        messages = asked(topic)["messages"]
        for _ in range(ROUNDS):
            note = writer.invoke({"messages": messages})
            review = judge.invoke({"messages": [("user", note)]})
            if review.startswith("APPROVED"):
                break
            messages += [AIMessage(note), HumanMessage(review)]
        return note

    return RunnableLambda(solve), str


def person(checkpointer):
    def beta(state):
        answer = interrupt(state["note"])
        return {"ok": answer == "yes", "feedback": None if answer == "yes" else answer}

    return cycle(Note, drafting, beta, until_good, checkpointer=checkpointer)

"""Agents with no decorator, as people write them. `ask` takes a prompt or a list of messages."""

import json

from reflectrace.analysis.loop.inference.calls import Call
from reflectrace.analysis.loop.inference.episodes import TaskFinder
from reflectrace.providers.messages import Message

POEMS = [
    "Rain taps the window and the street goes dark.",
    "Rain taps the cold window while the street lamps wake.",
    "Rain drums the cold window while autumn lamps wake.",
    "Autumn rain drums the glass while the lamps wake up.",
]
UNRELATED = [
    "Whales sing below.",
    "A fox crosses snow at dusk.",
    "Bread rises slowly tonight.",
    "Trains hum far away.",
]
ROUNDS = 4


def said(role, content):
    return {"role": role, "content": content}


def approves(reply):
    return reply.startswith(("APPROVED", "Nzuri")) or '"passed": true' in reply


def rebuilt_prompt(ask, task):
    prompt = task
    for _ in range(ROUNDS):
        draft = ask(prompt)
        critique = ask(f"Reply APPROVED, or NOT APPROVED and why:\n{draft}")
        if approves(critique):
            break
        prompt = f"{task}\nYour last try: {draft}\nAn editor says: {critique}"


def feedback_alone(ask, task):
    feedback = ""
    for _ in range(ROUNDS):
        draft = ask(f"{task}\n{feedback}")
        if approves(feedback := ask(f"Task: {task}\nIs this good? {draft}")):
            break


def resent_history(ask, task):
    history = [said("system", "You are a poet."), said("user", task)]
    for _ in range(ROUNDS):
        draft = ask(history)
        if approves(critique := ask([said("system", "You are a strict teacher."), said("user", draft)])):
            break
        history += [said("assistant", draft), said("user", critique)]


def swapped_roles(ask, task):
    """Both sides see the whole exchange, each as if the other were the user."""
    texts = []
    for _ in range(ROUNDS):
        for system, own in (("You write essays.", 0), ("You mark essays.", 1)):
            turns = [said("assistant" if at % 2 == own else "user", text) for at, text in enumerate(texts)]
            texts.append(ask([said("system", system), said("user", task), *turns]))
        if approves(texts[-1]):
            break


def separate_reviser(ask, task):
    draft = ask(f"You are a poet. {task}")
    for attempt in range(1, ROUNDS + 1):
        critique = ask(f"Here is a line of verse:\n{draft}\nSay what you make of it.")
        if approves(critique) or attempt == ROUNDS:
            break
        draft = ask(f"Rework the text below.\n{draft}\nTake these notes into account:\n{critique}")


def separate_reflection(ask, task):
    lessons = []
    for attempt in range(1, ROUNDS + 1):
        draft = ask("\n".join([task, *lessons]))
        critique = ask(f"Grade this line: {draft}")
        if approves(critique) or attempt == ROUNDS:
            break
        lessons.append(ask(f"A teacher said: {critique}\nIn one sentence, what will you do differently?"))


def one_conversation(ask, task):
    history = [said("user", task)]
    for _ in range(ROUNDS):
        history += [
            said("assistant", ask(history)),
            said("user", "Look over your answer, and find its problems."),
        ]
        if approves(critique := ask(history)):
            break
        history += [said("assistant", critique), said("user", "Based on those problems, write it once more.")]


def feedback_dropped(ask, task):
    for _ in range(ROUNDS):
        if approves(ask(f"Reply APPROVED, or NOT APPROVED and why:\n{ask(task)}")):
            break


def tests_in_history(ask, task, passes):
    history = [said("user", task)]
    for attempt in range(ROUNDS):
        draft = ask(history)
        if passes(draft):
            break
        history += [said("assistant", draft), said("user", f"AssertionError: got {attempt}, expected 9")]


def tests_in_prompt(ask, task, passes):
    prompt = task
    for attempt in range(ROUNDS):
        draft = ask(prompt)
        if passes(draft):
            break
        prompt = f"{task}\nPrevious code:\n{draft}\nIt has {attempt + 11} words, which is too long."


def chat(ask, task):
    history = []
    for question in (task, "What about its history?", "No, that is wrong.", "Thanks. And where can I eat?"):
        history += [said("user", question), said("assistant", ask([*history, said("user", question)]))]


def pipeline(ask, task):
    outline = ask(f"Outline: {task}")
    essay = ask(f"Write an essay from this outline:\n{outline}")
    french = ask(f"Translate into French:\n{essay}")
    ask(f"Give a title to this text:\n{french}")


def map_reduce(ask, task):
    notes = [ask(f"Summarise part {part} for: {task}") for part in ("one", "two", "three")]
    ask("Combine these notes:\n" + "\n".join(notes))


def growing_summary(ask, task):
    summary = ask(f"Summarise: {task}")
    for part in range(3):
        chapter = " ".join(f"Sentence {part}.{line} tells of other things." for line in range(30))
        summary = ask(f"The summary so far:\n{summary}\nExtend it with this chapter:\n{chapter}")


def react(ask, task):
    prompt = task
    for page in ("Could not find that page.", "Error: the page is too long.", "It lies on the coast."):
        prompt += f"\n{ask(prompt)}\nObservation: {page}"
    ask(prompt)


def dialogue(ask, task):
    texts = []
    for _ in range(2):
        for system, own in (("You sell bicycles.", 0), ("You are a customer.", 1)):
            turns = [said("assistant" if at % 2 == own else "user", text) for at, text in enumerate(texts)]
            texts.append(ask([said("system", system), said("user", task), *turns]))


def as_json(passed, feedback):
    return json.dumps({"passed": passed, "feedback": feedback})


def tasks_of(agent, replies, questions):
    """The number of requests in each task, when the agent works through the questions in turn."""
    finder, tasks, waiting = TaskFinder(), [], []

    def asking(prompt):
        call = Call({"messages": [said("user", prompt)] if isinstance(prompt, str) else prompt})
        tasks.append(finder.assign(call, tasks[-1] if tasks else None))
        finder.answered(tasks[-1], call, Message("assistant", waiting.pop(0)))
        return call.reply.text

    for question in questions:
        waiting += replies
        agent(asking, question)
    return [(task.name[-5:], tasks.count(task)) for task in dict.fromkeys(tasks)]

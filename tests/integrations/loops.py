"""Decorated loops in the styles of papers and vendors' guides. `corpus.py` takes the decorators off."""

import json
import re

import openai

import reflectrace as rt

MODEL = "gpt-4o-mini"
ROUNDS = 4
client = openai.OpenAI()


def chat(*turns, system=None, stream=False):
    """The turns alternate, and the user has the first."""
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns)]
    messages[:0] = [{"role": "system", "content": system}] if system else []
    reply = client.chat.completions.create(model=MODEL, messages=messages, stream=stream)
    if stream:
        return "".join(chunk.choices[0].delta.content or "" for chunk in reply if chunk.choices)
    return reply.choices[0].message.content


def tag(text, name):
    return re.search(f"<{name}>(.*?)</{name}>", text, re.DOTALL)[1]


@rt.episode(max_attempts=ROUNDS)
def evaluator_optimizer(task):
    import anthropic

    claude = anthropic.Anthropic(http_client=client._client)

    def call(prompt):
        messages = [{"role": "user", "content": prompt}]
        return claude.messages.create(model=MODEL, max_tokens=500, messages=messages).content[0].text

    memory, context = [], ""
    for _ in range(ROUNDS):
        with rt.generate():
            reply = call(
                "Your goal is to complete the task. If there is feedback on earlier work, use it to do better."
                f" Give your reasoning in <thoughts> and the work in <response>.\n{context}\nTask: {task}"
            )
        memory.append(result := tag(reply, "response"))
        with rt.critique():
            verdict = call(
                "Evaluate this work. Give PASS, NEEDS_IMPROVEMENT or FAIL in <evaluation>, and why in <feedback>."
                f"\nOriginal task: {task}\nContent to evaluate: {result}"
            )
        if tag(verdict, "evaluation") == "PASS":
            break
        earlier = "\n".join(f"- {one}" for one in memory)
        context = f"Previous attempts:\n{earlier}\nFeedback: {tag(verdict, 'feedback')}"


EXAMPLES = "".join(
    f"Request: Describe {thing} for a catalogue.\nText: A fine {thing}, made by hand to last a lifetime.\n###\n"
    for thing in ("a kettle", "a lantern", "a hammock")
)


@rt.episode(max_attempts=ROUNDS)
def self_refine(task):
    log = ""
    for _ in range(ROUNDS):
        with rt.generate():
            text = chat(f"{EXAMPLES}Request: {task}\n{log}Text:")
        with rt.critique(pass_at=8):
            feedback = chat(f"Rate the text out of 10 and say what it lacks.\n\nText: {text}\n\nRating:")
        if int(re.search(r"(\d+)/10", feedback)[1]) >= 8:
            break
        log += f"Text: {text}\nFeedback: {feedback}\nOkay, let's use this feedback to improve it.\n"


@rt.episode(max_attempts=ROUNDS)
def writer_and_teacher(task):
    texts = []
    for _ in range(ROUNDS):
        with rt.generate():
            texts.append(
                chat(task, *texts, system="You write short essays, and revise them when told.", stream=True)
            )
        with rt.critique():
            texts.append(chat(*texts, system="You are a teacher who marks an essay.", stream=True))
        if texts[-1].startswith("APPROVED"):
            break


@rt.episode(max_attempts=ROUNDS)
def two_critics(task):
    prompt = task
    for _ in range(ROUNDS):
        with rt.generate():
            draft = chat(prompt, system="You are a copywriter.")
        notes = []
        for role in ("You check facts, and nothing else.", "As a stylist, mind the tone and the rhythm."):
            with rt.critique():
                notes.append(json.loads(chat(f"Brief: {task}\nCopy: {draft}", system=role)))
        if all(note["approved"] for note in notes):
            break
        prompt = f"{task}\n\nYour copy:\n{draft}\n\nNotes:\n" + "\n".join(note["reason"] for note in notes)


@rt.episode(max_attempts=ROUNDS)
def in_german(task):
    with rt.generate():
        text = chat(f"Übersetze ins Deutsche: {task}")
    for number in range(1, ROUNDS + 1):
        with rt.critique():
            urteil = chat(
                f"Original: {task}\nÜbersetzung: {text}\nAntworte mit PASS oder FAIL und einem Grund."
            )
        if urteil.startswith("PASS") or number == ROUNDS:
            break
        with rt.generate():
            text = chat(f"Überarbeite diesen Text.\nText: {text}\nAnmerkungen: {urteil}")


@rt.episode(max_attempts=ROUNDS)
def retrieve_and_grade(task):
    client.embeddings.create(model="text-embedding-3-small", input=task, encoding_format="float")
    context, hint = "The shop opens at nine. It sells tents, stoves and lanterns, and repairs bicycles.", ""
    for _ in range(ROUNDS):
        with rt.generate():
            answer = chat(f"Answer from the context alone.\nContext: {context}\nQuestion: {task}{hint}")
        with rt.critique():
            grade = json.loads(
                chat(f"Is the answer grounded in the facts?\nFacts: {context}\nAnswer: {answer}")
            )
        if grade["approved"]:
            break
        hint = f"\nAvoid this mistake: {grade['reason']}"


@rt.episode(max_attempts=ROUNDS)
def stored_conversation(task):
    """The provider keeps the history, so a revision holds neither the task nor the draft."""
    said, earlier = task, openai.omit
    for _ in range(ROUNDS):
        with rt.generate():
            reply = client.responses.create(model=MODEL, input=said, previous_response_id=earlier)
        with rt.critique():
            verdict = client.responses.create(
                model=MODEL, instructions="Reply APPROVED, or NOT APPROVED and why.", input=reply.output_text
            ).output_text
        if verdict.startswith("APPROVED"):
            break
        said, earlier = f"Write it again. {verdict}", reply.id


@rt.critique
def validate(draft):
    return "GOOD" in draft


@rt.episode(max_attempts=ROUNDS)
def validation_retry(task):
    turns = [task]
    for _ in range(ROUNDS):
        with rt.generate():
            draft = chat(*turns, system="Reply in JSON that fits the schema.")
        if validate(draft):
            break
        turns += [draft, "1 validation error for Product\nname\n  Field required\nCorrect the errors."]


@rt.episode(max_attempts=ROUNDS)
def stored_validation(task):
    said, earlier = task, openai.omit
    for _ in range(ROUNDS):
        with rt.generate():
            reply = client.responses.create(model=MODEL, input=said, previous_response_id=earlier)
        if validate(reply.output_text):
            break
        said, earlier = "The linter failed: E501 line too long.", reply.id


@rt.episode(max_attempts=ROUNDS)
def sql_repair(task):
    prompt = f"Schema: orders(id, total, day)\nWrite SQLite for this: {task}"
    for number in range(1, ROUNDS + 1):
        with rt.generate():
            query = chat(prompt)
        if validate(query):
            break
        prompt = f"This query:\n{query}\ngave sqlite3.OperationalError: no such column: c{number}\nRepair it."


@rt.episode(max_attempts=ROUNDS)
def tests_and_reflection(task):
    prompt = task
    for number in range(1, ROUNDS + 1):
        with rt.generate():
            code = chat(prompt, system="You write Python, and nothing else.")
        if validate(code) or number == ROUNDS:
            break
        results = "Tests failed:\nassert f(2) == 4  # output: 6"
        with rt.reflect():
            hint = chat(
                f"[implementation]\n{code}\n[results]\n{results}", system="Explain why the code is wrong."
            )
        prompt = f"[previous]\n{code}\n[results]\n{results}\n[reflection]\n{hint}\n[improved]\n{task}"


@rt.episode
def conversation(task):
    turns = []
    for said in (task, "Why is that?", "No, that is wrong.", "Thanks. Where can I read more?"):
        turns += [said, chat(*turns, said, system="You are a helpful assistant.")]


@rt.episode
def pipeline(task):
    text = task
    for stage in ("Outline an article", "Write the article", "Translate it into French", "Give it a title"):
        text = chat(f"{stage}:\n{text}")


@rt.episode
def map_and_reduce(task):
    parts = [chat(f"Summarise chapter {number} of the book about this: {task}") for number in range(3)]
    chat("Merge these summaries into one:\n" + "\n".join(parts))


@rt.episode
def tool_user(task):
    tools = [{"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}]
    messages = [{"role": "user", "content": task}]
    for found in ("Error: no such page.", "The museum opened in 1902.", "It closed in 1961.", None):
        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message
        for call in reply.tool_calls or ():
            messages += [reply.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": found}]

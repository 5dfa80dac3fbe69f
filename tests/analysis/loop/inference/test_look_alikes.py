"""Programs whose traffic comes close to a loop's, and the loops that come closest to them."""

from functools import partial

import pytest

import reflectrace as rt
from tests.analysis.loop.inference.agents import POEMS, UNRELATED, said, tasks_of

COMPLAINTS = [
    "My parcel has not come.",
    "It is 5521. This is wrong, you failed to deliver twice.",
    "No, that is incorrect. I live at number 14, please fix it.",
    "The tracking page shows Error 404.",
    "Unacceptable, try again.",
]
SUPPORT = [
    "What is the order number?",
    "It is going to 4 Elm Street.",
    "I have changed the address.",
    "I am sorry, I cannot help with that.",
    "I am sorry, I cannot help with that.",
]
NEWS = [
    "Revenue rose nine percent on strong exports.",
    "A fire closed the Leeds plant for six weeks.",
    "The board named a new finance chief.",
    "Orders in winter fell short of the forecast.",
    "The staff canteen changed its menu.",
]
FILLER = "The report goes on at length about the year, its markets and its people. " * 6
PAGES = [f"{news} {FILLER} More is expected, and errors must be reported." for news in NEWS]
# The last page adds nothing.
SUMMARIES = [" ".join(NEWS[:count]) for count in (1, 2, 3, 4, 4)]
GISTS = ["It is about the sea.", "An animal goes out.", "Someone bakes a loaf.", "A railway is heard."]


def in_turn(*columns):
    return [reply for row in zip(*columns, strict=True) for reply in row]


def chat(ask, _, *, window=99, template="{}", after=None):
    history = []
    for message, page in zip(COMPLAINTS, PAGES, strict=True):
        history.append(said("user", template.format(message, page=page)))
        history.append(said("assistant", ask([said("system", "You run a help desk."), *history[-window:]])))
        if after:
            ask(f"{after}\n{history[-1]['content']}")


def chat_in_one_prompt(ask, _):
    history = ""
    for message in COMPLAINTS:
        history += f"Human: {message}\n"
        reply = ask(f"Here is a friendly talk.\n{history}Answer the last message.")
        history += f"AI: {reply}\n"


def chat_with_a_memory(ask, _):
    memory = "nothing"
    for message in COMPLAINTS:
        reply = ask([said("system", "You run a help desk."), said("user", f"Known: {memory}\n{message}")])
        memory = ask([said("system", "Note what to remember."), said("user", f"{message}\n{reply}")])


def running_summary(ask, _, *, parts, verb):
    summary = ask(f"Summarise:\n{parts[0]}")
    for part in parts[1:]:
        summary = ask(
            f"Here is a summary:\n{summary}\n{verb} it with this context, if that is of use:\n{part}"
        )


def chapters(ask, _):
    so_far = ""
    for _ in UNRELATED:
        chapter = ask([said("system", "You are a novelist."), said("user", f"Go on. So far: {so_far}")])
        so_far += " " + ask([said("system", "Give the gist in a line."), said("user", chapter)])


def checked_steps(ask, task):
    result = "none"
    for step in NEWS[:4]:
        result = ask(f"{task}\nThe last result: {result}\nNow deal with this: {step}")
        ask(f"Say PASS or FAIL:\n{result}")


def planner(ask, task):
    done = ""
    for _ in range(3):
        step = ask([said("system", "Name the next step."), said("user", f"{task}\nDone:{done}")])
        done += "\n" + ask([said("system", "Carry out the step."), said("user", step)])


def simulated_customer(ask, _):
    talk = "So far:"
    for system in ("Play a customer who has problems.", "You run a help desk.") * 3:
        talk += "\n" + ask([said("system", system), said("user", talk)])


def log_watcher(ask, _):
    history = []
    for line in ("cache miss on node 3", "slow query in billing", "disk nearly full"):
        history.append(said("user", f"ERROR {line}"))
        history.append(said("assistant", ask(history)))


def translation_in_parts(ask, _):
    before = ""
    for part in NEWS[:4]:
        before = ask(f"Translate. You must keep all names. The part before: {before}\nText: {part}")


def interview(ask, task):
    history = [said("user", task)]
    for answer in NEWS[:3]:
        question = ask(history)
        history += [said("assistant", question), said("user", answer)]
        ask([said("system", "Evaluate the answer."), said("user", f"Q: {question}\nA: {answer}")])


def sections(ask, task):
    outline = ask(task)
    for heading in outline.split("; "):
        ask("Proofread, and fix errors:\n" + ask(f"Outline: {outline}\nWrite the section {heading}."))


NO_LOOPS = {
    "an interview": (interview, in_turn(UNRELATED[:3], [f"Score: {score}/10" for score in (7, 4, 2)])),
    "sections": (sections, ["Sales; Plants; People", *in_turn(NEWS[:3], NEWS[:3])]),
    "a planner": (
        planner,
        in_turn([f"Look up the news of {day}." for day in ("May", "June", "July")], NEWS[:3]),
    ),
    "a simulated customer": (simulated_customer, in_turn(COMPLAINTS[:3], SUPPORT[:3])),
    "a log of errors": (log_watcher, ["ignore"] * 3),
    "a translation in parts": (translation_in_parts, UNRELATED),
    "complaints": (chat, SUPPORT),
    "a sliding window": (partial(chat, window=3), SUPPORT),
    "retrieval in each turn": (partial(chat, template="Use this context:\n{page}\nQuestion: {}"), SUPPORT),
    "a guard on each turn": (
        partial(chat, after="Is this reply polite? Say PASS or FAIL."),
        in_turn(SUPPORT, ["PASS"] * 4 + ["FAIL"]),
    ),
    "a score for each turn": (
        partial(chat, after="Evaluate this reply."),
        in_turn(SUPPORT, [f"Score: {score}/10" for score in (8, 9, 7, 3, 3)]),
    ),
    "a chat in one prompt": (chat_in_one_prompt, SUPPORT),
    "a chat with a memory": (
        chat_with_a_memory,
        in_turn(SUPPORT, [f"The customer has written {count} times." for count in range(5)]),
    ),
    "a summary of lines": (partial(running_summary, parts=NEWS, verb="Refine"), SUMMARIES),
    "a summary of pages": (partial(running_summary, parts=PAGES, verb="Refine"), SUMMARIES),
    "a summary to improve": (partial(running_summary, parts=PAGES, verb="Improve"), SUMMARIES),
    "chapters": (chapters, in_turn(UNRELATED, GISTS)),
    "steps that are checked": (checked_steps, in_turn(UNRELATED, ["PASS", "PASS", "PASS", "FAIL"])),
}


@pytest.mark.parametrize(("agent", "replies"), NO_LOOPS.values(), ids=NO_LOOPS)
def test_work_on_new_material_is_no_loop(agent, replies, run):
    episode = run(agent, replies)
    assert (episode.verdict, episode.attempt_count, episode.findings) == ("unknown", 1, ())


def test_items_of_a_batch_that_hold_an_earlier_label_are_tasks_of_their_own():
    reviews = [
        "Broke after a day.",
        "A negative experience, the refund failed.",
        "Wrong size, so negative it is.",
    ]
    found = tasks_of(lambda ask, text: ask(f"Say positive or negative.\n{text}"), ["negative"], reviews)
    assert [requests for _, requests in found] == [1, 1, 1]


def test_a_score_that_goes_back_as_a_bare_number_drives_a_loop(run):
    def agent(ask, task):
        draft = ask(task)
        for score in (40, 55):
            ask(f"Rate this:\n{draft}")
            draft = ask(f"This got {score} points. Write a better one.\n{draft}")

    episode = run(agent, [*in_turn(UNRELATED[:2], ['{"score": 40}', '{"score": 55}']), UNRELATED[2]])
    assert (episode.verdict, episode.attempt_count) == ("improving", 3)


def test_a_loop_that_stops_early_on_a_draft_has_passed_a_check_that_a_model_only_explains(run):
    def agent(ask, task, rounds):
        draft = ask(task)
        for _ in range(rounds - 1):
            hint = ask(f"Review this, and explain the result of its check:\n{draft}")
            draft = ask(f"{task}\n{draft}\nHint: {hint}")

    first = run(agent, in_turn(POEMS[:3], GISTS[:3])[:-1], 3)
    run(agent, in_turn(POEMS, GISTS)[:-1], 4)
    assert rt.open_store().episode(first.id).verdict == "converged"


def test_a_growing_list_of_wrong_guesses_is_feedback(run):
    guesses = ["zebra", "tiger", "okapi"]

    def agent(ask, task):
        ask(task)
        for count in (1, 2):
            ask(f"{task}\nThese were wrong: {', '.join(guesses[:count])}")

    assert run(agent, guesses).results == (False, False, None)


def test_prose_that_is_sent_back_until_it_is_json_is_an_attempt(run):
    def agent(ask, task):
        ask([said("user", task), said("assistant", ask(task)), said("user", "JSONDecodeError: no value")])

    assert run(agent, [NEWS[0], '["rain"]']).results == (False, None)


def with_a_sentinel(ask, task, rounds):
    notes = ""
    for _ in range(rounds):
        notes = ask(f"Kagua. Jibu HAKUNA KOSA au BADILISHA.\n{ask(f'{task} {notes}')}")


@pytest.mark.parametrize(
    ("critiques", "passed"),
    [
        (["Taja msimu wa mwaka.", "HAKUNA KOSA"], True),
        (["BADILISHA: taja msimu wa mwaka.", "BADILISHA"], None),
    ],
)
def test_the_words_that_the_critic_was_told_to_end_with_are_a_pass(critiques, passed, run):
    assert run(with_a_sentinel, in_turn(POEMS[:2], critiques), 2).results == (False, passed)


@pytest.mark.parametrize(
    "feedback",
    [
        ["Rejected: it names no colour.", "The slogan was rejected, since rhymes are banned."],
        ["Problems found: too long", "Problems found: the brand is missing"],
        [f"The check failed:\n{page}" for page in PAGES[:2]],
    ],
    ids=["the same cue", "the same opening", "a long report"],
)
@pytest.mark.parametrize("is_resent", [True, False])
def test_a_program_that_finds_fault_with_prose_is_a_critic(feedback, is_resent, run):
    def agent(ask, task):
        history = [said("user", task)]
        draft = ask(history)
        for text in feedback:
            history += [said("assistant", draft), said("user", text)]
            draft = ask(history if is_resent else f"{task}\n{draft}\n{text}")

    assert run(agent, NEWS[:3]).results == (False, False, None)

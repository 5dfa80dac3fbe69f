"""A small agent with every kind of step, and words of its own in each."""

import os
from contextlib import suppress
from dataclasses import dataclass

import reflectrace as rt
from tests.support.model_server import ask

TASK = "Write a limerick about a walrus"
DRAFTS = ("There once was a walrus from Wales", "A walrus who lived in a shed")
FEEDBACK = "The second line limps and nothing rhymes with it"
LESSON = "Count the syllables of every line before answering"
WORDS = ("limerick", "walrus", "limps", "syllables", "tusks", "thesaurus", "metre")


@dataclass
class Rhymes:
    word: str
    found: tuple


@rt.tool
def rhymes(word):
    return Rhymes(word, ("husks", "musks"))


@rt.tool
def synonyms(word):
    raise LookupError("the thesaurus is closed")


@rt.memory("write")
def remember(lesson):
    return None


@rt.memory("read")
def recall():
    return [LESSON]


@rt.critique
def judge(draft):
    good = draft == DRAFTS[1]
    return rt.Review(good, scores={"metre": 0.9 if good else 0.25}, feedback="Fine" if good else FEEDBACK)


@rt.reflect
def diagnose(feedback):
    return LESSON


def run_poet(client, server, **options):
    """Two attempts, of which the second passes. Gives the episode's id."""
    server.will_say(*DRAFTS)

    @rt.generate
    def write(*notes):
        return ask(
            client, [{"role": "system", "content": TASK}, {"role": "user", "content": " ".join(notes)}]
        )

    with rt.episode(**{"agent": "poet", "task": TASK, "labels": {"tenant": "acme"}, **options}):
        rhymes("tusks")
        with suppress(LookupError):
            synonyms("tusks")
        remember(diagnose(judge(write("Begin")).feedback))
        judge(write(FEEDBACK, *recall()))
        return rt.episode_id()


def run_loop(*drafts, passes=False, **options):
    with rt.episode(**{"agent": "looper", "task": "t", **options}):
        for position, draft in enumerate(drafts, 1):
            with rt.generate(name="write") as step:
                step.output = draft
            rt.review(passed=passes and position == len(drafts))
        return rt.episode_id()


def stored(episode_id="last"):
    with rt.open_store(os.environ["REFLECTRACE_STORE"]) as store:
        return store.episode(episode_id)


def summary_of(spans):
    """What the last span that speaks for the episode says."""
    prefix = "reflectrace.episode."
    *_, span = (span for span in spans if f"{prefix}verdict" in span.attributes)
    return {
        key.removeprefix(prefix): value for key, value in span.attributes.items() if key.startswith(prefix)
    }

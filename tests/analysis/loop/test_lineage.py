import json
import textwrap

import pytest

import reflectrace as rt
from tests.support.loops import diagnose, edges, judge, loop, write
from tests.support.model_server import ask

TASK = "Write a short note on why the harbour bridge was closed last winter."
FEEDBACK = 'It never says "when" the café reopened.\nName the month, and drop the second sentence, which adds nothing.'
LESSON = "Always give the month and the year of every event that the note mentions."


@pytest.fixture
def draft(client):
    return rt.generate(lambda prompt: ask(client, prompt), name="draft")


def test_critiques_judge_and_drafts_revise():
    episode = loop("abc", [False, False])
    assert edges(episode, "judges") == [("judge1", "write1"), ("judge2", "write2")]
    assert edges(episode, "revises") == [("write2", "write1"), ("write3", "write2")]
    stored = rt.open_store().sql("SELECT source, relation, target FROM lineage")
    assert sorted(stored) == sorted((edge.source, edge.relation, edge.target) for edge in episode.lineage)


@pytest.mark.parametrize(
    "passed_on",
    [
        str,
        json.dumps,
        repr,
        str.upper,
        lambda text: json.dumps(json.dumps(text)),
        lambda text: text[:60] + "...",
        lambda text: textwrap.indent(textwrap.fill(text, 20), "> "),
    ],
    ids=["as it is", "JSON", "repr", "upper case", "JSON twice", "shortened", "quoted"],
)
def test_feedback_that_is_in_the_next_prompt_informs_it(passed_on, draft, last):
    with rt.episode():
        (
            draft(TASK),
            judge(rt.Review(False, feedback=FEEDBACK)),
            draft(f"{TASK}\nFeedback: {passed_on(FEEDBACK)}"),
        )
    episode = last()
    assert edges(episode, "informs") == [("judge1", "draft2")]
    assert "feedback_dropped" not in episode.finding_kinds


@pytest.mark.parametrize("feedback", [FEEDBACK, f'The task was "{TASK}" and this fails to do so.'])
def test_feedback_that_is_not_there_was_dropped(feedback, draft, last):
    with rt.episode():
        draft(TASK), judge(rt.Review(False, feedback=feedback)), draft(f"{TASK}\nTry again.")
    episode = last()
    assert edges(episode, "informs") == []
    assert "feedback_dropped" in episode.finding_kinds


def test_without_recorded_prompts_it_is_unknown():
    episode = loop("ab", [rt.Review(False, feedback=FEEDBACK)])
    assert (edges(episode, "informs"), episode.finding_kinds) == ([], ("unreviewed_result",))


def test_what_cannot_be_known_makes_no_edge_and_no_finding(client, draft, last):
    with rt.episode():
        draft(TASK), judge(rt.Review(False, feedback="No")), draft(f"{TASK} Use no rhymes.")
    assert edges(last(), "informs") == []
    with rt.episode():
        (
            rt.memory("read")(lambda: [LESSON])(),
            write("by a client that is not captured"),
            rt.critique(ask)(client, "?"),
        )
    assert last().findings == ()


def test_feedback_that_arrives_as_a_reflection_was_not_dropped(client, server, draft, last):
    server.will_say("first", LESSON, "second")
    with rt.episode():
        draft(TASK), judge(rt.Review(False, feedback=FEEDBACK))
        draft(f"{TASK} {rt.reflect(ask)(client, FEEDBACK)}")
    assert edges(last(), "informs") == [("ask1", "draft2"), ("judge1", "ask1")]
    assert "feedback_dropped" not in last().finding_kinds


def test_a_lesson_from_its_reflection_to_a_prompt_in_another_process(script, draft, last):
    script(
        """
        import sys, reflectrace as rt
        with rt.episode(agent="earlier"):
            rt.generate(str)("draft"), rt.review(passed=False)
            rt.memory("write", name="remember")(lambda lesson: None)(rt.reflect(str, name="diagnose")(sys.argv[1]))
        """,
        LESSON,
    )
    earlier = last()
    assert edges(earlier, "derives_from") == [("remember1", "diagnose1")]
    with rt.episode(agent="later"):
        [used, _] = rt.memory("read", name="recall")(lambda: [LESSON, "A lesson that goes nowhere at all."])()
        draft(f"{TASK}\n- {used}")
    later, store = last(), rt.open_store()
    assert (edges(later, "recalls"), edges(later, "informs")) == (
        [("recall1", "elsewhere")],
        [("recall1", "draft1")],
    )
    assert [edge.target_episode for edge in later.lineage if edge.relation == "recalls"] == [earlier.id]
    assert edges(store.episode(earlier.id), "recalls") == [("elsewhere", "remember1")]
    assert store.sql("SELECT source_episode, target_episode FROM lineage WHERE relation = 'recalls'") == [
        (later.id, earlier.id)
    ]
    [unused] = later.findings
    assert (unused.kind, "goes nowhere" in unused.message) == ("lesson_unused", True)


@pytest.mark.parametrize("folded_between", [True, False])
def test_memory_that_is_only_a_list(folded_between, draft, last):
    lessons = []
    with rt.episode(agent="a") as earlier:
        write("a"), judge(False), lessons.append(diagnose(LESSON))
    if folded_between:
        last()
    with rt.episode(agent="a"):
        draft(f"{TASK} {lessons}")
    [edge] = last().lineage
    assert (edge.relation, edge.source_episode) == ("informs", earlier.id)
    assert rt.open_store().sql("SELECT text, operation FROM lessons") == [(LESSON, "write")]

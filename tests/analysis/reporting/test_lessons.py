import random

import pytest

import reflectrace as rt
from reflectrace.analysis.reporting.lessons import STALE_EPISODES, near_duplicates
from tests.analysis.reporting.recorded import forget, import_log, recall, taught
from tests.support.loops import diagnose, judge, write

GOOD = "Convert every length to metres before adding it to another one, and say so in the answer."
BAD = "Round each number early."


def lessons(**options):
    with rt.open_store() as store:
        found = store.lessons(**options)
    return found, {one.text: one for one in found.lessons}


def ask(client, prompt):
    with rt.generate():
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}])


def test_origin_use_and_the_fork_that_tests_it(cli):
    origin = taught(False, writes=BAD)
    taught(False, writes=GOOD)
    for _ in range(12):
        taught(True, reads=[GOOD])
    failures = [taught(False, reads=[BAD]) for _ in range(6)]
    found, by_text = lessons()
    bad = by_text[BAD]
    assert found.lessons[0] is bad
    assert (bad.source.episode, bad.source.critique) == (origin, "The units are mixed up here.")
    assert (bad.recalls, bad.pass_rate.value, bad.pass_rate_without, bad.flags) == (
        6,
        0,
        pytest.approx(12 / 14),
        ["with_failure"],
    )
    assert (bad.in_prompt, bad.prompt_tokens, by_text[GOOD].flags) == (None, None, [])
    assert (found.precision.value, found.written) == (12 / 18, 2)
    assert bad.fork == f"reflectrace fork {failures[-1][:12]} --at 1 --drop-lesson {bad.id} --runs 10"
    shown = cli("lessons", "--limit", "1").out
    assert bad.fork in shown
    assert "associations" in shown
    assert GOOD not in shown


def test_a_recall_that_reaches_no_prompt_is_not_held_against_the_lesson(client):
    for prompt in (f"Remember: {GOOD}", "Just answer."):
        with rt.episode(agent="learner"):
            recall(GOOD)
            ask(client, prompt)
            judge(GOOD in prompt)
    lesson = lessons()[1][GOOD]
    assert (lesson.recalls, lesson.in_prompt, lesson.pass_rate.value, lesson.pass_rate.n) == (2, 1, 1, 1)
    assert (lesson.prompt_tokens, lesson.source) == (23, None)


def test_a_reflection_in_a_later_prompt_is_a_recall(client):
    with rt.episode(agent="learner") as first:
        ask(client, "Add the lengths.")
        judge(False)
        ask(client, f"Add the lengths. {diagnose(GOOD)}")
        judge(True)
    with rt.episode(agent="learner"):
        ask(client, f"Add other lengths. {GOOD}")
        judge(False)
    lesson = lessons()[1][GOOD]
    assert (lesson.recalls, lesson.in_prompt, lesson.pass_rate.value) == (2, 2, 0.5)
    assert f"{first.id[:12]} --at 2" in lesson.fork


def test_a_read_after_the_review_serves_the_next_attempt():
    with rt.episode():
        write("one")
        judge(False)
        with rt.reflect():
            recall(GOOD)
        write("two")
        judge(True)
    assert lessons()[1][GOOD].pass_rate.value == 1


def test_never_recalled_takes_a_chance_to_recall_and_ignores_the_filter():
    taught(False, writes=BAD, task="first")
    taught(False, writes=GOOD, task="first")
    taught(False, reads=[GOOD], writes="Written last of all.", task="second")
    flags = {text: one.flags for text, one in lessons()[1].items()}
    assert flags == {BAD: ["never_recalled"], GOOD: [], "Written last of all.": []}
    assert {text: one.flags for text, one in lessons(task="first")[1].items()} == {
        BAD: ["never_recalled"],
        GOOD: [],
    }
    with rt.episode(agent="learner"):
        forget(BAD)
    found, by_text = lessons()
    assert (found.removed, by_text[BAD].removed, by_text[BAD].flags) == (1, True, [])


def test_a_lesson_goes_stale_by_its_own_agents_episodes():
    taught(True, reads=[BAD])
    for _ in range(STALE_EPISODES - 1):
        taught(True, reads=[GOOD])
    taught(True, agent="another")
    assert lessons()[0].flags["stale"] == 0
    taught(True, reads=[GOOD])
    assert {text: one.flags for text, one in lessons()[1].items()} == {BAD: ["stale"], GOOD: []}


def test_an_imported_log_has_no_stale_lessons_and_no_fork(cli, tmp_path):
    first = {"attempts": [{"passed": False, "lessons": [BAD]}]}
    import_log(cli, tmp_path, [first] + [{"attempts": [{"passed": True}]}] * (STALE_EPISODES + 1))
    lesson = lessons()[1][BAD]
    assert (lesson.flags, lesson.fork, lesson.in_prompt) == ([], None, 1)
    shown = cli("lessons").out
    assert "No episode here can be forked" in shown
    assert "reflectrace fork" not in shown


def test_unrecorded_prompts_do_not_make_a_reflection_unrecalled(cli, tmp_path):
    import_log(cli, tmp_path, [{"attempts": [{"passed": False, "reflection": GOOD}, {"passed": True}]}])
    found, by_text = lessons()
    assert (by_text[GOOD].flags, found.precision) == ([], None)
    assert "No recall is recorded" in found.notes[0]


def test_near_duplicates_are_found_among_thousands():
    draw = random.Random(3)
    vocabulary = ["".join(draw.choices("abcdefghij", k=6)) for _ in range(500)]
    others = [(str(at), "a", " ".join(draw.choices(vocabulary, k=14))) for at in range(2000)]
    reworded = GOOD.replace("every", "each")
    ends = [("twin", "a", reworded), ("elsewhere", "b", reworded), ("opposite", "a", f"Never {GOOD.lower()}")]
    assert near_duplicates([("first", "a", GOOD), *others, *ends]) == {"twin": "first"}


def test_no_lessons(cli):
    taught(True)
    assert "no lessons" in cli("lessons").out
    assert cli("lessons", "--json").json["lessons"] == []

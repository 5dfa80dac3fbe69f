"""An episode that has only `@rt.episode` gets its attempts from the requests."""

import pytest

import reflectrace as rt
from reflectrace.analysis.episode import analyse
from tests.analysis.loop.inference import agents
from tests.analysis.loop.inference.agents import POEMS, UNRELATED, tasks_of

NOTES = ["Name the season.", "The verb is weak.", "It runs on for too many words.", "The ending is flat."]
REJECTIONS = [f"NOT APPROVED. {note}" for note in NOTES]
IN_SWAHILI = [
    "Taja msimu wa mwaka kwenye shairi.",
    "Kitenzi hiki hakina nguvu ya kutosha.",
    "Mstari huu ni mrefu kupita kiasi sasa.",
    "Mwisho wake hauna ladha yoyote kabisa.",
]
WITH_A_MODEL_CRITIC = [
    agents.rebuilt_prompt,
    agents.feedback_alone,
    agents.resent_history,
    agents.swapped_roles,
    agents.separate_reviser,
    agents.separate_reflection,
    agents.one_conversation,
    agents.feedback_dropped,
]
# The drafts, the critiques, and the verdict.
RUNS = {
    "first try": (POEMS[:1], ["APPROVED"], "first_try"),
    "converged": (POEMS[:3], [*REJECTIONS[:2], "APPROVED"], "converged"),
    "stalled": (POEMS[:1] * 4, REJECTIONS[:1] * 4, "stalled"),
    "oscillating": (POEMS[:2] * 2, REJECTIONS, "oscillating"),
    "churning": (UNRELATED, REJECTIONS, "churning"),
    "in JSON": (UNRELATED[:2], [agents.as_json(False, NOTES[0]), agents.as_json(True, "Good.")], "converged"),
    "short answers": (["12", "14", "16"], [*REJECTIONS[:2], "APPROVED"], "converged"),
}


def replies_for(agent, drafts, critiques):
    rounds = [[draft, critique] for draft, critique in zip(drafts, critiques, strict=True)]
    for number, replies in enumerate(rounds[:-1] if agent is agents.separate_reflection else ()):
        lesson = "Nitazingatia jambo" if critiques[0] in IN_SWAHILI else "I failed, so I will mind point"
        replies.append(f"{lesson} {number}.")
    return [reply for replies in rounds for reply in replies]


@pytest.mark.parametrize(("drafts", "critiques", "verdict"), RUNS.values(), ids=RUNS)
@pytest.mark.parametrize("agent", WITH_A_MODEL_CRITIC)
def test_a_critic_that_is_a_model(agent, drafts, critiques, verdict, run):
    episode = run(agent, replies_for(agent, drafts, critiques))
    assert (episode.verdict, [attempt.output for attempt in episode.attempts]) == (verdict, drafts)
    assert [len(attempt.reflections) for attempt in episode.attempts[:-1]] == [
        agent is agents.separate_reflection
    ] * (len(drafts) - 1)


@pytest.mark.parametrize("agent", WITH_A_MODEL_CRITIC[:-1])
def test_critiques_that_cannot_be_read(agent, run):
    episode = run(agent, replies_for(agent, POEMS, IN_SWAHILI))
    assert (episode.verdict, episode.results) == ("churning", (False,) * 4)
    assert all(attempt.inferred for attempt in episode.attempts)


def test_a_brief_last_critique_may_be_an_approval_until_other_episodes_tell(run):
    agent = agents.rebuilt_prompt
    first = run(agent, replies_for(agent, POEMS[:3], [*IN_SWAHILI[:2], "Nzuri."]))
    assert (first.verdict, first.results) == ("unknown", (False, False, None))
    run(agent, replies_for(agent, POEMS, IN_SWAHILI))
    store = rt.open_store()
    assert store.episode(first.id).verdict == "converged"
    assert [episode.verdict for episode in store.episodes()] == ["churning", "converged"]


def test_an_agent_with_a_fixed_number_of_rounds_rejects_nothing(run):
    agent = agents.rebuilt_prompt
    for _ in range(2):
        run(agent, replies_for(agent, POEMS, IN_SWAHILI))
    assert [(episode.verdict, episode.attempt_count) for episode in rt.open_store().episodes()] == [
        ("unknown", 4)
    ] * 2


@pytest.mark.parametrize("agent", [agents.tests_in_history, agents.tests_in_prompt])
def test_a_critic_that_is_code(agent, run):
    def passes(draft):
        return draft == POEMS[2]

    passed = run(agent, POEMS[:3], passes)
    assert (passed.verdict, passed.results) == ("unknown", (False, False, None))
    assert passed.attempts[1].feedback.splitlines()[-1] in (
        "AssertionError: got 1, expected 9",
        "It has 12 words, which is too long.",
    )
    assert POEMS[1] not in passed.attempts[1].feedback
    stalled = run(agent, POEMS[:1] * 4, passes)
    assert (stalled.verdict, stalled.attempt_count, stalled.stuck_tokens) == ("stalled", 4, 360)
    assert rt.open_store().episode(passed.id).verdict == "converged"


@pytest.mark.parametrize(
    "replies", [UNRELATED, POEMS, ["I see, thank you."] * 4], ids=["unrelated", "alike", "same"]
)
@pytest.mark.parametrize(
    "agent", [agents.chat, agents.pipeline, agents.map_reduce, agents.growing_summary, agents.react]
)
def test_what_is_no_loop_has_one_attempt_and_no_alarm(agent, replies, run):
    episode = run(agent, replies)
    assert (episode.verdict, episode.attempt_count, episode.findings) == ("unknown", 1, ())


def test_two_models_in_a_conversation_are_no_loop(run):
    assert run(agents.dialogue, UNRELATED).attempt_count == 1


def test_several_tasks_in_one_episode_are_not_set_against_each_other(run):
    def batch(ask, task):
        for topic in ("rain", "fog", "snow"):
            agents.rebuilt_prompt(ask, f"Write a line about {topic}.")

    assert run(batch, [POEMS[0], "APPROVED"] * 3).verdict == "unknown"


def test_a_marked_critic_wins_and_its_drafts_are_inferred(run):
    check = rt.critique(lambda draft: False, name="check")
    episode = run(agents.tests_in_history, POEMS[:1] * 4, check)
    assert (episode.verdict, [len(attempt.critiques) for attempt in episode.attempts]) == ("stalled", [1] * 4)
    assert {step.name for step in episode.steps if step.kind == "critique"} == {"check"}


def test_what_is_inferred_is_marked_and_survives_an_export(run, cli, tmp_path):
    episode = run(agents.resent_history, replies_for(None, *RUNS["converged"][:2]))
    assert cli("show", "last").out.count("inferred") == 3
    assert analyse(episode.id, episode.steps) == episode
    assert cli("export", "--format", "otlp-json", "-o", tmp_path / "spans.json").code == 0
    assert cli("import", tmp_path / "spans.json", "--store", tmp_path / "other").code == 0
    again = rt.open_store(tmp_path / "other").episode(episode.id)
    assert (again.verdict, again.span_count, again.usage) == (
        episode.verdict,
        episode.span_count,
        episode.usage,
    )


@pytest.mark.parametrize("run_name", RUNS)
@pytest.mark.parametrize("agent", WITH_A_MODEL_CRITIC)
def test_a_batch_is_split_into_its_tasks_although_all_replies_are_the_same(agent, run_name):
    replies = replies_for(agent, *RUNS[run_name][:2])
    found = tasks_of(agent, replies, [f"Write a line about {topic}." for topic in ("rain", "mist", "snow")])
    assert found == [(name, len(replies)) for name in ("rain.", "mist.", "snow.")]

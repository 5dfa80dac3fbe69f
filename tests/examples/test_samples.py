"""The shipped samples show what a new user is promised, and say where they come from."""

import re
import subprocess
import sys
import tomllib
from collections import Counter

import pytest

import reflectrace as rt
from reflectrace.model import FINDING_KINDS, VERDICTS
from tests.support.paths import ROOT

SAMPLES = ROOT / "sample_traces"
EXAMPLES = {path.stem for path in (ROOT / "examples").glob("*.py")}
UNEDITED = "scripted_support"
# Only an agent with a bug in its own code has these, and the examples are meant to be copied.
NEED_A_BROKEN_AGENT = {
    "lesson_unused",
    "rejected_but_returned",
    "failing_tool",
    "continued_after_pass",
    "unreviewed_result",
}


def read_back(store_path, *command):
    subprocess.run([sys.executable, "-m", "reflectrace", *command, "--store", store_path], check=True)
    with rt.open_store(store_path) as store:
        return [store.episode(summary.id) for summary in reversed(store.episodes())]


@pytest.fixture(scope="module")
def demo_store(tmp_path_factory):
    return tmp_path_factory.mktemp("samples")


@pytest.fixture(scope="module")
def episodes(demo_store):
    return read_back(demo_store, "demo", "--no-ui")


@pytest.fixture(scope="module")
def decorated(episodes):
    return [episode for episode in episodes if episode.agent != UNEDITED]


def of_source(episodes, source):
    return [episode for episode in episodes if episode.labels["source"] == source]


def test_there_are_at_least_30_in_under_2_mb(episodes):
    assert len(episodes) >= 30
    assert sum(path.stat().st_size for path in SAMPLES.rglob("*") if path.is_file()) < 2_000_000


def test_every_verdict_appears_and_an_error(episodes):
    assert {episode.verdict for episode in episodes} == set(VERDICTS)
    assert {episode.status for episode in episodes} == {"ok", "error"}


def test_every_finding_that_a_sound_agent_can_have_appears(episodes):
    found = {kind for episode in episodes for kind in episode.finding_kinds}

    assert found >= set(FINDING_KINDS) - NEED_A_BROKEN_AGENT


def test_every_case_is_recorded_from_its_source(decorated):
    cases = Counter(
        (path.stem, "scripted" if "replies" in case else "real-model")
        for path in (SAMPLES / "cases").glob("*.toml")
        for case in tomllib.loads(path.read_text(encoding="utf-8"))["case"]
    )

    assert Counter((episode.agent, episode.labels["source"]) for episode in decorated) == cases


def test_the_real_model_ran_every_example_and_half_of_their_episodes(decorated):
    real = of_source(decorated, "real-model")

    assert {episode.agent for episode in real} == EXAMPLES
    assert 2 * len(real) >= len(decorated)


def test_scripted_episodes_name_no_real_model_and_admit_their_estimates(episodes):
    scripted = of_source(episodes, "scripted")

    assert {step.model for one in scripted for step in one.steps if step.kind == "llm"} == {"scripted"}
    assert {episode.labels["tokens"] for episode in scripted} == {"estimated"}


def test_every_episode_has_a_cost_that_is_labelled_as_an_example(episodes):
    assert all(episode.cost_usd and episode.labels["prices"] == "example" for episode in episodes)


def test_two_variants_ran_the_same_tasks(episodes):
    real = of_source(episodes, "real-model")
    feedback, retry = (
        {one.task for one in real if one.variant == name} for name in ("feedback", "plain-retry")
    )

    assert feedback == retry
    assert len(feedback) >= 5


def test_why_has_a_clear_complaint_and_a_clear_tool_failure(episodes, demo_store):
    with rt.open_store(demo_store) as store:
        causes = store.causes(agent=UNEDITED).causes

    assert {cause.kind for cause in causes if cause.evidence == "clear"} == {"complaint", "tool_failure"}


def test_the_unedited_agent_has_two_variants_and_a_trial(episodes, demo_store):
    own = [episode for episode in episodes if episode.agent == UNEDITED]

    assert Counter((one.variant, one.rerun, one.stuck) for one in own) == {
        ("baseline", None, True): 12,
        ("baseline", None, False): 10,
        ("baseline", "fork", True): 6,
        ("baseline", "fork", False): 6,
        ("with-policy", None, True): 4,
        ("with-policy", None, False): 18,
    }
    assert all("repeated_point" in one.finding_kinds for one in own if one.stuck)
    with rt.open_store(demo_store) as store:
        compared = store.compare("baseline", "with-policy")
    assert (compared.tasks, compared.gained, compared.lost) == (22, 8, 0)


def test_a_lesson_is_recalled_in_a_later_episode(episodes):
    def lessons(episode, operation):
        return {use.text for use in episode.lessons if use.operation == operation}

    written = {text for episode in episodes for text in lessons(episode, "write")}

    assert any((lessons(episode, "read") - lessons(episode, "write")) & written for episode in episodes)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.jsonl")), ids=lambda path: path.name)
def test_no_machine_is_named(path):
    text = path.read_text(encoding="utf-8")

    assert not re.findall(r'File \\"(?:/|\w:)|site-packages|/(?:home|Users|root|tmp)/', text)
    assert set(re.findall(r'(?:https?://|"server\.address":")([\w.-]+)', text)) <= {"127.0.0.1"}


def test_recording_again_tells_the_same_stories(episodes, tmp_path):
    record = [sys.executable, SAMPLES / "record.py", "scripted", "plan_execute", "--into", tmp_path]
    subprocess.run(record, check=True)

    again = read_back(tmp_path / "again", "import", tmp_path / "plan_execute.scripted.jsonl")

    def story(episode):
        return episode.task, episode.labels, episode.verdict, episode.finding_kinds, episode.usage

    shipped = [episode for episode in of_source(episodes, "scripted") if episode.agent == "plan_execute"]
    assert list(map(story, again)) == list(map(story, shipped))


def test_the_folder_can_be_imported_whole(cli, episodes):
    imported = cli("import", str(SAMPLES))
    assert imported.code == 0
    assert f"Imported {len(episodes)} episodes" in imported.out + imported.err

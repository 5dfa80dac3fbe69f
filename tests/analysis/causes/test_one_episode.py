import pytest
from rich.console import Console, Group

import reflectrace as rt
from reflectrace.analysis.causes.episode import causes_of
from reflectrace.render.episode.why import render_why
from tests.support.loops import call, diagnose, judge, loop, write

COMPLAINT = rt.Review(False, feedback="The second paragraph gives no source.")


def kinds(episode):
    return [cause.kind for cause in causes_of(episode)]


def printed(episode):
    console = Console(width=200)
    with console.capture() as capture:
        console.print(Group(*render_why(episode, causes_of(episode))))
    return capture.get()


def test_a_false_rejection_outranks_the_repeats_that_it_caused(last):
    with rt.episode():
        for _ in range(3):
            write("[bold]42[/]"), judge(COMPLAINT), rt.outcome(True)
    first, *others = causes_of(last())

    assert (first.kind, others[0].kind) == ("false_rejection", "repeated_output")
    assert [example.quote for example in first.examples] == ["[bold]42[/]", COMPLAINT.feedback]
    assert "generate  [bold]42[/]" in printed(last())


def test_a_failing_tool_outranks_repeated_lessons(last):
    with rt.episode():
        for query in "abc":
            with rt.attempt():
                (
                    call(query, f"Could not find {query}."),
                    write(query),
                    judge(False),
                    diagnose("Search with more care."),
                )
    first, lessons = causes_of(last())

    assert (first.kind, lessons.kind) == ("failing_tool", "repeated_lesson")
    assert first.examples[0].quote.endswith("→ Could not find a.")
    assert lessons.advice.startswith("Fix the failing tool first")


def test_a_tool_that_misses_often_is_a_cause_without_a_finding(last):
    with rt.episode():
        for query in "abc":
            with rt.attempt():
                call(query, []), call(query * 2, "A page."), write(query), judge(False)
    assert [cause.summary for cause in causes_of(last())] == ["3 of 6 calls of call failed or found nothing."]


def test_a_critic_that_passes_and_rejects_one_draft():
    assert kinds(loop("aa", [True, False]))[0] == "inconsistent_review"


def test_one_empty_draft_does_not_explain_five_repeats():
    assert kinds(loop(["", *"aaaaa"], [False] * 6)) == ["repeated_output", "not_a_draft"]


def test_the_step_that_raised_is_named(last):
    with pytest.raises(KeyError), rt.episode():
        rt.generate(lambda: {}["text"], name="parse")()
    assert causes_of(last())[0].summary.startswith("An error in parse ended the episode")


def test_an_episode_that_recovered_has_no_cause():
    episode = loop("aab", [COMPLAINT, COMPLAINT, True])

    assert kinds(episode) == []
    assert "This episode is not stuck. No fault was found." in printed(episode)


def test_a_green_episode_still_shows_a_doubtful_result():
    text = printed(loop(["a", ""], [False, True]))

    assert "This episode is not stuck. Worth a look" in text
    assert "The output of attempt 2 is empty." in text


def test_no_cause_is_made_up():
    assert "The trace shows no cause. Its reviews give no reasons." in printed(loop("abc", [False] * 3))


def test_with_no_cause_the_latest_complaint_is_quoted():
    complaints = [COMPLAINT, rt.Review(False, feedback="The title is too long for the page.")]

    assert 'latest complaint: "The title is too long' in printed(loop("ab", complaints))


def test_the_command(cli):
    episode = loop("aaa", [COMPLAINT] * 3)
    answer = cli("why", episode.id[:8], "--json").json

    assert (answer["stuck"], answer["causes"][0]["kind"]) == (True, "repeated_output")
    assert answer["causes"][0]["examples"][0] == {
        "episode": episode.id,
        "step": episode.attempts[-1].draft.id,
        "quote": "a",
    }
    assert "Likeliest cause" in cli("why", "last").out
    assert "not both" in cli("why", "last", "--verdict", "stuck").err

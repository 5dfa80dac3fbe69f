import pytest

LONG, SHORT = "Rain falls on the roof.", "Rain."


def serve(framework, path):
    ran = framework.call(framework.python, framework.folder / "service.py", path)
    assert ran.err == ""
    [episode] = framework.episodes()
    return ran.out, episode


@pytest.mark.parametrize("path", ["async", "sync"])
def test_the_steps_of_a_streamed_body_are_in_the_episode(path, framework, server):
    server.will_say(LONG, SHORT)
    out, episode = serve(framework, path)

    assert out == episode.steps[0].output == f"{LONG}\n{SHORT}\n"
    assert (episode.status, episode.verdict, episode.task) == ("ok", "converged", "rain")
    assert (episode.attempt_count, episode.input_tokens) == (2, 200)


def test_a_client_that_leaves_ends_the_episode(framework, server):
    server.will_say(LONG)
    out, episode = serve(framework, "slow")

    assert (out, episode.attempt_count) == (f"{LONG}\n", 1)
    assert episode.steps[0].end_ns is not None


def test_a_response_that_is_never_sent_ends_the_episode(framework, server):
    _, episode = serve(framework, "dropped")

    assert (episode.status, episode.attempt_count, server.requests) == ("ok", 0, [])

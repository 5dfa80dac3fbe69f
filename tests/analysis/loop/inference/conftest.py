import pytest

import reflectrace as rt
from tests.support.model_server import ask


@pytest.fixture
def run(client, server, last):
    def running(agent, replies, *more, task="Write a line about rain."):
        server.will_say(*replies)
        with rt.episode(agent="poet"):
            agent(lambda prompt: ask(client, prompt), task, *more)
        assert not server.replies
        return last()

    return running

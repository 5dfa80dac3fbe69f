import pytest

import reflectrace as rt


@pytest.fixture
def record(server):
    """Runs an agent for real. Gives its result and its episode's id; from then on the server counts requests."""

    def run(agent, *arguments):
        result = agent(*arguments)
        server.requests.clear()
        return result, rt.open_store().episodes()[0].id

    return run

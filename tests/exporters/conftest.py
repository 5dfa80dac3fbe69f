import pytest

from tests.exporters.agents import run_poet, stored
from tests.exporters.backends import Backend


@pytest.fixture
def backend():
    with Backend() as running:
        yield running


@pytest.fixture
def poet(client, server):
    """A recorded episode with every kind of step."""
    return stored(run_poet(client, server))

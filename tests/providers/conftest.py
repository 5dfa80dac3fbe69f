import pytest

from tests.support.cloud_server import CloudServer


@pytest.fixture
def cloud(tmp_path):
    """Gemini's, Bedrock's and Ollama's APIs on the loopback address."""
    from tests.support.cloud_clients import isolate

    isolate(tmp_path)
    with CloudServer() as running:
        yield running

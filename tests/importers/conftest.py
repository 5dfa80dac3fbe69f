import json

import pytest


@pytest.fixture
def bring(cli, tmp_path):
    """Imports bytes, text or a JSON value as one file."""

    def run(data, *options):
        data = data if isinstance(data, str | bytes) else json.dumps(data)
        (tmp_path / "spans").write_bytes(data.encode() if isinstance(data, str) else data)
        return cli("import", tmp_path / "spans", *options)

    return run

import sys

import pytest


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--allow-run", "go together"),
        ("--max-cost 1", "go together"),
        *((f"--allow-run --max-cost {limit}", "0 or more") for limit in ("-1", "nan", "inf")),
    ],
)
def test_running_needs_a_real_limit(cli, options, remedy):
    refused = cli("mcp", *options.split())
    assert (refused.code, refused.out, remedy in refused.err) == (2, "", True)


def test_without_the_extra_it_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    refused = cli("mcp")
    assert (refused.code, "pip install 'mcp>=2.4,<3'" in refused.err) == (2, True)

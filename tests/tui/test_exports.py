"""An episode written to a file from the UI."""

import pytest

from reflectrace_tui.exporting import CHOICES, export
from reflectrace_tui.source import Source
from tests.tui.stores import id_of


@pytest.fixture
def source(store_path):
    opened = Source(store_path)
    yield opened
    opened.close()


async def test_an_export_replaces_no_file_and_can_be_imported(ui, filled, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = f"episode-{id_of('Release note')[:8]}"
    (tmp_path / f"{name}.jsonl").write_text("mine")
    async with ui("Release note") as app:
        await app.press("E", "enter")
        assert app.notices == [f"Wrote {tmp_path / name}-2.jsonl"]
    assert (tmp_path / f"{name}.jsonl").read_text() == "mine"
    cli("import", f"{name}-2.jsonl", "--store", "other")
    assert [one["task"] for one in cli("list", "--json", "--store", "other").json] == ["Release note"]


def test_every_format_holds_the_one_episode(source, filled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for form in CHOICES:
        written = export(source, id_of("Release note"), form).read_text(encoding="utf-8")
        assert ("Offline mode is here." in written) == form.content
        assert "median" not in written

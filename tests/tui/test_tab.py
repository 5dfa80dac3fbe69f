import shutil

from reflectrace.model import FINDING_KINDS, VERDICTS
from reflectrace.store.duckdb import fold, spare
from reflectrace.store.duckdb.failures import UnwritableError
from tests.tui.stores import draft, episode, write


async def test_the_tabs_explain_an_empty_and_a_deleted_store(ui, store_path):
    write(store_path, episode("First", draft("a")))
    async with ui(size=(80, 24)) as app:
        await app.press("2", "3", "enter", "e", "F", "E", "tab", "enter")
        assert "No lessons yet" in app.text
        with app.app.source.reading():
            shutil.rmtree(store_path)
        await app.until("The store was deleted")
        await app.press("2")
        await app.until("The store was deleted")
        await app.press("enter", "space", "y", "G")
        assert not store_path.exists()


async def test_the_help_explains_findings_and_a_digit_leaves_it_for_a_tab(ui, filled):
    async with ui(size=(160, 45)) as app:
        await app.press("w", "enter", "?")
        assert [name for name in (*VERDICTS, *FINDING_KINDS) if f" {name} " not in app.text] == []
        await app.press("4")
        assert "causes, the likeliest first" in app.text
        await app.press("1")
        assert "worst first ─" in app.text
        await app.type("42")
        assert app.app.filter_text == "42"


async def test_what_a_full_disk_keeps_out_is_said_until_there_is_room(ui, filled, monkeypatch):
    def no_room(database, progress):
        raise UnwritableError(database.store, full=True)

    write(filled, episode("Late", draft("a")))
    with monkeypatch.context() as patch:
        patch.setattr(fold, "catch_up", no_room)
        patch.setattr(spare, "places", list)
        async with ui(size=(160, 24)) as app:
            assert "There is no room on the disk" in app.text
            assert "5 episodes" in app.text
            assert not app.notices
            patch.undo()
            await app.until("6 episodes", gone="no room")

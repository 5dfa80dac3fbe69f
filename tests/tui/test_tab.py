import shutil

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

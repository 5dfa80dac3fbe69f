from tests.tui.stores import LESSON, draft, episode, id_of, memory, review, step, write


async def test_a_lesson_leads_to_where_it_was_written_and_used_and_back(ui, filled):
    async with ui() as app:
        await app.press("3")
        assert LESSON in app.cursor_line
        assert 'after "That is the' in app.text
        await app.press("enter")
        assert "Episode  Stalker's director" in app.text
        assert "memory write" in app.cursor_line
        await app.press("escape", "tab", "G", "enter")
        assert "Episode  Solaris's director" in app.text
        assert "generate write" in app.cursor_line
        await app.press("escape")
        assert "▌recalled ✓" in app.text
        await app.press("escape", "y")
        assert app.app.clipboard == LESSON
        await app.press("e")
        assert "2 episodes" in app.text
        await app.press("escape")
        assert "1 lesson" in app.text


async def test_lessons_show_their_health_and_bare_reflections_their_recalls(ui, store_path):
    said = 'Check the "to" field,\nand never the first place that is named.'
    retry = [step("reflect", "think", result=said), draft("b", ("user", f"Again. {said}")), review(True)]
    unread = [draft("a"), review(False), memory("write", "Never read."), draft("b"), review(True)]
    write(store_path, episode("Bare", draft("a"), review(False), *retry), episode("Kept", *unread, agent="x"))
    async with ui(size=(80, 24)) as app:
        await app.press("3", "F")
        assert "! never_recalled  Never read." in app.cursor_line
        assert "No attempt was given this lesson" in app.notices[0]
        await app.press("j")
        assert [(use.words, use.attempt) for use in app.screen.uses.uses] == [("written", 1), ("recalled", 2)]
        await app.press("F", "ctrl+y")
        assert app.app.clipboard.startswith(f"reflectrace fork {id_of('Bare')} --at 2 --drop-lesson ")

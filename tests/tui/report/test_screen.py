from reflectrace.store import reports
from reflectrace.store.selection import Selection
from tests.tui.stores import draft, episode, review, write


async def test_the_report_follows_the_filter_of_every_tab(ui, filled):
    async with ui() as app:
        await app.press("2")
        with app.app.source.reading() as reader:
            headline = reports.report(reader, Selection()).summary[0]
        assert headline[:50] in app.text
        await app.type("agent:react")
        assert "from 50% to 100%" in app.text
        await app.press("1")
        assert "/ agent:react" in app.text
        assert "2 episodes" in app.text
        await app.press("2")
        write(filled, episode("Fresh", draft("a"), review(True), agent="react"))
        await app.until("from 67% to 100%")
        await app.type(" nowhere")
        assert "No episode matches" in app.text
        await app.press("escape", "b", "j", "enter")
        assert "By agent" in app.text


async def test_a_verdict_or_finding_filters_the_list_and_escape_comes_back(ui, filled):
    async with ui() as app:
        await app.type("agent:coder")
        await app.press("2", "j", "enter")
        assert "/ agent:coder verdict:oscillating" in app.text
        assert "Write median(xs)" in app.cursor_line
        await app.press("escape")
        assert "▌↻ oscillating" in app.text
        await app.press("j")
        assert "▌repeated_" in app.text
        await app.click("findings")
        await app.click("repeated_output")
        assert "/ agent:coder finding:repeated_output\n" in app.text
        await app.press("escape", "G", "enter")
        assert "Diff  Write median(xs)" in app.text

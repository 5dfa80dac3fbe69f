import shlex

import reflectrace as rt
from reflectrace_tui.running.trial import TrialForm
from tests.support.model_server import ask
from tests.tui.stores import draft, episode, review, step, write

HOSTILE = "[bold]Could[/] not find \x1b[31mit"


def stuck(task, reply, agent="my agent"):
    attempt = [step("tool", "search", input={"query": task}, result=reply), draft("Paris"), review(False)]
    return episode(task, *attempt * 3, agent=agent)


async def test_a_cause_leads_to_its_episodes_and_the_step_that_shows_it(ui, store_path):
    lacking = [stuck(task, f"Error: {HOSTILE}") for task in ("Kyiv", "Oslo", "Lima")]
    recovered = episode("Rome", draft("a"), review(False), draft("b"), review(True), agent="my agent")
    write(store_path, *lacking, stuck("Bern", "A city."), recovered, stuck("Riga", "A city.", "other"))
    async with ui(size=(80, 24)) as app:
        await app.press("4")
        assert "my agent  4 stuck, 1 recovered" in app.text
        assert app.cursor_line.split()[-5:-1] == ["75%", "0%", "too", "few"]
        assert "[bold]Could[/] not find ␛[31mit" in app.text
        assert "Try: " in app.text
        await app.press("tab", "G")
        assert "Too few episodes to tell" in app.text
        await app.press("escape")
        causes = app.text

        await app.press("enter")
        assert app.app.filter_text.startswith('agent:"my agent" verdict:stuck cause:')
        assert "3 episodes" in app.text
        assert "Bern" not in app.text
        assert "The cause: " in app.text
        await app.press("y", "escape")
        assert app.notices[-1].startswith("Copied")
        # Typed ahead of both the list and the step.
        await app.press("enter")
        app.send("j", "enter")
        await app.settle()
        assert "tool search" in app.cursor_line
        await app.press("escape", "escape")
        assert app.text == causes
        # Kept, the filter of one cause would rank other causes first.
        await app.press("enter", "4")
        assert app.text == causes


async def test_it_says_why_there_are_no_causes(ui, filled):
    async with ui(size=(80, 24)) as app:
        await app.press("4")
        await app.type("agent:react")
        assert "No episode that matches is stuck" in app.text
        await app.press("enter", "e", "y")
        await app.type("x")
        assert "No episode matches" in app.text


async def test_a_trial_takes_the_change_and_the_stuck_episodes_of_a_cause(ui, client, server, store_path):
    server.answer = lambda request: f"word{len(server.requests)} " * 9

    def solve(task, agent, complaint):
        @rt.episode(task=task, agent=agent)
        def loop():
            for attempt in range(3):
                rt.generate(ask)(client, f"{task} {complaint if attempt else ''}")
                rt.critique(lambda: rt.Review(False, feedback=complaint))()

        loop()

    for task in "abc":
        solve(task, "writer", "The summary never names the author of the report.")
    solve("d", "writer", "Paragraphs ramble beyond any reasonable length.")
    solve("e", "other", "The summary never names the author of the report.")
    with rt.open_store() as store:
        expected = {one.id[:12] for one in store.episodes(agent="writer") if one.task != "d"}
    async with ui() as app:
        await app.press("4")
        assert "T runs a trial with the instruction" in app.text
        form = TrialForm(app.app.source, [app.screen.subject().trial])
        words = shlex.split(form.command({field.name: field.value for field in form.fields}))
        assert set(words[2 : words.index("--add-instruction")]) == expected
        assert "names the author" in words[words.index("--add-instruction") + 1]
        await app.press("T")
        assert "stuck with this cause" in app.text

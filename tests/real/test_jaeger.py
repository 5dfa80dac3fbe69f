from tests.export.agents import FEEDBACK, run_poet, stored


def test_jaeger_opens_the_file(jaeger, page, cli, client, server, tmp_path):
    episode, path = stored(run_poet(client, server)), tmp_path / "poet.json"
    assert cli("export", "--format", "jaeger-json", "-o", path).code == 0
    page.goto(f"{jaeger}/search")
    page.get_by_text("JSON File").click()
    page.locator("input[type=file]").set_input_files(path)
    page.get_by_text("invoke_agent poet").first.click()
    rows = page.locator(".span-name")
    rows.first.wait_for()
    depths = [
        offset.locator(".SpanTreeOffset--indentGuide").count()
        for offset in page.locator(".span-row .SpanTreeOffset").all()
    ]
    assert rows.count() == episode.span_count
    assert [depth - depths[0] for depth in depths] == [0, 1, 1, 1, 2, 1, 1, 1, 1, 1, 2, 1]
    rows.filter(has_text="critique judge").first.click()
    page.get_by_text("Logs").first.click()
    page.get_by_text("gen_ai.evaluation.result").first.wait_for()
    page.get_by_text("References").first.click()
    assert FEEDBACK in page.inner_text("body")
    assert "generate write" in page.locator(".ReferencesList").inner_text()

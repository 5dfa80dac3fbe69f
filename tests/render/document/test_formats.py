from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

import reflectrace as rt
from reflectrace.render.document.html import html_page
from reflectrace.render.document.markdown import markdown
from reflectrace.render.document.terminal import terminal_lines
from reflectrace.render.report.sections import report_sections
from tests.analysis.reporting.recorded import import_log, logged

HOSTILE = '<img src=x>[/]`|\\|![a](//b)\x1b[2J\n# 漢"'
OURS = {
    *"html head meta link title style body section h1 h2 p div table thead tbody tr th td small code".split(),
    *"span i b figure figcaption svg g path text polygon polyline circle details summary pre footer".split(),
}


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [
            value for name, value in attributes if name in ("src", "href") or name.startswith("on")
        ]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def commands(cli, tmp_path):
    """Over a store in which every name and text is hostile."""
    attempt = {
        "output": HOSTILE,
        "passed": False,
        "feedback": HOSTILE,
        "reflection": HOSTILE,
        "lessons": [HOSTILE],
    }
    about = {"agent": HOSTILE, "task": HOSTILE}
    stuck = {"attempts": [attempt] * 3, "variant": HOSTILE, **about}
    import_log(cli, tmp_path, [stuck, logged("FP", variant="plain", **about)])
    return [("report", "--by", "variant", "--agent", HOSTILE), ("compare", HOSTILE, "plain")]


def test_trace_text_stays_text_in_html(cli, commands, tmp_path):
    pages = []
    for command in commands:
        assert cli(*command, "-o", tmp_path / "out.html").code == 0
        pages.append(page := Page((tmp_path / "out.html").read_text("utf-8")))
        assert set(page.tags) <= OURS
        assert page.links == ["data:,"]
        assert "<img src=x>[/]" in page.text
    assert {"svg", "details"} <= set(pages[0].tags)
    assert "attempt 1 ✗ failed" in pages[0].text


def test_trace_text_stays_text_in_markdown(cli, commands):
    for command in commands:
        page = Page(MarkdownIt().enable("table").render(cli(*command, "--format", "markdown").out))
        assert (page.links, page.tags.count("h1")) == ([], 1)
        assert "<img src=x>[/]`|\\|![a](//b)" in page.text


def test_trace_text_stays_text_in_the_terminal(cli, commands):
    for command in (*commands, ("lessons",), ("check", "--max-stuck", "0")):
        out = cli(*command).out
        assert "<img src=x>[/]" in out
        assert "\x1b" not in out


def test_the_samples_fit_any_terminal(cli):
    assert cli("demo", "--no-ui").code == 0
    with rt.open_store() as store:
        sections = report_sections(store.report(by=["agent", "variant"], latency_budget=10))
    assert "By agent and variant" in [section.title for section in sections]
    for width in (20, 60, 80, 200):
        too_long = [line.plain for line in terminal_lines(sections, width) if cell_len(line.plain) > width]
        # A command is never broken, so that it can be copied.
        assert [line for line in too_long if not line.lstrip().startswith("reflectrace ")] == []
    # At 80 columns, columns are dropped and trace text is cut, but no figure is.
    assert not [line for line in terminal_lines(sections, 80) if line.plain.endswith("…")]


def test_an_empty_selection_says_so(cli, tmp_path):
    import_log(cli, tmp_path, [logged("P")])
    ran = cli("report", "--agent", "nobody")
    assert (ran.code, ran.out, ran.err) == (0, "", "No episode matches these filters.\n")
    found = cli("report", "--agent", "nobody", "--json").json
    assert (found["episodes"], found["verdicts"], found["passed_by_attempt"], found["pass_rate"]) == (
        0,
        {},
        [],
        None,
    )


ATTEMPTS = st.fixed_dictionaries(
    {
        "passed": st.none() | st.booleans(),
        "correct": st.none() | st.booleans(),
        "score": st.sampled_from([None, 0, 0.1, -3, 1e-30, 1e140]),
    }
)


@settings(max_examples=8)
@given(
    groups=st.lists(
        st.lists(st.lists(ATTEMPTS, max_size=4), min_size=1, max_size=3), min_size=12, max_size=12
    )
)
def test_any_loops_can_be_reported(cli, tmp_path_factory, monkeypatch, groups):
    folder = tmp_path_factory.mktemp("any")
    monkeypatch.setenv("REFLECTRACE_STORE", str(folder / "store"))
    episodes = [{"agent": str(at), "attempts": one} for at, group in enumerate(groups) for one in group]
    import_log(cli, folder, episodes)
    with rt.open_store() as store:
        whole = store.report(by="agent")
    assert sum(one.episodes for one in whole.groups) == whole.episodes == len(episodes)
    for report in (whole, *whole.groups):
        rates = [one.pass_rate for one in report.by_attempt if one.pass_rate]
        assert all(0 <= one.low <= one.value <= one.high <= 1 for one in rates)
        assert [one.value for one in rates] == sorted(one.value for one in rates)
        sections = report_sections(report)
        for text in (html_page(sections), markdown(sections), *map(str, terminal_lines(sections, 80))):
            assert "None" not in text

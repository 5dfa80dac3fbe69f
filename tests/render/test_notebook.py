"""What the Python API returns, as IPython formats it."""

import re
from html.parser import HTMLParser

import pytest
from IPython.core.formatters import DisplayFormatter

import reflectrace as rt

HOSTILE = '</pre></style><script>alert("x")</script><img src=x onerror=y> [bold]&amp;'


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.text, self.style = [], "", ""
        self.html = DisplayFormatter().format(result)[0]["text/html"]
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        if self.cdata_elem == "style":
            self.style += data
        else:
            self.text += data


def loop(drafts, feedback="Name the source.", **about):
    with rt.episode(**{"agent": "writer", "task": "a task", **about}):
        for draft in drafts:
            rt.generate(lambda draft=draft: draft)()
            rt.critique(lambda: rt.Review(passed=False, feedback=feedback))()
        return rt.episode_id()


def test_each_result_says_what_its_command_says():
    first = loop(["one draft", "the same draft", "the same draft"], variant="a")
    second = loop(["another text"], variant="b")
    store = rt.open_store()

    for result, expected in [
        (store.episode(first), ["stalled", "attempt 3", "Likeliest cause"]),
        (store.diff(first), ["Attempt 1 → 2", "Attempt 2 → 3", "the same draft"]),
        (store.diff(first, 3, 1), ["Attempt 3 → 1", "one draft"]),
        (store.diff(first, second), [f"{first[:8]} → {second[:8]}", "another text"]),
        (store.diff(second), ["nothing to compare"]),
        (store.causes(), ["Why do loops get stuck?", "writer: 1 stuck"]),
        (store.report(), ["2 episodes"]),
        (store.compare("a", "b"), ["pass"]),
        (store.lessons(), ["Lessons"]),
    ]:
        text = Page(result).text
        assert [words for words in expected if words not in text] == []


def test_trace_text_stays_text_and_styles_stay_inside():
    loop([HOSTILE] * 3, HOSTILE, task=HOSTILE, agent=HOSTILE)
    store = rt.open_store()

    for page in map(Page, (store.episode("last"), store.diff("last"), store.causes(), store.report())):
        assert "<script>" in page.text
        assert not {"script", "img"} & set(page.tags)
        assert page.tags.count("style") == 1
        rules = re.findall(r"([^{}]+)\{", re.sub(r"/\*.*?\*/", "", page.style))
        assert {selector.split()[0] for rule in rules for selector in rule.split(",")} == {"div.reflectrace"}


def test_a_huge_episode_is_cut_and_says_how_to_see_the_rest():
    long = "\n".join(f"line {number} of DRAFT" for number in range(250))
    name = loop([long.replace("DRAFT", "the first"), long, *map(str, range(60))])[:8]
    store = rt.open_store()
    episode, diff = Page(store.episode(name)), Page(store.diff(name))

    assert f"For all of it: reflectrace show {name}" in episode.text
    assert f"For all of it: reflectrace diff {name} 1 2" in diff.text
    assert "Not shown: 51 later pairs" in diff.text
    assert len(episode.html) + len(diff.html) < 300_000


@pytest.mark.parametrize(("others", "error"), [((1, 3), "no attempt 3"), ((1,), "Give two attempt numbers")])
def test_a_diff_of_what_is_not_there_is_refused_at_once(others, error):
    loop(["a", "b"])

    with pytest.raises(rt.ReflectraceError, match=error):
        rt.open_store().diff("last", *others)

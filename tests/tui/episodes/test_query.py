import pytest

from reflectrace_tui.episodes.query import narrowed


@pytest.mark.parametrize(
    ("typed", "term", "expected"),
    [
        ("", "verdict:stuck", "verdict:stuck"),
        ('Verdict:stuck task:"a b"', "verdict:stalled", 'task:"a b" verdict:stalled'),
        ('"no such', "finding:tool_loop", '"no such" finding:tool_loop'),
        ('5" nail', '"a lesson"', '5" nail "a lesson"'),
    ],
)
def test_a_chosen_term_narrows_the_filter(typed, term, expected):
    assert narrowed(typed, term) == expected

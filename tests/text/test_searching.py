import re

from hypothesis import given
from hypothesis import strategies as st

from reflectrace.text.searching import any_of, lowered

SOURCES = (r"^\W*ab\b", r"\b(?:ba|A) \w+$", r"\b(?<!b )(\d)/\1\b", "é1", r": a\b")
is_in = any_of(*SOURCES)
PIECES = ("a", "b", "ab", "ba", "A", "1", "1/1", "é", "好", "_", " ", ":", "'", "\n")


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_of_finds_what_one_pattern_finds(text):
    assert is_in(text) == bool(re.search("|".join(SOURCES), text))


def test_lowering_splits_no_word():
    assert lowered("İyi DEĞİL") == "iyi değil"

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflectrace.analysis.diff.content import canonical, diff_content
from reflectrace.analysis.diff.lines import diff_lines, edits
from reflectrace.analysis.diff.words import diff_words
from reflectrace.core.values import hidden

FRAGMENTS = [
    "the",
    "cat",
    "a long shared phrase of words",
    " ",
    "  ",
    "\n",
    "\n\n",
    "\r\n",
    "\t",
    ". ",
    "天",
    "e\u0301",
]
FRAGMENTS += ["```\n", "    x = 1\n", "def f():\n", "}", "3.5"]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join) | st.text(max_size=20)
values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["a", "some text", "some test"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=12,
)


def marked(pieces):
    return "".join(
        old if old == new else f"[-{old}-]" * bool(old) + f"{{+{new}+}}" * bool(new) for old, new in pieces
    )


def changes(left, right):
    return [(row.change, marked(row.pieces)) for row in diff_lines(left, right) if row.change != "kept"]


@settings(derandomize=True, deadline=None, max_examples=600)
@given(texts, texts, texts, texts)
def test_applying_a_text_diff_to_its_left_side_gives_its_right_side(start, old, new, end):
    left, right = start + old + end, start + new + end
    rows = diff_lines(left, right)
    assert "".join(row.left for row in rows) == left + "\n"
    assert "".join(row.right for row in rows) == right + "\n"
    assert all(side[-1:] in "\n" for row in rows for side in (row.left, row.right))
    for at, removed, added in reversed(edits(rows)):
        assert left[at : at + len(removed)] == removed != added
        left = left[:at] + added + left[at + len(removed) :]
    assert left == right


@settings(derandomize=True, deadline=None, max_examples=300)
@given(values, values)
def test_applying_a_json_diff_to_its_left_side_gives_its_right_side(old, new):
    left, right = {"value": old}, {"value": new}
    fields = diff_content(left, right).fields
    result = copy.deepcopy(left)

    def holder(path):
        found = result
        for key in path[:-1]:
            found = found[key]
        return found

    for field in reversed(fields):
        if field.change == "removed":
            del holder(field.left_path)[field.left_path[-1]]
    for field in fields:
        if field.change == "added" and isinstance(holder(field.right_path), list):
            holder(field.right_path).insert(field.right_path[-1], field.right)
        elif field.change in ("added", "changed"):
            holder(field.right_path)[field.right_path[-1]] = field.right
    assert canonical(result) == canonical(right)


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("It rose by 3.5 points.", "It rose by 3.7 points.", "It rose by [-3.5-]{+3.7+} points."),
        ("We can't go there", "We won't go there", "We [-can't-]{+won't+} go there"),
        (
            "A cat sat. A dog ran.",
            "A cat sat. A bird sang. A dog ran.",
            "A cat sat. {+A bird sang. +}A dog ran.",
        ),
        ("今天天气很好，我们散步。", "今天天气不好，我们散步。", "今天天气[-很-]{+不+}好，我们散步。"),
        ("यह किताब अच्छी है", "यह किताबें अच्छी है", "यह [-किताब-]{+किताबें+} अच्छी है"),
        ("well done 👍🏽 all", "well done 👍🏿 all", "well done [-👍🏽-]{+👍🏿+} all"),
        ("one two", "one  two", "one {+ +}two"),
        (
            "Please send the report to the board by Friday.",
            "Please send a summary to our investors by Friday.",
            "Please send [-the report to the board-]{+a summary to our investors+} by Friday.",
        ),
    ],
)
def test_words_are_marked_as_a_reader_would(left, right, expected):
    assert marked(diff_words(left, right)) == expected


def test_unrelated_texts_are_replaced_whole():
    left = "The harbour of the town is closed in the winter, and the boats are kept in a shed."
    right = "The proof of the lemma is left to the reader, and the notation is listed in a table."
    assert [change for change, _ in changes(left, right)] == ["removed", "added"]


def test_a_new_paragraph_does_not_shift_the_edited_ones_after_it():
    left = "Rivers carry silt down to the sea.\n\nDeltas grow where the current slows."
    right = (
        "An overview follows.\n\nRivers carry sand down to the sea.\n\nDeltas form where the current slows."
    )
    assert changes(left, right) == [
        ("added", "{+An overview follows.\n+}"),
        ("added", "{+\n+}"),
        ("changed", "Rivers carry [-silt-]{+sand+} down to the sea.\n"),
        ("changed", "Deltas [-grow-]{+form+} where the current slows.\n"),
    ]


def test_rewrapped_prose_changes_no_word():
    rows = diff_lines("one two three\nfour five six", "one two\nthree four five six")
    assert [edit[1:] for edit in edits(rows)] == [(" ", "\n"), ("\n", " ")]


@pytest.mark.parametrize("around", ["{}", "Try this.\n\n```python\n{}\n```\nIt is quick."])
def test_code_is_compared_by_line_also_inside_prose(around):
    left = "def f(n):\n    if n < 2:\n        return n"
    right = "def f(n):\n    check(arguments)\n    if n <= 2:\n        return n"
    assert changes(around.format(left), around.format(right)) == [
        ("added", "{+    check(arguments)\n+}"),
        ("changed", "    if n [-<-]{+<=+} 2:\n"),
    ]


def test_a_line_added_at_the_end_leaves_the_one_before_it_alone():
    assert changes("x = 1", "x = 1\ny = 2") == [("added", "{+y = 2\n+}")]


def test_json_is_compared_by_key_whatever_its_order():
    left, right = '{"a": 1, "b": {"c": [1, 2]}, "d": 0}', '{"b": {"c": [0, 1, 2]}, "a": true, "d": 0}'
    found = [field[:3] for field in diff_content(left, right).fields if field.change != "kept"]
    assert found == [("changed", ("a",), ("a",)), ("added", None, ("b", "c", 0))]


@pytest.mark.parametrize(
    ("left", "right"),
    [('{"a": 1}', json.dumps({"a": 1}, indent=2)), ("1", 1), ("[NaN]", "[1]"), ("[" * 5000, "[" * 5001)],
    ids=["layout", "type", "not a number", "too deep"],
)
def test_what_keys_cannot_show_is_shown_as_text(left, right):
    content = diff_content(left, right)
    assert content.same is False
    assert any(row.change != "kept" for row in content.rows)


@pytest.mark.parametrize(
    ("left", "right", "same"),
    [
        (None, None, None),
        ("a", None, None),
        (hidden("a"), hidden("a"), True),
        (hidden("a"), hidden("b"), False),
        (hidden("a"), "a", None),
    ],
)
def test_only_what_is_known_is_the_same_or_different(left, right, same):
    assert diff_content(left, right).same is same

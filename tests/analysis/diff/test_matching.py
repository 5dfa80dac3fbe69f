import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import LCSseq

from reflectrace.analysis.diff import matching
from reflectrace.analysis.diff.alignment import align
from reflectrace.analysis.diff.matching import common_runs

sequences = st.lists(st.integers(0, 5), max_size=60)


def matched(left, right):
    """How many items the runs match, after checking that they are true and in order."""
    i = j = total = 0
    for run in common_runs(left, right):
        assert run.left >= i
        assert run.right >= j
        assert left[run.left : run.left + run.size] == right[run.right : run.right + run.size]
        i, j, total = run.left + run.size, run.right + run.size, total + run.size
    assert i <= len(left)
    assert j <= len(right)
    return total


@settings(derandomize=True, deadline=None)
@given(sequences, sequences)
def test_short_sequences_get_the_longest_match(left, right):
    assert matched(left, right) == LCSseq.similarity(left, right)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(sequences, sequences)
def test_anchors_and_windows_give_a_true_match(left, right):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matching, "WINDOW", 8)
        assert matched(left, right) <= LCSseq.similarity(left, right)


@pytest.mark.parametrize("vocabulary", [2, 50, 10_000])
def test_scattered_edits_in_a_long_sequence_cost_only_themselves(vocabulary):
    chance = random.Random(1)
    left = [chance.randrange(vocabulary) for _ in range(20_000)]
    right = [item for at, item in enumerate(left) if at % 500]
    assert matched(left, [*right, -1]) >= len(right) - 10


def test_a_long_insertion_is_stepped_over():
    left = list(range(20_000))
    assert matched([-1, *left, -2], [*left[:5000], *range(50_000, 65_000), *left[5000:]]) == len(left)


def test_a_moved_phrase_does_not_drag_a_repetitive_text_with_it():
    filler, phrase = [0, 1] * 5000, [5, 6, 7, 8, 9]
    assert matched(phrase + filler, filler + phrase) >= len(filler) - 10


@pytest.mark.parametrize("vocabulary", [2, 5000])
def test_the_work_grows_in_step_with_the_length(monkeypatch, vocabulary):
    exact, cells = matching._exact, []
    monkeypatch.setattr(matching, "WINDOW", 200)
    monkeypatch.setattr(matching, "_exact", lambda a, b: cells.append(len(a) * len(b)) or exact(a, b))
    chance = random.Random(2)

    def work(length):
        cells.clear()
        common_runs(*([chance.randrange(vocabulary) for _ in range(length)] for _ in range(2)))
        return sum(cells)

    assert work(20_000) < 15 * work(2000)


@settings(derandomize=True, deadline=None)
@given(sequences, sequences)
def test_an_alignment_holds_every_item_once_and_no_forbidden_pair(left, right):
    pairs = align(left, right, (lambda item: item or None,), lambda a, b: float(a % 2 == b % 2))
    assert [a for a, _ in pairs if a is not None] == left
    assert [b for _, b in pairs if b is not None] == right
    assert all(a % 2 == b % 2 for a, b in pairs if None not in (a, b))

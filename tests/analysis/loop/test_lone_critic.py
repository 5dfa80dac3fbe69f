"""Attempts in a loop where only the critic is marked."""

import pytest

import reflectrace as rt

DRAFTS = {"Fog.": 0.2, "Fog on the pier.": 0.5, "Fog on the pier at dawn.": 0.9}


@pytest.mark.parametrize(
    "judge",
    [
        lambda text: rt.critique(lambda x: DRAFTS[x])(text),
        lambda text: rt.critique(lambda task, line, number: DRAFTS[line])("Weather", text, len(text)),
        lambda text: [
            rt.critique(lambda draft, criterion: DRAFTS[draft])(text, name) for name in ("tone", "length")
        ],
    ],
)
def test_each_new_draft_is_an_attempt(judge, last):
    with rt.episode():
        for text in DRAFTS:
            judge(text)
    assert {attempt.output: attempt.score for attempt in last().attempts} == DRAFTS
    assert last().verdict == "improving"


@pytest.mark.parametrize(
    "judge",
    [
        lambda piece: rt.critique(lambda draft, what: 0.5)("Fog.", piece),
        lambda piece: rt.critique(lambda s, c: 0.5)("Fog.", piece),
        lambda piece: rt.critique(lambda paragraph: 0.5)(piece),
        lambda piece: rt.critique(lambda section, text: 0.5)(piece.upper(), piece),
        lambda piece: rt.critique(lambda text, whole: 0.5)(piece, "north, south and east"),
    ],
)
def test_parts_and_criteria_of_one_draft_are_one_attempt(judge, last):
    with rt.episode():
        for piece in ("north", "south", "east"):
            judge(piece)
    assert len(last().attempts) == 1

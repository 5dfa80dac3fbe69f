"""Critiques that reject by raising."""

import json
from contextlib import suppress

import pydantic
import pytest

import reflectrace as rt
from reflectrace.capture.specs import CritiqueSpec
from tests.support.model_server import ask


class ModelRetry(Exception):
    pass


class TooShortError(ValueError):
    pass


def caught(call):
    try:
        call()
    except Exception as error:
        return error


REJECTIONS = [
    ValueError("Name the author of the quote."),
    AssertionError("Name the author of the quote."),
    ModelRetry("Name the author of the quote."),
    caught(lambda: pydantic.TypeAdapter(int).validate_python("many")),
    caught(lambda: json.loads("{")),
]
BREAKDOWNS = [
    ConnectionResetError(),
    TimeoutError(),
    KeyError("score"),
    RuntimeError("no judge"),
    ValueError("Rate limit reached"),
    caught(lambda: b"\xff".decode()),
    caught(lambda: max([])),
]


def judge_by_raising(error, first=lambda: None):
    rt.generate(lambda: "A quote.")()
    with suppress(type(error)), rt.critique():
        first()
        raise error


@pytest.mark.parametrize("is_old_trace", [False, True])
def test_only_a_validation_error_rejects(is_old_trace, monkeypatch, last):
    if is_old_trace:
        monkeypatch.setattr(CritiqueSpec, "close_with_error", lambda *given: None)
    with rt.episode():
        for error in (*REJECTIONS, *BREAKDOWNS):
            judge_by_raising(error)
    expected = [(False, str(error)) for error in REJECTIONS] + [(None, None)] * len(BREAKDOWNS)
    assert [(attempt.passed, attempt.feedback) for attempt in last().attempts] == expected


@pytest.mark.parametrize(
    ("stated", "error", "expected"),
    [
        ({"score": 3, "feedback": "Mine."}, TooShortError("Longer."), (False, 3, "Mine.")),
        ({"passed": True}, ValueError("Longer."), (False, None, "Longer.")),
        ({"passed": False}, RuntimeError("Longer."), (False, None, "Longer.")),
        ({"passed": True}, TimeoutError(), (None, None, None)),
    ],
)
def test_a_review_before_the_error(stated, error, expected, last):
    with rt.episode():
        judge_by_raising(error, lambda: rt.review(**stated))
    [attempt] = last().attempts
    assert (attempt.passed, attempt.score, attempt.feedback) == expected


def test_a_judges_reply_that_cannot_be_parsed_is_no_rejection(client, server, last):
    server.will_say("{")
    with rt.episode():
        judge_by_raising(REJECTIONS[-1], lambda: ask(client, "Judge."))
    assert last().attempts[0].passed is None


@pytest.mark.parametrize("content", [True, False])
def test_advice_and_the_store_agree(content):
    rt.configure(content=content)
    with rt.episode():
        for error in (TooShortError("Longer."), ValueError("Request timed out"), TooShortError("Longer.")):
            judge_by_raising(error)
        assert rt.should_stop(patience=1)
    assert rt.open_store().sql("SELECT passed FROM attempts ORDER BY attempt") == [
        (False,),
        (None,),
        (False,),
    ]


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize(
    ("give", "passed"), [(lambda text: None, True), (lambda text: text, True), (lambda text: "Hm.", None)]
)
def test_a_validator_passes_by_not_raising(give, passed, content, last):
    rt.configure(content=content)

    @rt.critique
    def validate(text):
        if not text.endswith("."):
            raise ModelRetry("End with a full stop.")
        return give(text)

    with rt.episode():
        for text in ("No", "No!", "No."):
            with suppress(ModelRetry):
                validate(rt.generate(lambda value: value)(text))
    assert [attempt.passed for attempt in last().attempts] == [False, False, passed]


@pytest.mark.parametrize(("accept", "passed", "score"), [(int, True, None), (lambda draft: 7, None, 7)])
def test_a_validator_that_returns_the_draft_as_a_number_gives_no_score(accept, passed, score, last):
    @rt.critique
    def validate(draft):
        if not draft.isdigit():
            raise ValueError("Use digits.")
        return accept(draft)

    with rt.episode():
        for draft in ("forty-two", "42"):
            with suppress(ValueError):
                validate(rt.generate(str, name="write")(draft))
    review = last().steps[-1].review
    assert (review.passed, review.score) == (passed, score)

"""A newer reader mends what an older one misread, and leaves alone what the user stated."""

import json

import pytest

import reflectrace as rt
from reflectrace.analysis.loop import rereading
from reflectrace.model import Review
from reflectrace.providers.messages import Message
from reflectrace.reviews.reader import Reader
from reflectrace.reviews.reading import Reading
from tests.support.model_server import ask

REJECTION = "NOT APPROVED\nScore: 3/10"


@pytest.fixture
def upgrade(monkeypatch, cli):
    """Until the function that this gives is called, every review is misread as a pass, and every reply as "?"."""
    monkeypatch.setattr(Reader, "read", lambda *given: Reading(frozenset({True}), score=9))
    for name in TEXTS:
        monkeypatch.setattr(Message, name, "?")

    def to_a_newer_reader():
        assert cli("list").code == 0
        monkeypatch.setattr(Reader, "read", READ)
        for name, original in TEXTS.items():
            monkeypatch.setattr(Message, name, original)
        monkeypatch.setattr(rereading, "READER_VERSION", rereading.READER_VERSION + 1)
        assert cli("status", "--reanalyse").code == 0

    return to_a_newer_reader


READ, TEXTS = Reader.read, {"summary": Message.summary, "full_text": Message.full_text}


def stored_attempts():
    return rt.open_store().sql("SELECT output, passed, score FROM attempts")


@pytest.mark.parametrize(
    "critic",
    [
        rt.critique(lambda: REJECTION),
        rt.critique(lambda: "Score: 3/10", pass_at=5),
        rt.critique(lambda: ("APPROVED", REJECTION), output=lambda pair: pair[1]),
    ],
)
def test_a_misread_review_and_draft_are_mended(critic, upgrade):
    with rt.episode():
        rt.generate(lambda: {"role": "assistant", "content": "A draft."})()
        critic()
    assert stored_attempts() == [("?", True, 9)]
    upgrade()
    assert stored_attempts() == [("A draft.", False, 3)]


def test_blocks_follow_the_reply_that_they_relay(client, server, upgrade):
    server.will_say("A draft.", REJECTION)
    with rt.episode():
        with rt.generate():
            ask(client, "Write.")
        with rt.critique():
            ask(client, "Judge.")
    upgrade()
    assert stored_attempts() == [("A draft.", False, 3)]


@pytest.mark.parametrize(
    "critic",
    [
        rt.critique(lambda: REJECTION, parse=lambda text: Review(True, 7)),
        rt.critique(lambda: rt.review(True, 7) or REJECTION),
        rt.critique(lambda: Review(True, 7, feedback=REJECTION)),
    ],
)
def test_what_the_user_stated_stays(critic, upgrade):
    with rt.episode():
        rt.generate(lambda: {"role": "assistant", "content": "A draft."}, output=lambda result: "Mine.")()
        critic()
    upgrade()
    assert stored_attempts() == [("Mine.", True, 7)]


def test_digests_are_not_read_as_text(upgrade, last):
    rt.configure(content=False)
    with rt.episode():
        rt.critique(lambda: REJECTION)()
    upgrade()
    assert last().attempts[0].passed is True


@pytest.mark.parametrize(("options", "passed"), [((), False), (("--pass", "APPROVED"), True)])
def test_imported_reviews_are_mended_unless_a_rule_gave_them(options, passed, upgrade, cli, tmp_path, last):
    said = [{"key": "output.value", "value": {"stringValue": REJECTION}}]
    times = {"startTimeUnixNano": str(10**18), "endTimeUnixNano": str(10**18 + 5)}
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "judge", "attributes": said, **times}
    (file := tmp_path / "spans.json").write_text(
        json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    )
    assert cli("import", file, "--kind", "critique=judge", *options).code == 0
    assert last().attempts[0].passed is True
    upgrade()
    assert last().attempts[0].passed is passed

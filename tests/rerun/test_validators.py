"""Other feedback from a critique that rejects by raising."""

import pydantic
import pytest

import reflectrace as rt


class ModelRetry(Exception):
    def __init__(self, message):
        super().__init__(message)
        self.message = message


class OwnError(Exception):
    def __init__(self, rule, text):
        super().__init__(f"{rule}: {text}")


class Line(pydantic.BaseModel):
    length: int

    @pydantic.field_validator("length")
    @classmethod
    def is_short(cls, length):
        if length > 9:
            raise ValueError("Too long.")
        return length


def raising(error):
    def reject():
        raise error

    return reject


def loop(reject, drafts=("bad", "good")):
    """Gives the agent, which returns its answer and the errors that it caught."""

    @rt.critique
    def validate(draft):
        return reject() if draft["line"] == "bad" else draft

    @rt.episode
    def solve():
        caught.clear()
        for line in drafts:
            try:
                return validate(rt.generate(dict)(line=line))
            except Exception as error:
                caught.append(error)
        return None

    caught = []
    return solve, caught


@pytest.mark.parametrize(
    ("reject", "kind"),
    [
        (raising(ValueError("Old.")), ValueError),
        (raising(AssertionError()), AssertionError),
        (raising(ModelRetry("Old.")), ModelRetry),
        (raising(OwnError("length", "Old.")), OwnError),
        (lambda: Line(length="long"), pydantic.ValidationError),
    ],
)
def test_the_same_kind_of_error_has_the_new_text(reject, kind, record):
    solve, caught = loop(reject)
    with rt.fork(record(solve)[1], "1:critique", output="Add {a} dog.") as fork:
        assert solve() == {"line": "good"}
    [error] = caught
    assert isinstance(error, kind)
    assert "Add {a} dog." in str(error)
    assert getattr(error, "message", "Add {a} dog.") == "Add {a} dog."
    first = rt.open_store().episode(fork.episode_id).attempts[0]
    assert (first.passed, first.feedback) == (False, "Add {a} dog.")


def test_a_validator_that_passed_rejects_as_it_did_before(record):
    solve, caught = loop(raising(ModelRetry("Old.")))
    with rt.fork(record(solve)[1], "2:critique", output="New."):
        assert solve() is None
    assert [(type(error), error.message) for error in caught] == [(ModelRetry, "Old."), (ModelRetry, "New.")]


@pytest.mark.parametrize("reply", ['{"length": "long"}', '{"length": 10}', "{}", "[]", "no JSON"])
def test_pydantics_errors_before_the_fork_come_back_as_they_were(reply, record):
    solve, caught = loop(lambda: Line.model_validate_json(reply), ("bad", "bad", "good"))
    origin = record(solve)[1]
    recorded = caught[0]
    with rt.fork(origin, "2:critique", output="New."):
        solve()
    assert (str(caught[0]), caught[0].json()) == (str(recorded), recorded.json())
    assert [problem["msg"] for problem in caught[1].errors()] == ["New."]


def test_feedback_never_becomes_the_answer(record):
    with pytest.raises(rt.ReflectraceError, match="would become the agent's answer"):
        rt.fork(record(loop(None, ["good"])[0])[1], "1:critique", output="good")
    with pytest.raises(rt.ReflectraceError, match="feedback as text"):
        rt.fork(record(loop(raising(ValueError("Old.")))[0])[1], "1:critique", output={"passed": True})


def test_a_block_that_rejects(record):
    @rt.episode
    def solve():
        try:
            with rt.critique(draft="bad"):
                raise ValueError("Old.")
        except ValueError as error:
            return str(error)

    with rt.fork(record(solve)[1], "1:critique", output="New."):
        assert solve() == "New."

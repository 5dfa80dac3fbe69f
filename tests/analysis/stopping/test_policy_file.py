import json

import pytest

from reflectrace.analysis.stopping.features import Features
from reflectrace.analysis.stopping.policy import (
    MOST_BYTES,
    AgentPolicy,
    Forecast,
    Policy,
    load_policy,
    policy_text,
    save_policy,
)
from reflectrace.core.errors import NewerFormatError, ReflectraceError

FORECAST = Forecast((-1.0, -0.5, 0.25), (-1.0, -0.5, 0.25, -2.0, 0.5))
POLICY = Policy(
    0.05,
    0.017,
    {
        'é "x"\n': AgentPolicy(4, FORECAST, {"v1": Forecast((1.0, 2.0, 3.0)), None: FORECAST}),
        None: AgentPolicy(1, FORECAST, {}, 3, 1e-05, 0.3),
    },
)
TEXT = policy_text(POLICY)

# As the first release wrote it. Every later one must read it the same way.
FORMAT_1 = """{"reflectrace_stop_policy": 1, "max_loss": 0.05, "stop_below": 0.02, "agents": [
  {"agent": "coder", "most_failures": 9, "late_after": 5, "late_chance": 0.001, "variants": [],
   "new_variant": {"weights": {"base": 0, "failures": -1, "repeated_outputs": -2},
     "with_feedback": {"base": 0, "failures": 0, "repeated_outputs": 0, "repeated_feedback": -1}}}]}"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.json"


@pytest.mark.parametrize("policy", [POLICY, Policy(0.05, 0.0, {})])
def test_a_saved_policy_loads_equal(tmp_path, policy):
    path = tmp_path / "new" / "policy.json"
    save_policy(policy, path)
    assert load_policy(str(path)) == policy
    assert list(path.parent.iterdir()) == [path]


def test_format_1_keeps_its_meaning(path):
    path.write_text(FORMAT_1)
    policy = load_policy(path)
    coder = policy.agents["coder"]
    assert policy.threshold(coder) == 0.02
    assert coder.chance("v1", Features(3, 1, 2, crashed=True)) == pytest.approx(1 / 4)
    assert coder.chance("v1", Features(3, 1, None)) == pytest.approx(1 / 13)
    assert coder.chance("v1", Features(6, 1, None)) == 0.001


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_saved_on_windows_reads_the_same(path, encoding):
    path.write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert load_policy(path) == POLICY


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        pytest.param(b"", "line 1 is not valid JSON", id="empty"),
        pytest.param(TEXT[:200].encode(), "is not valid JSON", id="cut off"),
        pytest.param(b"\x80\x81\x82\x83", "not valid JSON", id="binary"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
        pytest.param(b"[1]", '"reflectrace_stop_policy" is missing', id="other JSON"),
        pytest.param(TEXT.replace("0.017", "NaN").encode(), '"stop_below" must be from 0 to 1', id="NaN"),
        pytest.param(TEXT.replace("0.017", "true").encode(), '"stop_below" must be a number', id="bool"),
        pytest.param(TEXT.replace("0.25", "9" * 400).encode(), '"repeated_outputs" must be from', id="huge"),
        pytest.param(TEXT.replace('"v1"', "[]").encode(), '"variant" must be text or null', id="name"),
        pytest.param(TEXT.replace('"base"', '"bias"').encode(), '"base" is missing', id="weight"),
        pytest.param(TEXT.encode() + b" " * MOST_BYTES, "larger than 8 MB", id="oversized"),
    ],
)
def test_a_bad_file_is_refused_in_one_sentence(path, data, complaint):
    path.write_bytes(data)
    with pytest.raises(ReflectraceError, match=r"policy\.json is not a stop policy") as refusal:
        load_policy(path)
    assert complaint in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_newer_file_asks_for_an_upgrade(path):
    path.write_text(json.dumps({"reflectrace_stop_policy": 3}))
    with pytest.raises(NewerFormatError, match="upgrade reflectrace"):
        load_policy(path)


def test_a_wrong_path_is_explained(path, tmp_path):
    with pytest.raises(ReflectraceError, match="There is no policy at"):
        load_policy(path)
    with pytest.raises(ReflectraceError, match="Cannot read the policy"):
        load_policy(tmp_path)
    with pytest.raises(ReflectraceError, match="Cannot write the policy"):
        save_policy(POLICY, tmp_path)

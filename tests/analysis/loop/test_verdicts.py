import pytest

import reflectrace as rt
from reflectrace.text.similarity import likeness
from tests.support.loops import call, judge, loop, write
from tests.support.model_server import ask

F, T = False, True
PROSE = (
    "The plan has three parts, and the first is to collect all the figures from last year before we start. "
    * 2
)
PROGRAM = "\n".join(f"def step_{n}(items):\n    return [x for x in items if x < {n}]" for n in range(60))
DOCUMENTED = (
    'def pick(a, b):\n    """'
    + "\n    Words that explain at length what this does for whoever reads it." * 12
    + '\n    """\n    return max(a, b) or sorted(filter(None, [a, b]))'
)


@pytest.mark.parametrize(
    ("drafts", "reviews", "verdict", "stuck_at"),
    [
        ("a", [T], "first_try", None),
        ("abc", [F, F, T], "converged", None),
        ("aab", [F, F, T], "converged", None),
        ("abc", [1, 2, 3], "improving", None),
        ("abcd", [1, 2, 3], "improving", None),
        ("aa", [F, F], "stalled", 2),
        ("aa", [F], "stalled", 2),
        ("abbb", [], "stalled", 3),
        ("aabb", [5, 5, 5], "stalled", 2),
        ("aabb", [4, 4, 5], "stalled", 4),
        ("aaaba", [F] * 5, "oscillating", 2),
        ("aba", [F, F, F], "oscillating", 3),
        ("abcabc", [], "oscillating", 4),
        ("abc", [5, 8, 3], "regressing", 3),
        ("abc", [5, 3], "regressing", 2),
        ("ab", [T, F], "regressing", 2),
        ("abc", [F, F, F], "churning", 2),
        ("abc", [4, 4, 4], "churning", 2),
        ("abc", [], "churning", 2),  # the loop went on after "hm", so the last "hm" is a rejection too
        ("abc", ["hm", "oh", "!"], "unknown", None),
        ("a", [F], "unknown", None),
        ("ab", [F], "unknown", None),
        ("", [], "unknown", None),
        ([None, None], ["hm", "oh"], "unknown", None),
    ],
)
def test_verdicts(drafts, reviews, verdict, stuck_at):
    # With no review to end an attempt, a critique whose answer cannot be read does.
    episode = loop(drafts, reviews or ["hm"] * len(drafts))
    assert (episode.verdict, episode.stuck_at, episode.attempt_count) == (verdict, stuck_at, len(drafts))
    assert episode.evidence.endswith(".")


def test_the_evidence_and_what_was_spent_after_getting_stuck(client, server, last):
    rt.configure(prices={"gpt-4o-mini": (1000, 0)})
    server.will_say(*"ababa")
    with rt.episode():
        for _ in range(5):
            rt.generate(ask)(client, "write"), judge(False)
    episode = last()
    assert episode.evidence == "Attempts 3 and 5 repeat attempt 1. Attempt 4 repeats attempt 2."
    assert (episode.stuck_at, episode.stuck_tokens, episode.stuck_cost_usd) == (3, 360, pytest.approx(0.3))


def test_reviews_that_alternate_are_an_oscillation():
    reviews = [rt.Review(False, feedback=text) for text in ["too long", "too short"] * 2]
    assert loop("abcd", reviews).verdict == "oscillating"


def test_attempts_with_no_output_are_compared_by_their_actions(last):
    with rt.episode():
        for _ in range(2):
            call("open door", "locked"), write(None), judge(False)
    assert (last().verdict, last().finding_kinds) == ("stalled", ("repeated_actions",))


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("a  b\n", "a b", "exact"),
        (PROSE, PROSE.replace("collect", "gather", 1), "near"),
        (PROGRAM, "# Fixed version\n" + PROGRAM, "near"),
        (PROGRAM, PROGRAM.replace("x < 7", "x > 7"), None),
        (DOCUMENTED, DOCUMENTED.replace("max", "min"), None),
        ("for x in y:\n    f(x)\n    return x", "for x in y:\n    f(x)\nreturn x", None),
        (PROSE + "The answer is Paris.", PROSE + "The answer is Lyon.", None),
        (PROSE + "So we pick the red one.", PROSE + "So we pick the blue one.", None),
        (PROSE + " 1984 " + PROSE, PROSE + " 1985 " + PROSE, None),
        (PROSE, PROSE.replace("is to", "is not to", 1), None),
        (PROSE + "We accept it. " + PROSE, PROSE + "We reject it. " + PROSE, None),
        ("(1 + 2) * 3", "1 + (2 * 3)", None),
        (PROSE + "Use a | b. " + PROSE, PROSE + "Use a || b. " + PROSE, None),
        (
            "select a, b, c, d from t order by a asc, b, c, d",
            "select a, b, c, d from t order by a desc, b, c, d",
            None,
        ),
        (f'{{"mode": "fast", "why": "{PROSE}"}}', f'{{"mode": "slow", "why": "{PROSE}"}}', None),
        (None, None, None),
    ],
    ids=range(16),
)
def test_a_rewording_is_a_repeat_and_a_small_real_change_is_not(left, right, expected):
    assert likeness(left, right) == expected

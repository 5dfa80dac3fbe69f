import json

import pytest
from rich.cells import cell_len

import reflectrace as rt
from reflectrace.render.episode.points import points_grid
from tests.support.loops import loop

SOURCE, TITLE, ENDING = "The growth figure has no source.", "The title is dull.", "The ending is abrupt."


def rejected(*points):
    return rt.Review(False, feedback="\n".join(f"- {point}" for point in points))


def repeated(episode):
    return [finding.message for finding in episode.findings if finding.kind == "repeated_point"]


def test_one_point_among_others_that_vary():
    episode = loop("abc", [rejected(SOURCE, TITLE), rejected(ENDING, SOURCE), rejected("Too long.", SOURCE)])
    assert repeated(episode) == [f'One point is raised in attempts 1 to 3: "{SOURCE}"']
    assert episode.points[0].steps == tuple(attempt.critiques[0].id for attempt in episode.attempts)


def test_a_point_that_comes_back():
    episode = loop("abc", [rejected(SOURCE), rejected(TITLE), rejected(SOURCE)])
    assert (episode.points[0].dropped_in, episode.points[0].back_in) == ((2,), (3,))
    assert "coming back after attempt 2's critique left it out" in repeated(episode)[0]


def test_a_bare_rejection_does_not_show_that_a_point_went():
    episode = loop("abc", [rejected(SOURCE), False, rejected(SOURCE)])
    assert (episode.points[0].dropped_in, repeated(episode)) == ((), [])


def test_what_is_no_repeated_point():
    assert not repeated(loop("abc", [rejected(SOURCE, TITLE), rejected(SOURCE), True]))
    assert not repeated(loop("aaa", [rejected(SOURCE)] * 3))
    framed = "## Review\nThe structure is clear.\n{}\nNot approved. Reply with the new text only."
    assert not repeated(
        loop("abc", [rt.Review(False, feedback=framed.format(p)) for p in (SOURCE, TITLE, ENDING)])
    )


def test_the_entries_of_a_json_critique_stay_whole():
    def review(*places):
        issues = [
            {"location": place, "severity": "high", "problem": "No source is given."} for place in places
        ]
        return {"approved": False, "strengths": ["Covers the history"], "issues": issues}

    episode = loop("abc", [review("Table 1", "Table 2"), json.dumps(review("Table 2")), review("Table 3")])
    assert [(point.text, point.attempts) for point in episode.points] == [
        ("Table 1 – No source is given.", (1,)),
        ("Table 2 – No source is given.", (1, 2)),
        ("Table 3 – No source is given.", (3,)),
    ]


def test_nothing_is_claimed_of_hidden_text(cli):
    rt.configure(content=False)
    episode = loop("abc", [rejected(SOURCE)] * 3)
    assert (episode.points, repeated(episode)) == ((), [])
    assert json.loads(cli("diff", "last", "1", "2", "--json").out)[0]["points"] is None


def test_show_and_diff(cli):
    vague = 'The phrase "many **good** things" is vague.'
    drafts = ["We did many good things.", "We did many good things!", "We sold 4 boats.", "We sold 4 ships."]
    loop(drafts, [rejected(vague, TITLE), rejected(vague, ENDING), rejected(TITLE), True])
    assert [line.rstrip() for line in cli("show").out.split("points by attempt")[1].splitlines()[:6]] == [
        "  + new  ● raised again  ↻ back  · not raised",
        "  1 2 3 4",
        '  + ● · ·  The phrase "many good things" is vague.',
        '             "many good things" changed in 3',
        "  + · ↻ ·  The title is dull.",
        "    + · ·  The ending is abrupt.",
    ]
    first = json.loads(cli("show", "--json").out)["points"][0]
    assert (first["attempts"], first["passage_kept_in"], first["passage_changed_in"]) == ([1, 2], [2], 3)
    assert [
        [(point["change"], point["passage_kept"]) for point in pair["points"]]
        for pair in json.loads(cli("diff", "--json").out)
    ] == [
        [("stayed", True), ("went", None), ("came", None)],
        [("went", False), ("came_back", None), ("went", None)],
        [("went", None)],
    ]
    shown = cli("diff", "last", "1", "2").out
    assert "1 went, 1 stayed, 1 came" in shown
    assert "stayed      (passage unchanged) The phrase" in shown


def test_the_points_of_two_episodes(cli):
    one, other = loop("a", [rejected(SOURCE, TITLE)]), loop("b", [rejected(SOURCE)])
    [pair] = json.loads(cli("diff", one.id, other.id, "--json").out)
    assert [(point["change"], point["text"]) for point in pair["points"]] == [
        ("stayed", SOURCE),
        ("went", TITLE),
    ]


def test_a_large_grid_stays_small():
    rows = [[f"Row {n}.{k} [bold]\x1b[2J has no 单位 {'at all ' * 20}" for k in range(3)] for n in range(20)]
    episode = loop([str(n) for n in range(20)], [rejected(SOURCE, *row) for row in rows])
    lines = [line.plain for line in points_grid(episode, 80)]
    assert len(lines) == 16
    assert max(map(cell_len, lines)) <= 80
    assert lines[3] == f"  + {'● ' * 19} {SOURCE}"
    assert "49 more points" in lines[-1]
    assert "\x1b" not in "".join(lines)


def test_a_failing_test_has_not_come_back_after_code_that_did_not_compile():
    failed, broken = (rt.Review(False, feedback=text) for text in ("assert f(1) == 2", "SyntaxError: bad"))
    assert not repeated(loop("abc", [failed, broken, failed]))
    assert repeated(loop("abc", [broken, failed, broken]))


@pytest.mark.parametrize(
    ("approval", "raised"),
    [
        ("Six kettles cost $132, and a seventh would be over the budget.", [(1,)]),
        ("Only six fit the budget, and no more can be bought.", [(1,)]),
        ("The total does not exceed $150.", [(1,)]),
        ("Consider showing the sum.", [(1,), (2,)]),
        ("A table would be clearer.", [(1,), (2,)]),
        ("No source is given for the price.", [(1, 2)]),
    ],
)
def test_the_reasons_for_an_approval_are_no_new_point(approval, raised):
    reviews = [
        rt.Review(False, feedback="No source is given for the price."),
        rt.Review(True, feedback=approval),
    ]
    assert [point.attempts for point in loop("ab", reviews).points] == raised

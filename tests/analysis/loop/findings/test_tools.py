from contextlib import suppress

import pytest

import reflectrace as rt
from tests.support.model_server import Reply


@pytest.fixture
def failures(last):
    def failures(results, name="search", arguments="abcdef"):
        def tool(query):
            if isinstance(result := results.pop(0), Exception):
                raise result
            return result

        with rt.episode():
            for argument in arguments[: len(results)]:
                with suppress(OSError):
                    rt.tool(tool, name=name)(argument)
        return [finding.message for finding in last().findings if finding.kind == "failing_tool"]

    return failures


@pytest.mark.parametrize(
    ("result", "verb"),
    [
        (OSError("down"), "failed"),
        ("Error: user not found", "failed"),
        ("503 Service Unavailable", "failed"),
        ({"error": "quota"}, "failed"),
        ('{"success": false}', "failed"),
        ("Could not find that page. Similar: ['x']", "found nothing"),
        ("No good search result was found", "found nothing"),
        ([], "found nothing"),
        ("[]", "found nothing"),
        ({"results": [], "total": 0}, "found nothing"),
        ("", "found nothing"),
    ],
)
def test_most_calls_fail_or_find_nothing(failures, result, verb):
    [message] = failures([result, "A page.", result, result])
    assert message.startswith(f"3 of 4 calls of search {verb}, with 3 different arguments")


@pytest.mark.parametrize(
    ("results", "name", "arguments"),
    [
        ([[], [], [], "a", "b", "c"], "search", "abcdef"),
        ([[], [], []], "search", "aaa"),
        ([None] * 3, "save", "abc"),
        ([""] * 3, "think", "abc"),
        ([[]] * 3, "find_conflicts", "abc"),
        (["Error handling in Go relies on values."] * 3, "search", "abc"),
        (["The expedition of 1845 sailed north and west, and was not found."] * 3, "search", "abc"),
        ([{"error": None, "results": [1]}] * 3, "search", "abc"),
        (["AssertionError: 1 != 2"] * 3, "run_tests", "abc"),
        (["<returncode>1</returncode>"] * 3, "bash", ["pytest a.py", "pytest -x", "python b.py"]),
    ],
)
def test_these_are_no_failing_tools(failures, results, name, arguments):
    assert failures(results, name, arguments) == []


def test_a_tool_that_is_known_only_from_the_prompts(server, client, last):
    server.will_say(*(Reply("", calls=[("search", {"query": query})]) for query in "abc"), "No idea.")
    messages, tools = (
        [{"role": "user", "content": "Who?"}],
        [{"type": "function", "function": {"name": "search"}}],
    )
    with rt.episode():
        for _ in range(4):
            reply = (
                client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
            )
            answers = [
                {"role": "tool", "tool_call_id": one.id, "content": "[]"} for one in reply.tool_calls or ()
            ]
            messages += [reply, *answers]
    assert last().finding_kinds == ("failing_tool",)

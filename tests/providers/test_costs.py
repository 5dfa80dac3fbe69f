import functools
import json
from datetime import UTC, datetime

import anthropic
import pytest

import reflectrace as rt
from reflectrace.core import attributes as attr
from reflectrace.providers.prices import Billing, read_prices
from reflectrace.providers.registry import read_response
from reflectrace.providers.usage import Tokens
from tests.support.model_server import Reply, ask

PRICES = {"mine": {"input": 2, "output": 10, "cache_read": 0.5, "cache_write": 4}}
ONE_CALL = (100 * 2 + 20 * 10) / 1e6
DAY = datetime(2025, 11, 1, tzinfo=UTC)


def tokens_in(usage, **response):
    return read_response({"usage": usage, **(response or {"choices": []})}).tokens


def listed(model, usage, when=DAY, **response):
    return read_prices({}).cost(tokens_in(usage, **response), Billing([model], None, when))


def test_cached_and_reasoning_tokens_are_priced_once():
    chat = {
        "prompt_tokens": 1000,
        "completion_tokens": 300,
        "prompt_tokens_details": {"cached_tokens": 400},
        "completion_tokens_details": {"reasoning_tokens": 200},
    }
    responses = {
        "input_tokens": 1000,
        "output_tokens": 300,
        "input_tokens_details": {"cached_tokens": 400},
        "output_tokens_details": {"reasoning_tokens": 200},
    }
    assert tokens_in(chat) == tokens_in(responses, object="response") == Tokens(1000, 300, 400, None, 200)
    assert (
        listed("gpt-4o", chat)
        == listed("gpt-4o", responses)
        == pytest.approx((600 * 2.5 + 400 * 1.25 + 300 * 10) / 1e6)
    )


def test_reasoning_tokens_that_a_server_counts_apart_are_paid_for(client, server, last):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 620}
    server.will_say(Reply(usage={**usage, "completion_tokens_details": {"reasoning_tokens": 500}}))
    rt.configure(prices=PRICES)
    rt.episode(lambda: ask(client, "hello", model="mine"))()
    used = last().usage
    assert (used.output_tokens, used.reasoning_tokens) == (520, 500)
    assert used.cost_usd == pytest.approx((100 * 2 + 520 * 10) / 1e6)


def test_anthropic_counts_its_cache_apart_and_by_its_lifetime():
    usage = {
        "input_tokens": 100,
        "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 500,
        "cache_creation": {"ephemeral_1h_input_tokens": 200},
        "output_tokens": 50,
    }
    expected = (100 * 3 + 1000 * 0.3 + 300 * 3.75 + 200 * 6 + 50 * 15) / 1e6
    assert listed("claude-sonnet-4-5", usage, type="message", content=[]) == pytest.approx(expected)


def test_the_price_is_that_of_the_day_of_the_call():
    usage = {"prompt_tokens": 10**6, "completion_tokens": 0}
    assert (listed("o3", usage, datetime(2025, 5, 1, tzinfo=UTC)), listed("o3", usage)) == (10, 2)


def test_what_cannot_be_priced_is_unknown():
    for tokens in (Tokens(), Tokens(input=5), Tokens(5, 5, cache_read=50)):
        assert read_prices({}).cost(tokens, Billing(["gpt-4o"], None, DAY)) is None


def test_own_prices_with_every_kind_of_token(server, last):
    rt.configure(prices=PRICES)
    usage = {
        "input_tokens": 10,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 30,
        "output_tokens": 5,
    }
    server.will_say(Reply(usage=usage))
    rt.episode(lambda: anthropic.Anthropic().messages.create(model="mine", max_tokens=9, messages=[]))()
    total = last().usage
    assert (total.input_tokens, total.cache_read_tokens, total.cache_write_tokens) == (140, 100, 30)
    assert total.cost_usd == pytest.approx((10 * 2 + 100 * 0.5 + 30 * 4 + 5 * 10) / 1e6)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_prices_from_a_file_outrank_the_table(encoding, client, last, tmp_path, monkeypatch):
    (tmp_path / "prices.json").write_text(json.dumps({"gpt-*": [2, 10]}), encoding=encoding)
    monkeypatch.setenv("REFLECTRACE_PRICES", str(tmp_path / "prices.json"))
    rt.episode(ask)(client, "hello")
    assert last().cost_usd == pytest.approx(ONE_CALL)


def test_an_unknown_model_is_unknown_and_a_total_says_when_it_is_partial(client, last, cli):
    rt.configure(prices=PRICES)
    rt.episode(ask)(client, "hello", "nobody-knows")
    assert (last().cost_usd, last().input_tokens) == (None, 100)
    rt.episode(lambda: [ask(client, "hello", model) for model in ("nobody-knows", "mine")])()
    total = last().usage
    assert (total.cost_usd, total.cost_partial, total.tokens_partial) == (
        pytest.approx(ONE_CALL),
        True,
        False,
    )
    assert "≥$0.00040" in cli("list").out


def test_an_episode_with_no_request_has_unknown_tokens(last):
    rt.episode(lambda: None)()
    assert (last().input_tokens, last().cost_usd) == (None, None)


def test_a_response_that_is_returned_passed_on_or_cached_counts_once(client):
    create = functools.cache(lambda: client.chat.completions.create(model="m", messages=[]))
    write, relay = rt.generate(rt.tool(create)), rt.reflect(lambda response: response)
    for _ in range(2):
        rt.episode(lambda: relay(write()))()
    assert [one.input_tokens for one in rt.open_store().episodes()] == [None, 100]


def test_usage_by_hand(last):
    rt.configure(prices=PRICES)
    with rt.episode():
        for _ in range(2):
            rt.usage(model="mine", input_tokens=100, output_tokens=20)
        rt.usage(model="other", input_tokens=1, output_tokens=1, cost_usd=0.5)
    assert (last().input_tokens, last().cost_usd) == (201, pytest.approx(0.5 + 2 * ONE_CALL))


def test_usage_by_hand_of_a_captured_request_counts_once(client, last):
    with rt.episode():
        ask(client, "hello")
        rt.usage(model="gpt-4o-mini", input_tokens=100, output_tokens=20)
        list(client.chat.completions.create(model="gpt-4o-mini", messages=[], stream=True))
        rt.usage(model="gpt-4o-mini", input_tokens=7, output_tokens=3)
    episode = last()
    assert (episode.input_tokens, episode.usage.tokens_partial, episode.span_count) == (107, False, 3)


def test_usage_by_hand_is_matched_to_each_request_and_its_model(client, last):
    with rt.episode():
        for _ in range(3):
            ask(client, "hello")
        for model in ["another", *["gpt-4o-mini"] * 3]:
            rt.usage(model=model, input_tokens=100, output_tokens=20)
    assert last().input_tokens == 400


def test_half_a_count_makes_the_total_partial(last):
    rt.episode(rt.usage)(model="m", input_tokens=5)
    assert (last().usage.tokens, last().usage.tokens_partial) == (5, True)


@pytest.mark.parametrize("model", ["deepseek-r1:7b", "gpt-oss-20b"])
def test_an_open_model_on_an_unknown_server_has_no_price(model, client, last):
    rt.episode(ask)(client, "hello", model)
    assert last().cost_usd is None


def test_a_large_price_table_does_not_keep_processes_from_starting(client, last, script):
    rt.configure(prices={f"model-{number}": (2, 10) for number in range(5000)})
    rt.episode(ask)(client, "hello", "model-7")
    assert (last().cost_usd, script("print(1)").out) == (pytest.approx(ONE_CALL), "1\n")


def test_a_response_of_another_client_is_counted_from_the_return_value(last):
    rt.configure(prices=PRICES)
    response = {
        "model": "mine",
        "choices": [{"message": {"content": "hi"}}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20},
    }
    rt.episode(rt.generate(lambda: response))()
    assert (last().cost_usd, last().attempts[0].output) == (pytest.approx(ONE_CALL), "hi")


def test_totals_by_attempt_and_by_kind(client, last):
    write = rt.generate(lambda: ask(client, "write"))
    judge = rt.critique(lambda: write() and False)
    with rt.episode():
        write(), judge(), rt.reflect(ask)(client, "why"), write()
    episode = last()
    assert [attempt.usage.tokens for attempt in episode.attempts] == [360, 120]
    assert {kind: usage.tokens for kind, usage in episode.usage_by_kind.items()} == {
        "generate": 240,
        "critique": 120,
        "reflect": 120,
    }
    by_purpose = rt.open_store().sql(
        "SELECT purpose, sum(input_tokens) FROM steps WHERE purpose IS NOT NULL GROUP BY 1"
    )
    assert dict(by_purpose) == {"generate": 200, "critique": 100, "reflect": 100}


LATER = datetime(2026, 12, 1, tzinfo=UTC)
USED = {"input_tokens": 1000, "output_tokens": 100}


def billed(model, when=LATER, prices=None, **response):
    """The tokens in and out, the cost, and whether that is a lower bound."""
    tokens = read_response(response).tokens
    found = tokens.attributes() | read_prices(prices or {}).attributes(tokens, Billing([model], None, when))
    cost = found[attr.COST] and round(found[attr.COST], 8)
    return found[attr.INPUT_TOKENS], found[attr.OUTPUT_TOKENS], cost, bool(found[attr.COST_PARTIAL])


def from_anthropic(model, **usage):
    return billed(model, type="message", content=[], usage=USED | usage)


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"total_tokens": 620}, Tokens(100, 520, reasoning=500)),
        ({"total_tokens": 120}, Tokens(100, 20)),
        ({"total_tokens": 420, "cache_read_input_tokens": 300}, Tokens(400, 20, 300)),
    ],
)
def test_tokens_that_are_only_in_the_total(usage, expected):
    assert tokens_in({"prompt_tokens": 100, "completion_tokens": 20, **usage}) == expected


def test_a_compaction_and_an_advisor_are_paid_for():
    own, plain = {"type": "message", **USED}, (1000 * 3 + 100 * 15) / 1e6
    compaction = {"type": "compaction", "input_tokens": 150_000, "output_tokens": 2000}
    advisor = {
        "type": "advisor_message",
        "model": "claude-opus-4-6",
        "input_tokens": 2000,
        "output_tokens": 200,
    }
    assert from_anthropic("claude-sonnet-4-5", iterations=[own]) == (1000, 100, plain, False)
    assert from_anthropic("claude-sonnet-4-5", iterations=[compaction, own]) == (151_000, 2100, 0.4845, False)
    assert from_anthropic("claude-sonnet-4-5", iterations=[own, advisor]) == (3000, 300, 0.0195, False)
    assert from_anthropic("claude-sonnet-4-5", iterations=[{**advisor, "model": "?"}]) == (
        3000,
        300,
        plain,
        True,
    )


def test_a_rate_is_used_where_the_table_has_it_and_is_otherwise_unknown():
    standard = from_anthropic("claude-opus-4-8", speed="standard")[2]
    assert from_anthropic("claude-opus-4-8", speed="fast")[2] == 2 * standard == 0.015
    assert from_anthropic("claude-haiku-4-5", speed="fast")[2] is None
    flex = {"object": "response", "usage": USED, "service_tier": "flex"}
    assert (billed("gpt-5", **flex)[2], billed("gpt-5", DAY, **flex)[2]) == (0.001125, None)


def test_a_surcharge_that_the_table_lacks_makes_a_lower_bound():
    assert [from_anthropic("claude-opus-4-8", inference_geo=geo)[3] for geo in ("global", "us")] == [
        False,
        True,
    ]
    replies = [
        {"object": "chat.completion", "choices": [], "usage": USED | {"num_sources_used": n}} for n in (0, 9)
    ]
    assert [billed("grok-4", **reply)[3] for reply in replies] == [False, True]


def test_fees_of_hosted_tools(client, server, last):
    search = {"type": "web_search_call", "status": "completed", "action": {"type": "search"}}
    opened = {**search, "action": {"type": "open_page"}}
    response = {"object": "response", "usage": USED, "output": [search, opened, search]}
    assert billed("gpt-5", **response)[2:] == (0.02225, False)
    assert billed("mine", prices=PRICES, **response)[2:] == (0.003, True)
    server.will_say(Reply(body={**response, "model": "gpt-5", "output": [{"type": "code_interpreter_call"}]}))
    rt.episode(lambda: client.responses.create(model="gpt-5", input="Plot it."))()
    assert (last().usage.cost_partial, last().usage.tokens_partial) == (True, False)

"""`should_stop` reads only the end of a long loop, and advises as if it had read the whole."""

import random
from contextlib import nullcontext, suppress

import pytest

import reflectrace as rt
from reflectrace.analysis.loop.attempts import read_loop
from reflectrace.analysis.loop.running import RunningLoop
from reflectrace.analysis.stopping.advice import Comparisons, advise
from reflectrace.analysis.stopping.policy import AgentPolicy, Forecast, Policy
from reflectrace.analysis.totals import total
from reflectrace.capture import frames
from reflectrace.text import similarity
from tests.support.work import calls_made

POLICY = Policy(0.05, 0.001, {"a": AgentPolicy(9, Forecast((0, -1, -1), (0, -1, -1, -0.5, -0.3)), {})})
WORDS = "the river keeps its slow course past mills and meadows until evening brings a colder wind".split()


def ask():
    rt.usage(model="m", input_tokens=7, output_tokens=3, cost_usd=0.1)


@rt.generate
def write(text):
    ask()
    return text


@rt.critique
def judge(draft, verdict):
    return verdict


@rt.critique
def validate(draft, fails):
    assert not fails, "The draft is too short"


@rt.reflect
def reflect(rewrite=None):
    return write(rewrite) if rewrite else "Be brief next time."


@rt.tool
def search(query):
    return query


def essence(attempts):
    return [
        (one.index, one.output, one.passed, one.score, one.feedback, one.correct, one.draft and one.draft.id)
        for one in attempts
    ]


def moves(chance):
    """The parts of a loop, each with a draft or review that may have come up before."""

    def draft():
        return f"draft {chance.randrange(6)}"

    def review():
        return rt.Review(chance.random() < 0.1, chance.choice([None, 1, 2]), None, chance.choice(WORDS[:3]))

    def validated():
        with suppress(AssertionError):
            validate(write(draft()), chance.random() < 0.2)

    def in_a_block():
        with rt.attempt():
            judge(write(draft()), review())

    return [
        lambda: judge(write(draft()), review()),
        lambda: judge(draft(), review()),
        lambda: judge(reflect(draft()), review()),
        lambda: (search(chance.randrange(2)), rt.outcome(False)),
        lambda: [ask() for _ in range(5)],
        lambda: write(draft()),
        reflect,
        validated,
        in_a_block,
    ]


@pytest.mark.parametrize("seed", range(27))
def test_reading_the_end_gives_what_reading_the_whole_does(seed):
    chance, loop, comparisons = random.Random(seed), RunningLoop(), Comparisons()
    every = moves(chance)
    usual, rare = every[seed % len(every)], chance.sample(every, 2)
    with rt.episode(agent="a"), rt.generate("all") if seed % 4 == 3 else nullcontext():
        for turn in range(18):
            (chance.choice(rare) if turn > 6 and chance.random() < 0.3 else usual)()
            steps = list(frames.current.get().recording.history.steps.values())
            (attempts, usage), whole = loop.read(steps), read_loop(steps)
            spent = total(whole.requests)
            assert essence(attempts) == essence(whole.attempts)
            assert (usage.tokens, usage.cost_usd) == (spent.tokens, spent.cost_usd)
            for options in ({}, {"patience": 2}, {"policy": POLICY}):
                options |= {"agent": "a", "variant": None, "usage": spent}
                assert advise(attempts, comparisons=comparisons, **options) == advise(
                    whole.attempts, **options
                )


def test_a_critic_that_is_called_again_many_attempts_later_changes_the_settled_ones():
    loop, rare = RunningLoop(), rt.critique(lambda text: False, name="rare")
    with rt.episode():
        rare("an outline"), rare("another outline")
        judge(write("draft 0"), False), rare("draft 0")
        for number in range(1, 9):
            judge(f"draft {number}", False) if number < 8 else rare("draft 8")
            steps = list(frames.current.get().recording.history.steps.values())
            assert essence(loop.read(steps)[0]) == essence(read_loop(steps).attempts)


def test_a_step_that_is_recorded_again_changes_a_settled_attempt():
    with rt.episode():
        for number in range(9):
            judge(write(f"draft {number}"), False)
        steps = list(frames.current.get().recording.history.steps.values())
    loop = RunningLoop()
    loop.read(steps)
    steps[1] = steps[1].but(content={"result": "another"})
    assert loop.read(steps)[0][0].output == "another"


def test_limits_and_the_best_draft_count_the_settled_attempts():
    with rt.episode():
        for number in range(30):
            judge(write(f"draft {number}"), rt.Review(score=9 if number == 1 else 1))
            advice = rt.should_stop(max_cost=3, patience=99)
            assert bool(advice) == (number == 29)
        assert rt.best() == "draft 1"
        assert rt.should_stop().reason == "Attempts 3 to 30 did not beat the 9 of attempt 2."


ROUNDS = {
    "decorated": lambda text: judge(write(text), False),
    "critic only": lambda text: (ask(), judge(text, False)),
    "revised in plain code": lambda text: judge(text if rt.best() else write(text), False),
    "requests only": lambda text: (ask(), ask()),
    "tools only": lambda text: (search(text), rt.outcome(False)),
}


@pytest.mark.parametrize("shape", [*ROUNDS, "series"])
def test_advice_takes_no_more_work_late_in_a_loop(shape):
    chance, work = random.Random(0), []

    def one_round():
        ROUNDS.get(shape, ROUNDS["decorated"])(" ".join(chance.choices(WORDS, k=30)))
        counted = 16 <= len(work) < 20 or len(work) >= 116
        work.append(calls_made(rt.should_stop) if counted else rt.should_stop())

    with nullcontext() if shape == "series" else rt.episode():
        for _ in range(120):
            with rt.episode(agent="a", task="t", series="s") if shape == "series" else nullcontext():
                one_round()
    assert sum(work[116:]) < 2 * sum(work[16:20])


def test_a_draft_is_compared_with_the_earlier_ones_only_while_it_is_new(monkeypatch):
    chance, compared, real = random.Random(0), [], similarity._likeness
    monkeypatch.setattr(similarity, "_likeness", lambda *pair: compared.append(pair) or real(*pair))
    with rt.episode():
        for _ in range(40):
            judge(write(" ".join(chance.choices(WORDS, k=30))), False)
            compared.clear()
            rt.should_stop()
    assert 0 < len(compared) <= 4 * 8

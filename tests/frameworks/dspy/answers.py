"""Programs as DSPy's documentation writes them. The first word of a question chooses the program."""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dspy

dspy.configure(lm=dspy.LM("openai/gpt-4o-mini", api_base=os.environ["OPENAI_BASE_URL"], model_type="chat"))


def brevity(args, pred):
    return 1 / len(pred.answer.split())


def look_up(country: str) -> str:
    with Path("tools_ran").open("a") as log:
        log.write("x")
    if country.islower():
        raise KeyError(country)
    return "It lies on a river."


class Opinion(dspy.Signature):
    """Give your opinion of the answer."""

    question: str = dspy.InputField()
    answer: str = dspy.InputField()
    passed: bool = dspy.OutputField()
    feedback: str = dspy.OutputField()


def opinion(args, pred):
    return dspy.Predict(Opinion)(question=args["question"], answer=pred.answer).passed


class Pipeline(dspy.Module):
    def __init__(self):
        self.first = dspy.Predict("question -> topic")
        self.second = dspy.Refine(dspy.Predict("question -> answer"), N=3, reward_fn=brevity, threshold=1.0)

    def forward(self, question):
        self.first(question=question)
        return self.second(question=question)


def own_loop(question):
    write, judge, feedback = dspy.Predict("question, hint -> answer"), dspy.Predict(Opinion), "none"
    for _ in range(3):
        draft = write(question=question, hint=feedback)
        said = judge(question=question, answer=draft.answer)
        if said.passed:
            break
        feedback = said.feedback
    return draft


plain = dspy.Predict("question -> answer")
PROGRAMS = {
    "refine": dspy.Refine(dspy.ChainOfThought("question -> answer"), N=3, reward_fn=brevity, threshold=1.0),
    "best": dspy.BestOfN(plain, N=3, reward_fn=brevity, threshold=0.5),
    "judged": dspy.Refine(plain, N=3, reward_fn=opinion, threshold=1.0),
    "react": dspy.BestOfN(dspy.ReAct("question -> answer", tools=[look_up]), 2, brevity, threshold=1.0),
    "pipeline": Pipeline(),
    "own": own_loop,
    "plain": plain,
}


def solve(question):
    return PROGRAMS[question.partition(":")[0]](question=question).answer


async def solve_async(question):
    if question.startswith("plain"):
        return (await plain.acall(question=question)).answer
    return await dspy.asyncify(solve)(question)


async def at_once(questions):
    return await asyncio.gather(*map(solve_async, questions))


if __name__ == "__main__":
    how, *questions = sys.argv[1:]
    if how == "async":
        print(asyncio.run(at_once(questions)))
    else:
        print(list((ThreadPoolExecutor(4).map if how == "threads" else map)(solve, questions)))

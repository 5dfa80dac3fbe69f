"""The shipped examples with their decorators taken off, against the same scripted replies."""

import ast
import json

import pytest

import reflectrace as rt
from reflectrace.analysis.loop.inference.calls import Call
from reflectrace.analysis.loop.inference.episodes import TaskFinder
from reflectrace.providers.registry import reply_messages
from tests.support.paths import ROOT


class Undecorated(ast.NodeTransformer):
    """Only `@rt.episode` stays, without its options."""

    def visit_FunctionDef(self, node):
        self.generic_visit(node)
        node.decorator_list = [ast.parse("rt.episode", mode="eval").body] if node.name == "solve" else []
        return node

    def visit_With(self, node):
        self.generic_visit(node)
        return node.body if ast.unparse(node.items[0]).startswith("rt.") else node


def load(name, *, decorated):
    tree = ast.parse((ROOT / "examples" / f"{name}.py").read_text(encoding="utf-8"))
    tree = tree if decorated else ast.fix_missing_locations(Undecorated().visit(tree))
    exec(compile(tree, name, "exec"), names := {"__name__": name})
    return names


def edited(drafts, passes):
    notes = [f"NOT APPROVED. Point {number} needs work." for number in range(len(drafts))]
    notes[-1:] = ["APPROVED"] if passes else notes[-1:]
    return [text for pair in zip(drafts, notes, strict=True) for text in pair]


def coded(*factors):
    return [f"```python\ndef double(n):\n    return n * {factor}\n```" for factor in factors]


def graded(drafts, scores):
    def grade(score):
        scores = dict.fromkeys(("clarity", "brevity", "relevance"), score)
        return json.dumps({"scores": scores, "feedback": f"It is worth only {score} so far."})

    return [text for draft, score in zip(drafts, scores, strict=True) for text in (draft, grade(score))]


def planned(numbers, passes):
    def one_round(number, passed):
        yield json.dumps({"calls": [{"tool": "price", "item": "tent"}]})
        yield json.dumps({"working": "By the price list", "number": number})
        yield json.dumps({"passed": passed, "feedback": "Right." if passed else "Add the stove to the sum."})

    return [text for at, n in enumerate(numbers, 1) for text in one_round(n, passes and at == len(numbers))]


def searched(*answers):
    def one_try(number, answer):
        for action, argument in (("search", "Petrel"), ("finish", answer)):
            yield json.dumps({"thought": "Next.", "action": action, "argument": argument})
        if answer != "wool":
            yield f"Search for the island itself, at step {number}."

    return [text for number, answer in enumerate(answers) for text in one_try(number, answer)]


A, B, C, D = (
    "A bicycle that folds.",
    "It folds in ten seconds.",
    "Take it on any train.",
    "Small wheels, big city.",
)
TESTS = ["double(2) == 4"]
# For each example, a batch: the arguments after the task, and the replies for each task.
BATCHES = {
    "critique_loop": (
        (),
        [edited([A], True), edited([A, B, C], True), edited([A] * 4, False), edited([A, B, C, D], False)],
    ),
    "code_tests": ((TESTS,), [coded(3, 2), coded(3, 4, 2), coded(3, 3, 3, 3), coded(3, 4, 3, 4)]),
    "score_improve": (
        (),
        [graded([A] * 4, [5] * 4), graded([A, B, C, D], [6, 7, 5, 4]), graded([A, B, C, D], [3, 4, 5, 6])],
    ),
    "plan_execute": ((), [planned([285], True), planned([240, 285], True), planned([240] * 3, False)]),
    "reflexion": (
        ("wool",),
        [searched("salt", "wool"), searched("salt", "slate", "wool"), searched(*["salt"] * 4)],
    ),
}
TOPICS = ("the first thing", "a second matter", "some third item", "one last question")


@pytest.mark.parametrize("name", BATCHES)
def test_attempts_and_verdicts_agree_with_the_decorated_example(name, server, tmp_path):
    arguments, batch = BATCHES[name]

    def run(*, decorated):
        rt.configure(store=tmp_path / str(decorated))
        example = load(name, decorated=decorated)
        for topic, replies in zip(TOPICS, batch, strict=False):
            server.will_say(*replies)
            example["solve"](f"Tell me about {topic}.", *arguments)
        example["client"].close()
        with rt.open_store() as store:
            return [store.episode(summary.id) for summary in reversed(store.episodes())]

    marked, inferred = run(decorated=True), run(decorated=False)
    assert [(run.attempt_count, run.verdict) for run in inferred] == [
        (run.attempt_count, run.verdict) for run in marked
    ]

    finder, tasks = TaskFinder(), []
    for request in (step for episode in inferred for step in episode.steps if step.kind == "llm"):
        call = Call(request.content["input"])
        tasks.append(finder.assign(call, tasks[-1] if tasks else None))
        finder.answered(tasks[-1], call, reply_messages(request.content["result"])[0])
    assert [tasks.count(task) for task in dict.fromkeys(tasks)] == [len(replies) for replies in batch]

"""Agents with and without their decorators, and scripted replies: the measure of how well the loop is found.

All tasks of a batch draw on the same few drafts and critiques. A request's model names its task, for the server
alone. As a script, this runs one agent's batch: `corpus.py NAME marked|plain in-turn|at-once`.
"""

import ast
import json
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
TASKS = (
    "Describe a folding bicycle for a shop window.",
    "Describe a canvas tent for a shop window.",
    "Say why a wool blanket is worth its price.",
    "What makes a brass compass reliable?",
    "Write two lines that sell a camping stove.",
    "Explain to a child how a water filter works.",
    # The same task as before, as when an evaluation takes several samples.
    "Explain to a child how a water filter works.",
)
# For each task: which drafts are written, and whether the last passes.
COURSES = (
    ((0,), True),
    ((0, 1), True),
    ((0, 1, 2), True),
    ((0, 1, 0, 1), False),
    ((0, 1, 2, 3), False),
    ((0, 0, 0, 0), False),
    ((0, 0, 0, 0), False),
)
TEXTS = (
    "It is light, strong and ready when you are.",
    "Built to last, it packs away in ten seconds.",
    "Take it on any train, and forget that it is there.",
    "Small enough for a cupboard, tough enough for a mountain.",
)
NOTES = (
    "Name the material.",
    "The claim needs a figure.",
    "It says nothing of the price.",
    "The ending is flat.",
)


@dataclass
class Agent:
    # From a draft's number, its attempt's number and whether it passes, to the replies of that round.
    round: object
    file: Path = HERE / "loops.py"
    arguments: tuple = ()
    rounds: int = 4
    pass_at: float | None = None
    courses: tuple = COURSES

    def replies(self, number):
        drafts, passes = self.courses[number]
        drafts = drafts[: self.rounds]
        rounds = (self.round(draft, at, passes and at == len(drafts)) for at, draft in enumerate(drafts, 1))
        return [reply for replies in rounds for reply in replies]


def _edited(draft, _, passes):
    return [TEXTS[draft], "APPROVED" if passes else f"NOT APPROVED. {NOTES[draft]}"]


def _tagged(draft, _, passes):
    verdict = "PASS" if passes else "NEEDS_IMPROVEMENT"
    return [
        f"<thoughts>I will keep it short.</thoughts>\n<response>{TEXTS[draft]}</response>",
        f"<evaluation>{verdict}</evaluation>\n<feedback>{'Fine.' if passes else NOTES[draft]}</feedback>",
    ]


def _judged(draft, passes, key="approved", words="reason"):
    return json.dumps({key: passes, words: "All is well." if passes else NOTES[draft]})


def _code(draft, passes):
    body = ("n * 3", "sum([n, n, n])", "n ** 2 + abs(n)", "int(str(n) * 2)")[draft]
    return f"def double(n):\n    return {'n + n  # GOOD' if passes else body}"


def _query(draft, passes):
    query = (
        "SELECT sum(c1) FROM orders",
        "SELECT day, c2 FROM orders",
        "SELECT max(c3)",
        "SELECT c4 LIMIT 1",
    )
    return query[draft] + (" -- GOOD" if passes else "")


def _scored(draft, _, passes):
    scores = dict.fromkeys(("clarity", "brevity", "relevance"), 9 if passes else 5)
    return [TEXTS[draft], json.dumps({"scores": scores, "feedback": NOTES[draft]})]


def _planned(draft, _, passes):
    answer = {"working": TEXTS[draft], "number": 240 + 15 * draft}
    plan = {"calls": [{"tool": "price", "item": "tent"}]}
    return [json.dumps(plan), json.dumps(answer), _judged(draft, passes, "passed", "feedback")]


def _searched(draft, _, passes):
    answer = "wool" if passes else ("salt", "slate", "fish", "timber")[draft]
    moves = [
        {"thought": "Next.", "action": a, "argument": b}
        for a, b in (("search", "Petrel"), ("finish", answer))
    ]
    return [*map(json.dumps, moves), *([] if passes else [f"Search for the island before I say {answer}."])]


def _tool_call(draft, at, _):
    if at == 4:
        return [TEXTS[draft]]
    function = {"name": "search", "arguments": json.dumps({"query": f"page {at}"})}
    call = {"id": f"call_{at}", "type": "function", "function": function}
    return [{"choices": [{"index": 0, "message": {"role": "assistant", "tool_calls": [call]}}]}]


def _example(name, round, **options):
    return Agent(round, HERE.parents[1] / "examples" / f"{name}.py", **options)


EXAMPLES = {
    "critique_loop": _example("critique_loop", _edited),
    "score_improve": _example("score_improve", _scored, pass_at=8.5),
    "plan_execute": _example("plan_execute", _planned, rounds=3),
    "code_tests": _example(
        "code_tests",
        lambda d, _, ok: [f"```python\n{_code(d, ok)}\n```"],
        arguments=(["double(2) == 4", "double(5) == 10"],),
    ),
    "reflexion": _example("reflexion", _searched, arguments=("wool",)),
}
OTHER_LOOPS = {
    "evaluator_optimizer": Agent(_tagged),
    "self_refine": Agent(lambda d, _, ok: [TEXTS[d], f"{9 if ok else 5}/10. {NOTES[d]}"], pass_at=8),
    "writer_and_teacher": Agent(_edited),
    "two_critics": Agent(lambda d, _, ok: [TEXTS[d], _judged(d, True), _judged(d, ok)]),
    "in_german": Agent(lambda d, _, ok: [TEXTS[d], "PASS" if ok else f"FAIL: Der Satz {d} klingt hölzern."]),
    "retrieve_and_grade": Agent(lambda d, _, ok: [TEXTS[d], _judged(d, ok)]),
    "stored_conversation": Agent(_edited),
    "validation_retry": Agent(lambda d, _, ok: [json.dumps({"GOOD" if ok else "text": TEXTS[d]})]),
    "stored_validation": Agent(lambda d, _, ok: [_code(d, ok)]),
    "sql_repair": Agent(lambda d, _, ok: [_query(d, ok)]),
    "tests_and_reflection": Agent(
        lambda d, at, ok: [_code(d, ok), *([] if ok or at == 4 else [f"The factor in version {d} is off."])]
    ),
}
_FOUR_REPLIES = (((0, 1, 2, 3), False), ((3, 2, 1, 0), False), ((0, 0, 0, 0), False))
NO_LOOPS = {
    **{
        name: Agent(lambda draft, *_: [TEXTS[draft]], courses=_FOUR_REPLIES)
        for name in ("conversation", "pipeline", "map_and_reduce")
    },
    "tool_user": Agent(_tool_call, courses=_FOUR_REPLIES),
}
# Where the critic is code, the name of its function.
CODE_CRITICS = {
    "code_tests": "check",
    "reflexion": "grade",
    **dict.fromkeys(
        ("validation_retry", "stored_validation", "sql_repair", "tests_and_reflection"), "validate"
    ),
}
AGENTS = EXAMPLES | OTHER_LOOPS | NO_LOOPS


class _Plain(ast.NodeTransformer):
    """Takes out the decorators and the blocks."""

    def visit_FunctionDef(self, node):
        node.decorator_list = []
        return self.generic_visit(node)

    def visit_With(self, node):
        self.generic_visit(node)
        return node.body if ast.unparse(node.items[0]).startswith("rt.") else node


def run_batch(name, *, marked, at_once):
    agent = AGENTS[name]
    tree = ast.parse(agent.file.read_text(encoding="utf-8"))
    code = compile(tree if marked else _Plain().visit(tree), agent.file, "exec")

    def load():
        exec(code, names := {"__name__": name, "__file__": str(agent.file)})
        return names

    def solve(names, number):
        names["MODEL"] = f"task-{number}"
        names.get("solve", names.get(name))(TASKS[number], *agent.arguments)

    numbers = range(len(agent.courses))
    copies = [load() for _ in numbers] if at_once else [load()] * len(numbers)
    with ThreadPoolExecutor(len(numbers)) as pool:
        list((pool.map if at_once else map)(solve, copies, numbers))
    for names in copies:
        names["client"].close()


def script_for(name):
    """What the model server is to answer with."""
    from tests.support.model_server import Reply

    agent = AGENTS[name]
    queues = {f"task-{number}": deque(agent.replies(number)) for number in range(len(agent.courses))}

    def answer(request):
        reply = queues[request["model"]].popleft() if request["model"] in queues else ""
        return Reply(body=reply) if isinstance(reply, dict) else reply

    return answer


def results_in(path):
    """For each task's number, the attempts and verdict of each episode that holds any of its requests."""
    import reflectrace as rt

    found = {}
    with rt.open_store(path) as store:
        for episode in (store.episode(summary.id) for summary in store.episodes()):
            for model in {step.input["model"] for step in episode.steps if step.kind == "llm"}:
                if model.startswith("task-"):
                    found.setdefault(int(model[5:]), []).append((episode.attempt_count, episode.verdict))
    return dict(sorted(found.items()))


if __name__ == "__main__":
    run_batch(sys.argv[1], marked=sys.argv[2] == "marked", at_once=sys.argv[3] == "at-once")

"""Fills the store with episodes of every sort, and exports them as OTLP into the given folder."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import reflectrace as rt
from reflectrace.cli.main import app
from tests.analysis.reporting.recorded import attempts, forget, logged, paid, taught
from tests.support.paths import ROOT

ODD = 'it\'s a \\ ? {p0:String} %s \t"naïve"\nÜBER 🙂'
_SAMPLES = ROOT / "sample_traces"


def record():
    for at, (plain, reflective) in enumerate([("FFF", "FP"), ("P", "P"), ("FP", "FFF"), ("FF", "FFP")] * 9):
        for variant, pattern in (("plain", plain), ("reflective", reflective)):
            labels = {"team": ("red", "")[at % 2]} if at % 3 else {}
            paid(pattern, variant=variant, task=f"task {at % 12}", labels=labels, priced=at != 5)
    paid("F?", agent=ODD, task=ODD, labels={ODD: ODD}, reasoning=7)
    rt.outcome(False, episode=paid("FP", task="graded later"))
    for pattern in "FFP":
        with rt.episode(agent="nightly", task="in a series", series="s"):
            attempts(pattern)
    with suppress(ValueError), rt.episode(agent="coder", task="crashes"), rt.generate():
        raise ValueError(ODD)
    with rt.episode(task="JSON as text, and as fields"):
        rt.tool(lambda **fields: '{"a_key_in_a_text": "is a part of it"}')(a_field="its value")
    with rt.episode():
        pass
    taught(False, writes="Convert the units before adding them.")
    taught(False, writes="Convert the units before adding them up.")
    for passed in (True, False, True):
        taught(passed, reads=["Convert the units before adding them.", "A lesson from before the traces."])
    with rt.episode(agent="learner"):
        forget("A lesson from before the traces.")


def command(*arguments):
    app([str(one) for one in arguments], standalone_mode=False)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    record()
    solve = rt.episode(agent="replayed")(lambda task: rt.review(passed=True))
    solve("again")
    with rt.replay("last"):
        solve("again")
    (folder / "log.jsonl").write_text(json.dumps(logged("FFP", task="untimed")), encoding="utf-8")
    small = (file for file in _SAMPLES.glob("*.scripted.jsonl") if "langgraph" not in file.name)
    command("import", folder / "log.jsonl", *small)
    command("export", "--format", "otlp-json", "-o", folder / "spans.jsonl")

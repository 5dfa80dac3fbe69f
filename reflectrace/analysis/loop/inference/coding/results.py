"""Read what a command printed: its exit code, and whether a check passed."""

import re
from dataclasses import dataclass

from reflectrace.analysis.loop.inference.coding.actions import Action
from reflectrace.core.values import first, strings_in, structured

_EXIT_CODE = re.compile(
    r"(?:return_? ?code|exit[_ ]?(?:code|status)|exited with (?:code|status))\W{1,4}?(-?\d{1,3})\b",
    re.IGNORECASE,
)
# An agent puts the exit code before or after the output. One in between was printed by the program.
_MARGIN = 200
# Of a longer output, the start and the end are read.
_MOST_READ = 20_000
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_WRAPPING = re.compile(
    r"^<returncode>.*|^</?output\w*>|</output\w*>$|^\((?:Open file|Current directory): .*|^bash-\$$",
    re.MULTILINE,
)
_TIMED_OUT = re.compile(r"timed out|took more than \d+ seconds", re.IGNORECASE)
_REFUSED = re.compile(
    r"\W*(?:tool_use_error|error\b|failed to|no replacement|invalid|your proposed edit has introduced)",
    re.IGNORECASE,
)
_NEVER_STARTED = re.compile(
    r"command not found|^\S*python[\d.]*: (?:No module named|can't open file)|no tests ran|^Ran 0 tests"
    r"|error: unrecognized arguments|^ERROR: (?:file or directory )?not found|unittest\.loader\._FailedTest.*\n-+\n"
    r"(?:.*\n){1,8}?(?:ModuleNotFoundError|AttributeError: module)",
    re.MULTILINE,
)
_FAILED_COUNT = re.compile(r"\b([1-9]\d{0,8}) (?:failed|failing|failures?|errors?)\b")
_PASSED_COUNT = re.compile(r"\b(\d{1,9}) (?:passed|passing)\b")
_STATES_FAILURE = re.compile(
    r"\bFAIL(?:ED|URE)?\b|^\W*(?:Fail(?:ed|ure)?\b|not ok\b)|[❌✗]|(?i:\b(?:tests?|check|verification|build) failed)"
    r"|^(?!.*(?i:expected|correctly)).*(?<!\d )\bfailed\b(?![=:] ?0)|(?i:(?<!not )(?<!not be )\breproduced\b)"
)
_CRASH = re.compile(
    r"^Traceback \(most|^(?:E +)?[\w.]*(?:Error|Exception)\b(?::|$)"
    r"|^(?:\S+ )?error(?:\[\w+\]| TS\d+)?:|^panic:|^ERROR: "
)
_STATES_SUCCESS = re.compile(r"(?i:\b(?:pass(?:ed)?|success\w*|fixed|not reproduced)\b)|^(?:OK|ok)\b|[✅✓]")
_MOST_FEEDBACK_LINES = 8
_LONGEST_LINE = 300


@dataclass(frozen=True, slots=True)
class Reading:
    passed: bool | None
    # False where the result proves little: a script that merely ends or crashes, or a line of code that was tried out.
    is_firm: bool
    output: str
    # The lines that tell the result.
    feedback: str
    # The share of the tests that passed.
    score: float | None = None


def exit_code(result: str) -> int | None:
    found = _EXIT_CODE.search(result[:_MARGIN]) or _EXIT_CODE.search(result[-_MARGIN:])
    return int(found[1]) if found else None


def timed_out(result: str) -> bool:
    return bool(_TIMED_OUT.search(result[:_MOST_READ]))


def was_refused(result: str) -> bool:
    """Whether the answer to an edit says that it was not made."""
    return bool(exit_code(result) or _REFUSED.match(result) or first(structured(result), "error"))


def read_check(action: Action, result: str) -> Reading | None:
    """None if the check never started, which says nothing of the edits."""
    code, fields = exit_code(result), structured(result)
    text = "\n".join(strings_in(fields)) or result
    output = _WRAPPING.sub("", _COLOUR.sub("", text).replace("\r\n", "\n")).strip()
    read = output if len(output) <= 2 * _MOST_READ else f"{output[:_MOST_READ]}\n{output[-_MOST_READ:]}"
    if code in (126, 127) or (code != 0 and _NEVER_STARTED.search(read)):
        return None
    if action.is_piped:
        code = None
    if isinstance(stated := first(fields, "passed", "success", "ok"), bool) and code is None:
        code = int(not stated)
    lines = [line.strip()[:_LONGEST_LINE] for line in read.splitlines() if line.strip()]
    failures = [line for line in lines if _STATES_FAILURE.search(line) or _FAILED_COUNT.search(line)]
    crashes = [line for line in lines if _CRASH.search(line)]
    successes = [line for line in lines if _STATES_SUCCESS.search(line)]
    # A program may log an error that it expects, and then end well.
    ends_well = bool(successes) and successes[-1] in lines[-3:]
    passed: bool | None
    if code is not None and (code != 0 or action.verb == "test"):
        passed = code == 0 and not any(map(_FAILED_COUNT.search, lines[-3:]))
    elif failures or (crashes and not ends_well) or (code is None and timed_out(read)):
        passed = False
    else:
        passed = True if successes or code == 0 or action.verb != "test" else None
    if passed is False:
        telling = [*(line for line in crashes if not line.startswith("Traceback")), *failures]
    else:
        telling = successes[-1:]
    feedback = "\n".join(list(dict.fromkeys(telling or lines[-3:]))[:_MOST_FEEDBACK_LINES])
    if action.verb == "evaluate":
        is_firm = "assert" in action.source
    elif action.verb == "test":
        is_firm = passed is not None
    else:
        # A script that crashes may itself be at fault.
        is_firm = bool(successes if passed else failures or not crashes or "AssertionError" in read)
    return Reading(passed, is_firm, output, feedback, _share_passed(lines) if action.verb == "test" else None)


def _share_passed(lines: list[str]) -> float | None:
    for line in reversed(lines[-5:]):
        good, bad = (sum(map(int, count.findall(line))) for count in (_PASSED_COUNT, _FAILED_COUNT))
        if good or bad:
            return good / (good + bad)
    return None

"""Read what a command printed: its exit code, and whether a check passed."""

import re
from dataclasses import dataclass

from reflectrace.analysis.loop.inference.coding.actions import Action
from reflectrace.core.values import Json, first, strings_in, structured

# For text in lower case, which is much quicker to search.
_EXIT_CODE = re.compile(
    r"(?:return_? ?code|exit[_ ]?(?:code|status)|exited with (?:code|status))\W{1,4}?(-?\d{1,3})\b"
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
# A count comes before its word ("2 failed") or after it ("Failures: 2").
_COUNT = (
    r"(?<![\w.:=/])(\d{{1,9}}) (?:tests? |checks? )?(?:{0})\b(?![:=])"
    r"|(?<!expected )\b(?:{0})(?:[:=] *| (?=\d+$))(\d{{1,9}})(?![\w.]| [a-z])"
)
_FAILED_COUNT = re.compile(_COUNT.format("fail(?:ed|ing|ures?)?|errors?"), re.IGNORECASE)
_PASSED_COUNT = re.compile(_COUNT.format("pass(?:ed|ing)?"), re.IGNORECASE)
_PASSED_OF = re.compile(
    r"\b(\d{1,9}) ?(?:/|(?:out )?of) ?(\d{1,9}) (?:\w+ ){0,2}pass|passed:? (\d{1,9}) ?(?:/|(?:out )?of) ?(\d{1,9})",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"(?:^Ran |Tests run: )(\d{1,9})|^(\d{1,9}) (?:examples|tests|runs),")
# A runner's summary is within this many lines of the end.
_SUMMARY_LINES = 8
_VERDICT = re.compile(
    r"^\W*(?:PASS|FAIL)(?:ED)?\b|(?i:\b(?:tests?|checks?) (?:passed|failed)\b)", re.MULTILINE
)
# Two runs that fail alike differ in these.
_DECORATION = re.compile(r"^[=_!-]{3,} | [=_!-]{3,}$|,? in [\d.]+ ?(?:s|ms|seconds)\b")
_STATES_FAILURE = re.compile(
    r"\bFAIL(?:ED|URE)?\b|^\W*(?:Fail(?:ed|ure)?\b(?![=:]? *0)|fail(?:ure)?$|not ok\b)|[❌✗]"
    r"|\bnot pass(?:ed)?$|(?i:\b(?:tests?|check|verification|build) failed)"
    r"|^(?!.*(?i:expected|correctly)).*(?<!\d )\bfailed\b(?![=:] ?0)|(?i:(?<!not )(?<!not be )\breproduced\b)"
)
_CRASH = re.compile(
    r"^Traceback \(most|^(?:E +)?[\w.]*(?:Error|Exception)\b(?::|$)"
    r"|^(?:\S+ )?error(?:\[\w+\]| TS\d+)?:|^panic:|^ERROR: "
)
_STATES_SUCCESS = re.compile(
    r"(?i:\b(?:pass(?:ed)?|success\w*|fixed|not reproduced|no (?:errors|issues|problems))\b)"
    r"|^(?:OK|ok)\b|[✅✓]"
)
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
    if isinstance(stated := first(structured(result), "returncode", "exit_code", "exitCode"), int):
        return stated
    found = _EXIT_CODE.search(result[:_MARGIN].lower()) or _EXIT_CODE.search(result[-_MARGIN:].lower())
    return int(found[1]) if found else None


def timed_out(result: str) -> bool:
    return bool(_TIMED_OUT.search(result[:_MOST_READ]))


def was_refused(result: str) -> bool:
    """Whether the answer to an edit says that it was not made."""
    return bool(exit_code(result) or _REFUSED.match(result) or first(structured(result), "error"))


def printed(result: str) -> str:
    """Without colours, and without what the agent put around it. JSON becomes its texts and a line of its counts."""
    fields = structured(result)
    if isinstance(fields, dict):
        result = "\n".join([*strings_in(fields), _counts_in_words(fields)]).strip() or result
    return _WRAPPING.sub("", _COLOUR.sub("", result).replace("\r\n", "\n")).strip()


def _counts_in_words(fields: dict[str, Json]) -> str:
    sizes = {key: len(value) if isinstance(value, list) else value for key, value in fields.items()}
    counts = {key: size for key, size in sizes.items() if type(size) is int}
    if "passed" in counts and "total" in counts and "failed" not in counts:
        return f"{counts['passed']} of {counts['total']} passed"
    return ", ".join(
        f"{key}: {size}" for key, size in counts.items() if key.startswith(("pass", "fail", "error"))
    )


def is_report(result: str) -> bool:
    """Whether it reads as the report of a check, whatever printed it."""
    ending = printed(result)[-_MOST_READ:].splitlines()[-_SUMMARY_LINES:]
    is_stated = isinstance(first(structured(result), "passed"), bool)
    return is_stated or _counts(ending) is not None or any(map(_VERDICT.search, ending))


def is_failure_of_code(result: str) -> bool:
    """A bare "Error" may as well come from a service that is down."""
    return bool(exit_code(result)) or "Traceback (most" in result or "AssertionError" in result


def read_check(action: Action, result: str) -> Reading | None:
    """None if the check never started, which says nothing of the edits."""
    code, fields, output = exit_code(result), structured(result), printed(result)
    read = output if len(output) <= 2 * _MOST_READ else f"{output[:_MOST_READ]}\n{output[-_MOST_READ:]}"
    if code in (126, 127) or (code != 0 and _NEVER_STARTED.search(read)):
        return None
    if action.is_piped:
        code = None
    if isinstance(stated := first(fields, "passed", "success", "ok"), bool) and code is None:
        code = int(not stated)
    lines = [_DECORATION.sub("", line.strip()[:_LONGEST_LINE]) for line in read.splitlines() if line.strip()]
    counts = _counts(lines[-_SUMMARY_LINES:])
    failures = [line for line in lines if _STATES_FAILURE.search(line) or (_counts([line]) or (0, 0))[1]]
    crashes = [line for line in lines if _CRASH.search(line)]
    successes = [line for line in lines if _STATES_SUCCESS.search(line)]
    # A program may log an error that it expects, and then end well.
    ends_well = bool(successes) and successes[-1] in lines[-3:]
    passed: bool | None
    if code is not None and (code != 0 or action.verb == "test"):
        # In `pytest; echo done`, the exit code is not the check's.
        passed = code == 0 and not (counts and counts[1])
    elif counts and action.verb == "test":
        passed = not counts[1] and not any(line in crashes or "FAIL" in line for line in lines[-2:])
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
    score = counts[0] / sum(counts) if action.verb == "test" and counts and any(counts) else None
    return Reading(passed, is_firm, output, feedback, score)


def _counts(lines: list[str]) -> tuple[int, int] | None:
    """How many tests passed and how many failed, by the last line that says each."""
    good = bad = ran = None
    for line in lines:
        if stated := _TOTAL.search(line):
            ran = int(stated[1] or stated[2])
        if part := _PASSED_OF.search(line):
            good, total = map(int, filter(None, part.groups()))
            bad = max(0, total - good)
            continue
        passes, failures = (
            [int(before or after) for before, after in count.findall(line)]
            for count in (_PASSED_COUNT, _FAILED_COUNT)
        )
        good = sum(passes) if passes else good
        # A later "0 errors" does not undo the failures.
        bad = sum(failures) or bad or 0 if failures else bad
    if good is None and ran is not None and bad is not None:
        good = max(0, ran - bad)
    return None if good is None and bad is None else (good or 0, bad or 0)

"""The points in what a program printed: failing tests, tracebacks, and the errors of compilers and linters."""

import re
from collections.abc import Iterator

from reflectrace.analysis.loop.points.keys import point_key
from reflectrace.analysis.loop.points.remark import LONGEST_POINT, Remark

_NAMED_TEST = re.compile(
    r"(?:FAILED|ERROR|FAIL):? +(?P<pytest>\S+(?:::|\.py\b)[^\s\[]*(?:\[.*?\](?= |$))?"
    r"|(?i:test)[\w.]*_[\w.]+(?:\[.*?\])?(?=$|:| -))"
    r"|(?P<verbose>[^\s:]++::\S.*?) (?:FAILED|ERROR)\b"
    r"|(?:FAIL|ERROR): (?P<unittest>\w+ \([\w.]+\)(?: [(\[].*)?)$"
    r"|(?P<progress>\w++ \([\w.]+\)) \.\.\. (?:FAIL|ERROR)$"
    r"|--- FAIL: (?P<go>\S+)"
    r"|test (?P<cargo>\S+) \.\.\. FAILED"
    r"|[✕×] (?P<jest>.+?)(?: \(\d+ ?m?s\))?$"
    r"|(?P<plain>test_\w+(?:\[.*?\])?):? (?:FAILED|failed)\b"
)
_PYTEST_SECTION = re.compile(r"_{2,} (?:ERROR (?:at \w+ of|collecting) )?(\S.*?) _{2,}$")
_FRAME = re.compile(r'File "[^"]+", line \d+')
_EXCEPTION = re.compile(
    r"(?:E +)?((?:\w++\.)*(?:(?:[A-Z]\w*)?(?:Error|Exception)|StopIteration|KeyboardInterrupt|SystemExit))(?::|$)"
)
_ASSERT = re.compile(r"(?:E +)?(assert[ (].*|assert_\w+!\(.*|self\.assert\w+\(.*)")
_DIAGNOSTIC = re.compile(
    r"\S+\.\w{1,5}(?::\d+(?::\d+)?:|\(\d+,\d+\):) \S|(?:fatal )?error(?:\[\w+\])?: |panic: "
)
_INVALID_FIELD = re.compile(r" \[type=\w+(?=, input_value=)")
_COUNTS_ERRORS = re.compile(r": \d+ validation errors? for |aborting due to|could not compile")
_EXPECTED = re.compile(r"\b(?:expected|want)\b")
# What the code gave differs from one wrong draft to the next, while the test stays the same.
_ACTUAL = re.compile(
    r"\b(?:but )?(?:got|gave|received|returned|but was|actual(?: output| value"
    r"| result)?(?=[:=]))\b.*?(?=\b(?:expected|want)\b|$)",
    re.IGNORECASE,
)
# An assertion up to its comment, which is where a harness writes the actual value.
_CODE = re.compile(r"""(?:"[^"]*+"|'[^']*+'|(?!#|// [A-Za-z]+:).)*+""")
_PASSING_TESTS = re.compile(r"Test(?:s|ed)? pass(?:ed|ing):$", re.IGNORECASE)
_SENTENCE = re.compile(r"(?:[-*•] |\d+[.)] )?(?:[A-Z][a-z']* (?:\S+ ){2,}\S+[.!?]|.*[。！？])$")


def with_failures(lines: list[str]) -> list[str | Remark]:
    """The lines, with each report of a failure replaced by a remark."""
    return _runner_report(lines) or list(_loose_failures(lines))


def _runner_report(lines: list[str]) -> list[str | Remark]:
    """A test runner names each failing test. The rest of what it prints only explains them."""
    tests: dict[str, str] = {}
    sections: dict[str, str] = {}
    places = []
    open_test: tuple[dict[str, str], str] | None = None
    for place, line in enumerate(map(str.strip, lines)):
        if found := _NAMED_TEST.match(line[:LONGEST_POINT]):
            name = point_key(found[found.lastgroup or 0])
            tests[name] = max(
                tests.get(name, line), line, key=lambda text: (" - " in text, "..." not in text)
            )
            open_test = (tests, name) if found.lastgroup == "unittest" else None
        elif (found := _PYTEST_SECTION.match(line)) and found[1].strip("_ "):
            sections[found[1]] = f"FAILED {found[1]}"
            open_test = sections, found[1]
        elif open_test and (line.startswith("E ") or _EXCEPTION.match(line)):
            open_test[0][open_test[1]] += f" - {line.removeprefix('E ').strip()}"
            open_test = None
        else:
            continue
        places.append(place)
    if not places:
        return []
    before, after = (
        [line for line in part if _SENTENCE.match(line)]
        for part in (lines[: places[0]], lines[places[-1] + 1 :])
    )
    return [*before, *(Remark.of(text, f"test {name}") for name, text in (tests or sections).items()), *after]


def _loose_failures(lines: list[str]) -> Iterator[str | Remark]:
    # The lines of code of the traceback that is being read.
    sources: list[str] | None = None
    are_passing = False
    for line in _with_fields(lines):
        bare = line.strip()
        if bare.startswith("Traceback (most") or bare.endswith("recent call last):") or _FRAME.match(bare):
            sources = sources or []
        elif sources is not None and (line[:1].isspace() or not bare) and not _EXCEPTION.match(bare):
            sources += [bare] if bare.strip("^~ ") else []
        elif sources is not None:
            yield _crash(sources, bare)
            sources = None
        elif bare.startswith(("During handling of the above", "The above exception was")) or (
            are_passing and _ASSERT.match(bare)
        ):
            continue
        elif bare and (failure := _failure(bare)):
            yield failure
        else:
            are_passing = bool(_PASSING_TESTS.match(bare)) or (are_passing and not bare)
            yield line
    if sources:
        yield _crash(sources, "")


def _with_fields(lines: list[str]) -> list[str]:
    """Pydantic names the field on the line above its error."""
    joined: list[str] = []
    for line in lines:
        is_error = line.startswith("  ") and _INVALID_FIELD.search(line)
        field = f"{joined.pop()}: " if is_error and joined and " " not in joined[-1] else ""
        joined.append(field + line.strip() if is_error else line)
    return joined


def is_syntax_error(text: str) -> bool:
    return text.startswith(("SyntaxError", "IndentationError", "TabError"))


def _crash(sources: list[str], error: str) -> Remark:
    """The same error in another test is another point. `error` is empty if the traceback was cut short."""
    has_run = not is_syntax_error(error)
    test = next((line for line in sources if has_run and _ASSERT.match(line)), None)
    where = test or (sources[-1] if sources else "")
    if test and (not error or error.startswith("AssertionError")):
        return Remark.of(f"{error or 'Failed'} at `{test}`", point_key(test))
    # Without a message, only the line of code tells one error from another.
    has_message = bool(error.partition(":")[2].strip())
    identity = point_key(f"{error} {test or ('' if has_message else where)}")
    return Remark.of(f"{error or 'Failed'} at `{where}`" if where else error, identity)


def _failure(line: str) -> Remark | None:
    if found := _ASSERT.match(line):
        return Remark.of(found[1], point_key(_CODE.findall(found[1])[0]))
    if found := _INVALID_FIELD.search(line):
        return Remark.of(line, point_key(line[: found.end()]))
    is_error = _EXCEPTION.match(line) or (": " in line and _DIAGNOSTIC.match(line))
    if is_error and line.startswith("Error:") and _SENTENCE.match(line[6:].strip()):
        return None
    if (is_error and line != "Error:" and not _COUNTS_ERRORS.search(line)) or states_expectation(line):
        return Remark.of(line, without_actual(line))
    return None


def _expects(text: str) -> bool:
    text = text.lower()
    return ("expected" in text or "want" in text) and bool(_EXPECTED.search(text))


def states_expectation(text: str) -> bool:
    """Whether it is one statement of what was expected and what came instead."""
    if not (_expects(text) and _ACTUAL.search(text)):
        return False
    return not re.search(r"[a-z]{2}\. [A-Z]|^(?:[-*•]|\d+[.)]) ", text)


def without_actual(text: str) -> str:
    return point_key(_ACTUAL.sub("", text) if _expects(text) else text)

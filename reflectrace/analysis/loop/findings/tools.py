"""Tools that mostly fail, or find nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from reflectrace.analysis.loop.findings.advice import finding
from reflectrace.analysis.loop.inference.calls import last_turn
from reflectrace.analysis.loop.inference.coding.actions import CHECKS
from reflectrace.analysis.loop.inference.coding.exchanges import answers_to
from reflectrace.analysis.loop.inference.coding.results import exit_code, is_report
from reflectrace.analysis.loop.inference.coding.tools import actions_of
from reflectrace.analysis.totals import billed_requests, purpose
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, first, is_hidden, structured, text_of
from reflectrace.model import Finding, Step
from reflectrace.text.phrases import quoted

# Two misses are bad luck.
FEWEST_FAILURES = 3

# These are read only at the start of a result, since a page that was found may hold any words.
_ERRORS = (
    r"(?:tool |an? )?(?:error|exception)(?: occurred| executing| calling| running| while|\s*[:(\d-]|$)",
    r"[\w.]+(?:error|exception)[:(]|traceback \(most|failed to|invalid \w+|(?:permission|access) denied",
    r"(?:\w+ ){1,2}(?:failed|timed out)(?:[:.]|$| with| after)",
    r"(?:http )?[45]\d\d:? (?:bad|unauth|forbid|not found|too many|internal|service|gateway|client|server)",
    r"rate limit(?:ed| exceeded| reached)|service unavailable|connection (?:refused|reset)|unauthorized\W*$",
)
_MISSES = (
    r"(?:could|can|did) ?(?:not|n't) (?:find|locate|retrieve|fetch)|unable to|nothing (?:was )?(?:found|matche)",
    r"(?:found |there (?:are|were) )?(?:no|0|zero) (?:\w+ ){0,3}(?:results?|match(?:es)?|hits|documents?|records?)\b",
    r"no (?:\S+ ){1,5}(?:found|available)|no such ",
    r"(?:\S+ ){0,5}(?:not found|does not exist|returned no|did not match any)\b",
)
_ERROR = re.compile(rf"\W*(?:{'|'.join(_ERRORS)})", re.IGNORECASE)
_NOTHING = re.compile(rf"\W*(?:sorry\W+)?(?:i |we )?(?:{'|'.join(_MISSES)})", re.IGNORECASE)
_OPENING = 160
# From such a tool, nothing is good news.
_LOOKS_FOR_FAULTS = re.compile(
    r"check|valid|verif|lint|test|scan|audit|error|issue|conflict|violation|duplicate|warning", re.IGNORECASE
)
_LOOKS_UP = re.compile(r"search|find|look|query|retriev|fetch", re.IGNORECASE)
_RESULT_KEYS = ("results", "items", "hits", "matches", "documents", "rows", "records", "data")


@dataclass(frozen=True, slots=True)
class ToolUse:
    # The tool's own step or, where tools are not recorded, the request that shows its result.
    step: Step
    name: str
    arguments: Json
    result: Json
    error: str | None = None

    @property
    def failure(self) -> str | None:
        """What the tool said, if the call failed or found nothing."""
        if self.error:
            return self.error
        result = structured(self.result)
        is_nothing_fine = bool(_LOOKS_FOR_FAULTS.search(self.name))
        if isinstance(result, str):
            opening = result.lstrip()[:_OPENING]
            if not opening:
                return "(an empty text)" if _LOOKS_UP.search(self.name) and not is_nothing_fine else None
            is_bad = (
                exit_code(result)
                or _ERROR.match(opening)
                or (not is_nothing_fine and _NOTHING.match(opening))
            )
            return result if is_bad else None
        listed = first(result, *_RESULT_KEYS) if isinstance(result, dict) and result else result
        is_empty = listed in ([], {}) and not is_nothing_fine
        return text_of(result) if is_empty or _states_an_error(result) else None

    @property
    def is_check(self) -> bool:
        """A test that fails has done its job."""
        actions, _ = actions_of(self.name, self.arguments)
        return any(action.verb in CHECKS for action in actions) or is_report(text_of(self.result) or "")


def _states_an_error(result: Json) -> bool:
    if first(result, "error", "isError", "is_error") or first(result, "success", "ok", "found") is False:
        return True
    return first(result, "status") in ("error", "failed", "not_found")


def tool_uses(tree: Tree) -> Iterator[ToolUse]:
    """The finished calls that the agent made for its work. A critic's are checks."""
    tools = [step for step in tree.by_time if step.kind == "tool"]
    for step in tools:
        is_over = step.status in ("ok", "error") and attr.PAUSED not in step.attributes
        if is_over and all(outer.kind != "critique" for outer in tree.ancestors(step)):
            error = (step.error or "an error") if step.status == "error" else None
            yield ToolUse(step, step.name, step.input, step.output, error)
    if not tools:
        yield from _uses_in_prompts(tree)


def _uses_in_prompts(tree: Tree) -> Iterator[ToolUse]:
    seen = set()
    for request in billed_requests(tree):
        body = request.content.get("input")
        if first(body, "tools", "toolConfig", "functions") and purpose(tree, request) != "critique":
            reply, added = last_turn(body)
            calls = reply.tool_calls if reply else ()
            for call, result in zip(calls, answers_to(calls, added), strict=True):
                # A request that is sent again shows the same call again.
                if result is not None and call not in seen:
                    seen.add(call)
                    yield ToolUse(request, call.name, structured(call.arguments), result)


def failing_tools(tree: Tree) -> Iterator[Finding]:
    by_name: defaultdict[str, list[ToolUse]] = defaultdict(list)
    for use in tool_uses(tree):
        by_name[use.name].append(use)
    for name, uses in by_name.items():
        failed = [use for use in uses if use.failure] if len(uses) >= FEWEST_FAILURES else []
        if len(failed) < FEWEST_FAILURES:
            continue
        failed = [use for use in failed if not use.is_check]
        calls = sum(not use.is_check for use in uses)
        if len(failed) < FEWEST_FAILURES or 2 * len(failed) <= calls:
            continue
        # One bad argument, sent again and again, says nothing of the tool.
        arguments = {text_of(use.arguments) for use in failed}
        if len(arguments) > 1 or (not failed[0].arguments and all(use.error for use in failed)):
            yield _failing(name, failed, calls, len(arguments))


def _failing(name: str, failed: list[ToolUse], calls: int, arguments: int) -> Finding:
    said = [use.failure or "" for use in failed]
    openings = Counter(text[:12] for text in said)
    typical = max(said, key=lambda text: openings[text[:12]])
    broke = 2 * sum(map(_is_error, failed)) > len(failed)
    message = f"{len(failed)} of {calls} calls of {name} {'failed' if broke else 'found nothing'}"
    message += f", with {arguments} different arguments" if arguments > 1 else ""
    message += "." if is_hidden(typical) else f": {quoted(typical)}"
    advice = None
    if not broke and len(failed) == calls:
        advice = "Call the tool yourself with an argument that must work. If it does, show the model such examples."
    elif not broke:
        advice = (
            "Tell the model what form of argument the tool needs, or make the tool's matching less strict."
        )
    return finding("failing_tool", message, (use.step for use in failed), advice)


def _is_error(use: ToolUse) -> bool:
    result = structured(use.result)
    if isinstance(result, str):
        return bool(use.error or exit_code(result) or _ERROR.match(result.lstrip()[:_OPENING]))
    return bool(use.error) or _states_an_error(result)

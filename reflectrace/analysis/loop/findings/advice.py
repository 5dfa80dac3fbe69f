"""What to try for each kind of finding."""

from collections.abc import Iterable

from reflectrace.model import Finding, FindingKind, Step

# These lines assume nothing about the prompts or the critic. `fitting.py` says more where the trace shows more.
ADVICE: dict[FindingKind, str] = {
    "repeated_output": "Ask for a different approach, try another model, or stop on a repeat.",
    "repeated_actions": "Refuse calls that an earlier attempt already made, or stop on a repeat.",
    "repeated_critique": "Have the model explain this failure before it revises, and check that the demand can be met.",
    "repeated_lesson": "Give the reflection step more evidence of the failure, or stop on a repeat.",
    "tool_loop": "Tell the model that it has made this call already, or cap identical calls.",
    "feedback_dropped": "Pass the critique or the reflection into the next attempt's prompt.",
    "lesson_unused": "Put what the memory read returns into the prompt.",
    "best_not_returned": "Return the best draft rather than the last: rt.best() gives it.",
    "rejected_but_returned": "Check the loop's exit test: it let a rejected draft through.",
    "false_approval": "Give the critic stronger checks, such as more tests or a reference answer.",
    "false_rejection": "Check the critic's own tests or rubric: it turns down right answers.",
    "repeated_point": "Put this point first in the next prompt, and list the earlier points that must stay fixed.",
    "not_a_draft": "Ask for the full result and nothing else, and keep the last draft when a reply is not one.",
    "cut_off": "Raise the limit on output tokens, or ask for a shorter reply.",
    "failing_tool": "Fix the tool, or the way the model calls it: the error says which.",
    "continued_after_pass": "Leave the loop at the first pass.",
    "unreviewed_result": "Review the last draft too, or return the best reviewed one: rt.best() gives it.",
}


def finding(
    kind: FindingKind, message: str, steps: Iterable[Step | None], advice: str | None = None
) -> Finding:
    """`advice` replaces the kind's usual line, where the trace shows that another fits better."""
    return Finding(
        kind, message, tuple(dict.fromkeys(step.id for step in steps if step)), advice or ADVICE[kind]
    )

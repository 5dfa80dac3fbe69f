"""A request that a framework writes from named fields. Its long template would make all requests look alike."""

from reflectrace.analysis.loop.inference.calls import Call
from reflectrace.core import attributes as attr
from reflectrace.core.values import plain, text_of
from reflectrace.model import Step
from reflectrace.providers.messages import Message
from reflectrace.providers.replies import run_output


def call_of_fields(step: Step | None) -> Call | None:
    """The step around a request, as if its fields were all that was asked and answered."""
    if step is None or attr.FIELDS not in step.attributes:
        return None
    given, result = plain(step.content.get("input")), plain(run_output(step.content.get("result")))
    if not (given and result and isinstance(given, dict) and isinstance(result, dict)):
        return None
    # The first field is the task. Those after it, such as a hint, change from one round to the next.
    messages = [
        {"role": "system", "content": f"{' '.join(given)} -> {' '.join(result)}"},
        *({"role": "user", "content": text_of(value) or ""} for value in reversed(given.values())),
    ]
    answer = next(iter(result.values())) if len(result) == 1 else result
    return Call({"messages": messages}, Message("assistant", text_of(answer) or ""))

"""The scripted model. A topic is `good7` (passes at once), `slow7` (at the second attempt) or `stuck7` (never)."""

import json
import re

from tests.support.model_server import Reply

COMPLAINT = "Give the reader one concrete case, and cut the opening."


def note(topic, *, revised):
    plain = f"People who work on {topic} soon find that patience matters more than talent."
    is_better = topic.startswith("good") or (revised and topic.startswith("slow"))
    return f"For example, a week spent on {topic} taught me that patience matters." if is_better else plain


def answer(request):
    messages, whole = request["messages"], json.dumps(request["messages"])
    topic = re.findall(r"(?:good|slow|stuck)\d+", whole)[-1]
    tools = [tool["function"]["name"] for tool in request.get("tools", ())]
    is_good = "example" in str(messages[-1]["content"])
    if "response_format" in request:
        return json.dumps(
            {"grade": "funny" if is_good else "not funny", "feedback": "" if is_good else COMPLAINT}
        )
    if "teacher" in messages[0]["content"]:
        return "APPROVED" if is_good else f"REJECTED. {COMPLAINT}"
    if tools == ["search"] and messages[-1]["role"] != "tool":
        return Reply("", calls=[("search", {"query": topic})] * 2)
    if tools and tools != ["search"]:
        rounds = sum(message["role"] == "tool" for message in messages)
        more = ["", " Ten studies of apprentices in the old trades agree, as do their teachers."] * 2
        text = note(topic, revised=rounds > 0) + (more[rounds // 2] if topic.startswith("slow") else "")
        reflection = {"missing": COMPLAINT, "superfluous": "The remark on talent."}
        given = {"answer": text, "reflection": reflection, "search_queries": [f"{topic} {rounds}"]}
        return Reply("", calls=[(tools[0], given | ({"references": []} if rounds else {}))])
    return note(topic, revised=bool(re.search("feedback|REJECTED|failed", whole)))

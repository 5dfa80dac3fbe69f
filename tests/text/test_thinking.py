import pytest

from reflectrace.reviews import read_review
from reflectrace.text.thinking import split_thinking, without_thinking

FORMS = [
    "<think>{}</think>{}",
    "\n<THINKING>\n{}\n</THINKING>\n\n{}",
    "<thought> {} </thought> {}",
    '<reasoning effort="high">{}</reasoning>\n{}',
    "<scratchpad>{}</scratchpad>\n{}",
    "<seed:think>{}</seed:think>{}",
    "{}\n</think>\n\n{}",
    "{}</think>{}",
    "[THINK]{}[/THINK]{}",
    "◁think▷{}◁/think▷{}",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "<|begin_of_thought|>\n{}\n<|end_of_thought|>\n<|begin_of_solution|>\n{}\n<|end_of_solution|>",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "<|channel>thought\n{}<channel|>{}",
    "{}assistantfinal{}",
]


@pytest.mark.parametrize("form", FORMS)
def test_thinking_is_separated_from_the_answer(form):
    assert split_thinking(form.format("Seven is odd.", "It is prime.")) == (["Seven is odd."], "It is prime.")


@pytest.mark.parametrize("form", FORMS)
def test_a_review_ignores_its_thinking(form):
    review = read_review(form.format("Verdict: PASS\nScore: 9/10.", "REJECTED\nScore: 2/10"))
    assert (review.passed, review.score, review.feedback) == (False, 2, "REJECTED\nScore: 2/10")


@pytest.mark.parametrize(
    "text",
    [
        "Models close their notes with </think> and then answer.",
        "The last token is </think>\nThen comes the answer.",
        "Split on `</think>`.\nKeep the rest.",
        'answer = reply.split("</think>")[-1]',
        "An example:\n```\nhmm\n</think>\n```\nThat is all.",
        "Write <think>your notes</think>\nThen answer.",
        "<think> opens the notes and </think> closes them.",
        "<think>Cut off in the mid",
        "<think>Nothing follows.</think>\n",
        "<p>Plain markup</p>\n<p>stays</p>",
    ],
)
def test_a_mention_or_thinking_without_an_answer_stays_whole(text):
    assert without_thinking(text) == text


def test_an_answer_keeps_its_indentation():
    assert without_thinking("<think>a</think>\n<think>b</think>\n\n    return 1") == "    return 1"


def test_a_review_ignores_thinking_that_starts_later():
    assert read_review("Let me see.\n<thinking>\nScore: 9/10\n</thinking>\nScore: 4/10").score == 4
    assert read_review("The draft leaks a <think> tag.\nREJECTED").passed is False
